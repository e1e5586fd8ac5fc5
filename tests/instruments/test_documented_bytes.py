"""Drivers and emulators against byte sequences from the makers' documents, each on its own."""

import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.instruments import LOW_SPAN, SPAN, TONE, Script, emulator_of, simulated

from hil.drivers.nanovna import shell as nanovna
from hil.drivers.nanovna import v2 as nanovna_v2
from hil.drivers.radio.gnuradio_frames import parse_frame
from hil.drivers.visa.scpi import Scpi
from hil.errors import DeviceError, DeviceFault, InputError

NO_ERROR = b'+0,"No error"\n'
# Recorded from GNU Radio 3.10.5: samples 1+2j and 3-4j, with the tag rx_time = (5, 0.5).
RECORDED = bytes.fromhex(
    "f05f 01 0000000000000000 0100000000000000"
    "0000000000000000 02000772785f74696d65 0c000000020b0000000000000005043fe0000000000000 01"
    "0000803f00000040 00004040000080c0"
)


def scpi_with(replies):
    script = Script({b"SYST:ERR?\n": NO_ERROR} | replies)
    scpi = Scpi("memory://script", 1.0, script.context())
    scpi.open()
    return scpi


@pytest.mark.parametrize(
    ("profile", "keys", "trigger", "read"),
    [
        ("keysight-pna", SPAN, "SENS1:SWE:MODE SING;*OPC?", "CALC1:DATA? SDATA"),
        ("rs-zva", SPAN, "INIT1:IMM;*OPC?", "CALC1:DATA? SDAT"),
        ("copper-mountain", SPAN, "TRIG:SING;*OPC?", "CALC1:SEL:DATA:SDAT?"),
        ("librevna", SPAN, "VNA:ACQ:STOP\nVNA:ACQ:SINGLE TRUE\n*OPC?", "VNA:TRAC:DATA? S21"),
        ("rs-fsw", TONE, "INIT:IMM;*OPC?", "TRAC:IQ:DATA:MEM?"),
        ("rs-fsv", f'{TONE}\nmeasure = "power"', "INIT;*OPC?", "CALC:MARK:FUNC:POW:RES? CPOW"),
    ],
)
def test_a_point_is_the_documented_trigger_and_then_the_documented_read(
    profile, keys, trigger, read
):
    with simulated(profile, keys) as bench:
        link, sent = bench.receiver.scpi.wire.link, []
        write = link.write
        link.write = lambda data: (sent.append(data.decode()), write(data))
        bench.receiver.acquire()
        assert "".join(sent) == f"{trigger}\n"
        bench.receiver.fetch()
        assert f"{read}\n" in sent


@pytest.mark.parametrize(
    ("profile", "message", "reply"),
    [
        ("keysight-pna", b"SYST:ERR?", NO_ERROR),
        ("rs-znb", b"SYSTem:ERRor?", b'0,"No error"\n'),
        ("keysight-pna", b"NO:SUCH?\nSYST:ERR?", b'-113,"Undefined header"\n'),
        ("keysight-pna", b"INIT:IMM\nSYST:ERR?", b'-213,"Init ignored"\n'),
        ("keysight-pna", b"CALC1:PAR:CAT:EXT?", b'"CH1_S11_1,S11"\n'),
        ("rs-znb", b"CALC1:PAR:CAT?", b"'Trc1,S11'\n"),
        ("keysight-pna", b"SENS1:SWE:MODE SING;*OPC?;MODE?", b"1;HOLD\n"),
        (
            "keysight-pna",
            b"SENS:SWE:TYPE CW;POIN 1;:FREQ:CW 1MHz;:SENS:X?",
            b"+1.00000000000E+06\n",
        ),
        (
            "keysight-pna",
            b"SWE:POIN 1;:FREQ:STAR 1e6;:FORM REAL,32;:SENS:X?",
            b"#14\x49\x74\x24\0\n",
        ),
        (
            "rs-znb",
            b"SWE:POIN 1;:FREQ:STAR 1e6;:FORM REAL,32;:CALC:DATA:STIM?",
            b"#14\0\x24\x74\x49\n",
        ),
        ("copper-mountain", b"TRIG:SING\nSYST:ERR?", b'-211,"Trigger ignored"\n'),
        ("librevna", b"SYST:ERR?\n*ESR?", b"32\n"),
        ("librevna", b"VNA:FREQ:STAR?\n*ESR?", b"32\n"),
        ("librevna", b"DEV:MODE?;:VNA:SWEEP?", b"VNA\nFREQUENCY\n"),
    ],
)
def test_what_the_emulators_answer(profile, message, reply):
    emulator = emulator_of(simulated(profile, ""))
    replies = [emulator.receive(bytes([byte]), 0.0) for byte in message + b"\n"]
    assert b"".join(part.data for parts in replies for part in parts) == reply


