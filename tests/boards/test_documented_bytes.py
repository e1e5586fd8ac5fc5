"""Drivers and emulators, each against bytes written out from a protocol's own documents."""

import zlib
from contextlib import contextmanager

import numpy as np
import pytest
from support.boards import board, shown, simulated

from hil.drivers.boards.template import CHECKSUMS

BANNER = (
    b"\nOpen Source RIS\nFirmware version: 1.1\nSerial no.:  12\n"
    b"Row count: 16\nColumn count: 16\n\n#READY!\n"
)
ONES = b"!0x" + b"F" * 64


def lit(shape, where):
    pattern = np.zeros(shape, np.uint8)
    pattern[where] = 1
    return pattern


@contextmanager
def terminal(name):
    """Yields `say(bytes) -> all that the emulator answers`, and its bench."""
    bench = simulated(name)
    link = bench.stand_in.route.in_memory["memory://surface"]

    def say(data):
        link.write(data)
        return b"".join(iter(lambda: link.read(6.0), b""))

    link.open()
    yield say, bench
    bench.close()


# name, pattern, request, reply
DOCUMENTED = [
    ("open-source-ris", lit((16, 16), (0, 0)), b"!0x8" + b"0" * 63 + b"\n", b"#OK\n"),
    ("open-source-ris", lit((16, 16), (15, 15)), b"!0x" + b"0" * 63 + b"1\n", b"#OK\n"),
    ("open-source-ris", lit((16, 16), np.s_[:, :8]), b"!0x" + b"FF00" * 16 + b"\n", b"#OK\n"),
    ("open-source-ris", lit((16, 16), np.s_[:8]), b"!0x" + b"F" * 32 + b"0" * 32 + b"\n", b"#OK\n"),
    (
        "openris",
        lit((16, 16), (0, 1)),
        b"01" + b";".join([b"0 0 1 1" + b" 0" * 28] + [b"0" + b" 0" * 31] * 15),
        b"a",
    ),
    (
        "openris-dual",
        lit((2, 16, 16), (1, 0, 1)),
        b"01" + b";".join([b"0 0 0 1" + b" 0" * 28] + [b"0" + b" 0" * 31] * 15),
        b"a",
    ),
    (
        "de10-nano",
        [[0, 1, 2, 3], [3, 2, 1, 0], [0, 0, 0, 1], [2, 0, 0, 3]],
        b"+467927427@+ 0;",
        bytes.fromhex("83 01 E4 1B"),
    ),
    ("de10-nano", [[0] * 4] * 3 + [[1, 2, 0, 3]], b"+ 99@+ 0;", bytes.fromhex("63 00 00 00")),
    ("gui-phased-array", np.arange(0, 256, 16).reshape(4, 4), bytes(range(0, 256, 16)), b""),
    # The usual worked example of Modbus function 15, with its CRCs.
    (
        "modbus",
        [[1, 0, 1, 1, 0], [0, 1, 1, 1, 0]],
        bytes.fromhex("11 0F 0013 000A 02 CD01 BF0B"),
        bytes.fromhex("11 0F 0013 000A 2699"),
    ),
    # R ^ I ^ S = 0x48; six commas cancel; 7 ^ 5 ^ 4 ^ 3 ^ 2 ^ 1 = 6.
    ("nmea", [[1, 2, 3, 4, 5, 7]] * 4, b"$RIS,7,5,4,3,2,1*4E\r\n", b"OK\r\n"),
    # Tiles go down, then across. In each: top left, top right, bottom right, bottom left.
    (
        "serpentine",
        [[1, 0, 0, 0], [3, 2, 0, 0], [0, 1, 0, 0], [0, 0, 3, 0]],
        bytes.fromhex("AA55 00 0007 837100 000007 02"),
        b"\x06\x00",
    ),
    (
        "rows",
        [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 1, 1]],
        b"ROW 1 1100\nROW 2 1111\nROW 3 0111\n",
        b"done 1\ndone 2\ndone 3\n",
    ),
    # 04 + 80 + 00 + 01 + 81 = 0x106, and 0x100 - 6 = FA.
    ("intel-hex", [[9, 0, 0, 0], [3, 0, 0, 0]], b":0400000080000181FA\r\n", b""),
]


