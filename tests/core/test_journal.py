import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hil
from hil.campaign.store.journal import START, JournalReader, JournalWriter, frame
from hil.errors import InputError

RECORDS = st.lists(st.tuples(st.sampled_from([b"P", b"E"]), st.binary(max_size=40)), max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("journal") / "run.h5.journal"


def test_bytes_are_as_documented(path):
    path.write_bytes(START)
    writer = JournalWriter(path)
    writer.append(b"E", b"abc")
    writer.close()
    checksum = struct.pack("<I", zlib.crc32(b"\3\0\0\0Eabc"))
    assert path.read_bytes() == b"RISHILJ\2" + b"\3\0\0\0E" + checksum + b"abc"


@given(RECORDS, st.integers(0, 400), st.sampled_from([b"", bytes(64), b"\xff" * 64]))
def test_a_torn_write_loses_only_itself(path, records, cut, litter):
    body = b"".join(frame(*record) for record in records)
    path.write_bytes(START + body[:cut] + litter)
    kept = path.read_bytes()[len(START) :]
    whole = max(
        count
        for count in range(len(records) + 1)
        if kept.startswith(b"".join(frame(*record) for record in records[:count]))
    )
    assert list(JournalReader(path)) == records[:whole]


@given(RECORDS.filter(len), st.integers(0, 10**6))
def test_a_flipped_bit_loses_only_its_record(path, records, bit):
    records = [*records, (b"Z", b"end")]
    frames = [frame(*record) for record in records]
    body = bytearray(b"".join(frames))
    at = bit // 8 % (len(body) - len(frames[-1]))
    body[at] ^= 1 << bit % 8
    path.write_bytes(START + body)
    hit = next(n for n in range(len(frames)) if at < len(b"".join(frames[: n + 1])))
    reader = JournalReader(path)
    assert list(reader) == records[:hit] + records[hit + 1 :]
    start = len(START + b"".join(frames[:hit]))
    assert reader.damage == [range(start, start + len(frames[hit]))]


@pytest.mark.parametrize(("start", "words"), [(b"RISHILJ\3", "newer"), (b"PK\3\4", "not a run")])
def test_other_files_are_refused(path, start, words):
    path.write_bytes(start)
    with pytest.raises(InputError, match=words):
        hil.open_run(path)