@pytest.mark.parametrize("profile", ["keysight-pna", "rs-znb", "copper-mountain", "librevna"])
def test_no_command_breaks_an_emulator(profile):
    emulator = emulator_of(simulated(profile, ""))
    headers = ["SENS:SWE:POIN", "SENS:FREQ:SPAN", "FORM", "CALC:PAR:DEL", "CALC:DATA?", "*RST"]
    headers += ["CALC:PAR:MNUM", "CALC:MEAS9:PAR?", "VNA:FREQ:CENT", "VNA:TRAC:DATA?", "TRIG:SOUR"]
    argument = st.sampled_from(["", "0", "-1e300", "1e999", "'CH1_S11_1'", "SDATA", "S21", "EXT"])
    command = st.builds("{} {}".format, st.sampled_from(headers), argument | st.text(max_size=8))

    @given(st.lists(command, max_size=4))
    def check(commands):
        emulator.receive(";:".join(commands).encode() + b"\n", 0.0)
        assert b"SIMULATED" in emulator.receive(b"*IDN?\n", 0.0)[0].data

    check()


def test_a_gained_byte_before_a_final_cr_does_not_pass_for_crlf():
    block = b"#14\0\0\0\r\n"
    scpi = scpi_with({b"DATA?\n": [b"#14\xff\0\0\0\r\n", block]})
    with pytest.raises(DeviceFault, match="differs when read again"):
        scpi.numbers("DATA?", "<f4", 1)