@pytest.mark.parametrize(("name", "pattern", "sent", "reply"), DOCUMENTED)
def test_driver_sends_the_documented_bytes(name, pattern, sent, reply):
    frames = board(name).frames(np.array(pattern, np.uint8))
    assert [b"".join(side) for side in zip(*frames, strict=True)] == [sent, reply]


@pytest.mark.parametrize(("name", "pattern", "sent", "reply"), DOCUMENTED)
def test_emulator_takes_the_documented_bytes(name, pattern, sent, reply):
    with terminal(name) as (say, bench):
        say(b"")
        assert say(sent) == reply
        assert (shown(bench) == pattern).all()


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("sum8", 0xDD),
        ("sum16", 0x01DD),
        ("lrc8", 0x23),
        ("xor8", 0x31),
        ("crc8", 0xF4),
        ("crc8-maxim", 0xA1),
        ("crc16-modbus", 0x4B37),
        ("crc16-ccitt", 0x29B1),
        ("crc16-xmodem", 0x31C3),
        ("crc32", 0xCBF43926),
    ],
)
def test_checksums_give_their_catalogue_values(name, check):
    assert CHECKSUMS[name](b"123456789") == check


def test_a_wrong_checksum_is_ignored():
    with terminal("modbus") as (say, bench):
        assert say(bytes.fromhex("11 0F 0013 000A 02 CD01 BF0C")) == b""
        assert not shown(bench).any()


def test_open_source_ris_answers_as_its_manual_says():
    with terminal("open-source-ris") as (say, bench):
        assert say(b"noise!0X" + b"ab" * 20) + say(b"ab" * 12 + b"\n") == b"#OK\n"
        assert say(b"?pattern\n") == b"#0X" + b"AB" * 32 + b"\n"
        assert say(b"?Vext\n") == b"#09.14 V\n"
        assert say(b"?SerialNo\n") == b"#SerNo:  12\n"
        assert say(b"!BT-Key=123456\n") == b"#OK\n"
        assert say(b"?Vext\n" + ONES + b"\n") == b"#09.14 V\n"  # no pipelining
        assert say(b"!Reset\n") == BANNER
        assert len(BANNER) == 95
        assert not shown(bench).any()


@pytest.mark.parametrize(
    "sent",
    [
        ONES + b"\r\n",
        ONES + b" \n",
        ONES + b"F\n",
        ONES[:-1] + b"\n",
        ONES[:-1] + b"G\n",
        b"!0x12" + ONES + b"\n",
        b"?Pat?Pattern\n",
        b"!BT-Key=123\n",
        b"?Unknown\n",
    ],
)
def test_open_source_ris_meets_errors_with_silence(sent):
    with terminal("open-source-ris") as (say, bench):
        assert say(sent) == b""
        assert not shown(bench).any()
        assert say(ONES + b"\n") == b"#OK\n"


def test_open_source_ris_reflects_as_published():
    off, on = board("open-source-ris").model.states.at([5.15e9, 5.53e9, 5.875e9])
    assert np.abs(np.angle(on / off, deg=True)) == pytest.approx([105, 180, 92], abs=1.5)
    assert 20 * np.log10(np.abs(on)) == pytest.approx([-4.8, -1.8, -3.2], abs=0.1)


def test_teensy_answers_as_its_source_says():
    masks = bytes(1280 + 20) + b"\x80" + bytes(1259)
    crc = zlib.crc32(masks)
    with terminal("teensy-codebook") as (say, bench):
        assert say(b"") == b"OK RAM_STORE\r\nWARN NO_CODEBOOK_LOADED\r\nOK RIS_FW=3\r\nOK BOOT\r\n"
        for sent, reply in [
            (b"\n  PING\r\n", b"PONG"),
            (b"ping\n", b"ERR UNKNOWN_COMMAND"),
            (b"STATUS\n", b"OK store=empty masks=0 mask_bytes=0 name=none backend=ram"),
            (b"APPLY 0\n", b"ERR NO_CODEBOOK"),
            (b"CODEBOOK_BEGIN a 1\n", b"ERR CODEBOOK_BEGIN_ARGS"),
            (b"CODEBOOK_BEGIN a 1025 1 0\n", b"ERR CODEBOOK_BEGIN_REJECTED"),
            (b"CODEBOOK_BEGIN a 1 6 0\n", b"READY"),
            (b"ABORT\n", b"ERR CRC_MISMATCH"),
            (b"CODEBOOK_BEGIN two 2 1280 %x\n" % crc, b"READY"),
            (masks, b"OK VERIFIED"),
            (b"CODEBOOK_END\n", b"ERR NOT_UPLOADING"),
            (b"STATUS\n", b"OK store=ram masks=2 mask_bytes=1280 name=two crc=%X" % crc),
            (b"APPLY 2\n", b"ERR INDEX_OUT_OF_RANGE"),
            (b"APPLY -1\n", b"ERR APPLY_ARGS"),
            (b"APPLY x\n", b"OK APPLY_QUEUED\r\nOK APPLIED 0"),
            (b"1\n", b"OK APPLY_QUEUED\r\nOK APPLIED 1"),
        ]:
            assert say(sent) == reply + b"\r\n"
        assert (shown(bench) == lit((64, 80), (0, 0))).all()
        assert say(b"CLEAR\n") == b"OK CLEARED\r\n"
        assert not shown(bench).any()


# Rounds of 20 bytes, a byte for each tile, of which the odd ones walk down in cells of 2 x 2.
@pytest.mark.parametrize(
    ("element", "turn", "tile", "pair"),
    [
        ((1, 0), 3, 0, 0),
        ((1, 1), 5, 0, 0),
        ((0, 1), 7, 0, 0),
        ((2, 0), 9, 0, 0),
        ((0, 2), 1, 0, 1),
        ((0, 16), 1, 1, 0),
        ((16, 0), 1, 5, 0),
        ((62, 79), 63, 19, 7),
    ],
)
def test_teensy_mask_follows_its_firmware(element, turn, tile, pair):
    bit = 8 * (20 * turn + tile) + pair
    begin, mask, apply, _ = board("teensy-codebook").frames(lit((64, 80), element))
    assert np.flatnonzero(np.unpackbits(np.frombuffer(mask[0], np.uint8))).tolist() == [bit]
    assert begin[0].split()[2:] == [b"1", b"1280", b"%08X" % zlib.crc32(mask[0])]
    assert apply[0] == b"APPLY 0\n"


def test_the_authors_focusing_masks_are_rings_about_one_centre(data):
    """A quadratic phase, as a lens has, explains each mask. Scrambled ones correlate under 0.1."""
    masks = (data / "lab-files" / "imaging.cbk").read_bytes()[112:]
    wiring = board("teensy-codebook").profile.wiring
    row, column = np.indices((64, 80))
    for number in (1, 200, 365):
        mask = masks[1280 * number :][:1280]
        pattern = wiring.unpack(mask)
        assert wiring.pack(pattern) == mask
        lenses = np.exp(1j * np.arange(5, 40)[:, None, None] * 1e-3 * (row**2 + column**2))
        assert abs(np.fft.fft2((2.0 * pattern - 1) * lenses, (128, 160))).max() > 0.2 * 64 * 80


def test_openris_needs_a_whole_request_at_once():
    request = DOCUMENTED[4][2]
    with terminal("openris") as (say, _):
        assert len(request) == 1025
        assert say(request[:500]) + say(request[500:]) == b""
        assert say(b"01" + b" " * 1023) == b"b"
        assert say(request) == b""