@given(st.binary(min_size=8, max_size=40), st.sampled_from([b"\n", b""]), st.data())
def test_a_block_that_lost_or_gained_a_byte_never_gives_other_values(payload, end, data):
    values = np.frombuffer(payload[: len(payload) // 4 * 4], "<u4") % 2**30  # as float32, under 2
    block = b"#2%02d" % values.nbytes + values.tobytes() + end
    at = data.draw(st.integers(0, len(block) - 1))
    extra = data.draw(st.sampled_from([None, b"\n", b"\xff", b" "]))
    damaged = block[:at] + block[at + 1 :] if extra is None else block[:at] + extra + block[at:]
    scpi = scpi_with({b"DATA?\n": [block] * (1 if end else 2) + [damaged, block]})
    assert scpi.numbers("DATA?", "<f4", len(values)).tobytes() == values.tobytes()
    with suppress(DeviceFault):
        assert scpi.numbers("DATA?", "<f4", len(values)).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    "reply",
    [
        b"\n",
        b"1,9.91e37\n",
        b"1,nan\n",
        b"1\n",
        b"1,,2\n",
        b"#0abcdefgh\n",
        b"#9999999999",
        b"#13abc\n",
    ],
)
def test_a_bad_list_of_numbers_is_a_fault(reply):
    with pytest.raises(DeviceFault):
        scpi_with({b"DATA?\n": reply}).numbers("DATA?", "<f4", 2)


def test_a_query_that_meets_silence_and_no_error_is_asked_again_and_then_done_without():
    assert scpi_with({b"A?\n": [b"", b"1\n", b"1\n"]}).optional("A?") == "1"
    assert scpi_with({}).optional("A?") is None


def test_an_error_queue_that_never_empties_is_bounded():
    with pytest.raises(DeviceFault, match="never empties"):
        scpi_with({b"SYST:ERR?\n": b'-350,"Queue overflow"\n'}).errors()


def test_an_instrument_that_keeps_silent_about_an_empty_memory_holds_nothing():
    scpi = scpi_with({b"SYST:ERR?\n": [b'-230,"Data corrupt or stale"\n', NO_ERROR, NO_ERROR]})
    assert scpi.held(lambda: scpi.numbers("DATA?", "<f4", 2)) is None
    assert scpi.errors() == []


@pytest.mark.parametrize(
    "output",
    [
        b"1000000 9 9 0.25 -0.5 \r\n2000000 9 9 1.000000000 0.125 \r\n",
        struct.pack("<HHI4fI4f", 135, 2, 1000000, 9, 9, 0.25, -0.5, 2000000, 9, 9, 1, 0.125),
    ],
    ids=["text", "binary"],
)
def test_nanovna_scan(output):
    command = b"scan 1000000 2000000 2 135\r"
    script = Script({command: command + b"\n" + output + b"ch> "})
    table = {
        "profile": "nanovna",
        "port": "memory://script",
        "start": 1e6,
        "stop": 2e6,
        "points": 2,
    }
    vna = nanovna.create_receiver(table, script.context())
    vna.acquire()
    assert vna.fetch().tolist() == [0.25 - 0.5j, 1 + 0.125j]
    script.replies[command] = command + b"\nfrequency range is invalid\r\nch> "
    with pytest.raises(DeviceFault, match="frequency range is invalid"):
        vna.acquire()


@pytest.mark.parametrize("dislord", [True, False])
def test_nanovna_joins_scans_on_either_firmware(dislord):
    bench = simulated("nanovna", LOW_SPAN.replace("points = 3", "points = 250"))
    emulator_of(bench).dislord = dislord
    with bench:
        vna, world = bench.receiver, bench.stand_in.world
        vna.acquire()
        expected = world.s21_of(world.pattern(1.0), vna.frequencies_hz, 1.0)
        np.testing.assert_allclose(vna.fetch(), expected, atol=1e-5)
        assert vna.describe()["settings"]["if_bandwidth"] == (1000 if dislord else None)


def test_nanovna_bandwidth_and_limits():
    with simulated("nanovna", f'{LOW_SPAN}\nif_bandwidth = "100 Hz"') as bench:
        assert bench.receiver.describe()["settings"]["if_bandwidth"] == 100
    bench = simulated("nanovna", f"{LOW_SPAN}\ndrive = 1")
    emulator_of(bench).dislord = False
    with pytest.raises(DeviceError, match="DiSlord"):
        bench.__enter__()
    with pytest.raises(InputError, match=r"reaches 2\.7 GHz"):
        simulated("nanovna", TONE)
    with pytest.raises(InputError, match="max_power cannot be kept"):
        simulated("nanovna-v2", LOW_SPAN, more="[limits]\nmax_power = 0")


def test_nanovna_v2_orders_readings_by_index_and_drops_those_under_way():
    def record(index, through):
        return struct.pack("<6iH6x", 0, 1000, 7, 7, through, 0, index)

    readings = record(1, 1) + record(0, 1) + record(1, 500) + record(0, 250)
    script = Script({bytes.fromhex("18 30 04 0d 0d"): readings + b"22"})
    table = {
        "profile": "nanovna-v2",
        "port": "memory://script",
        "start": 0x10000,
        "stop": 0x10001,
        "points": 2,
    }
    vna = nanovna_v2.create_receiver(table, script.context())
    vna.acquire()
    assert vna.fetch().tolist() == [-0.25j, -0.5j]
    assert script.sent[0] == bytes.fromhex(
        "23 00 0000010000000000  23 10 0100000000000000  21 20 0200  21 22 0100  20 30 00"
    )


def test_the_recorded_gnu_radio_frame():
    for frame, first, tagged in ((RECORDED, 0, [0]), (RECORDED[-16:], None, [])):
        index, samples, restamped = parse_frame(frame)
        assert (index, samples.tolist(), restamped) == (first, [1 + 2j, 3 - 4j], tagged)


@given(st.binary(max_size=60), st.integers(3, len(RECORDED)))
def test_a_damaged_gnu_radio_frame_raises_nothing_but_value_error(junk, cut):
    frame = RECORDED[:cut] + junk
    with suppress(ValueError):
        assert frame.endswith(parse_frame(frame)[1].tobytes())
