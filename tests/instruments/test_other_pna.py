"""The PNA driver against a server that is not our emulator, over pyvisa and real sockets."""

import socket
from contextlib import ExitStack, closing

import numpy as np
import pytest
from support.instruments_pna import LINE_FEEDS, Pna, Server

from hil.devices import Context
from hil.drivers.visa import create_receiver
from hil.errors import DeviceError, DeviceFault

TABLE = {"profile": "keysight-pna", "start": "5.5 GHz", "stop": "5.6 GHz", "points": 11}


@pytest.fixture
def connect():
    with ExitStack() as cleanup:

        def connect(pna, keys=None, limit_dbm=None, **serving):
            server = cleanup.enter_context(closing(Server(pna, **serving)))
            table = (
                TABLE | {"resource": server.resource} | ({"power": -10} if keys is None else keys)
            )
            vna = create_receiver(table, Context("receiver", max_power_dbm=limit_dbm))
            cleanup.callback(vna.close)
            vna.open()
            return vna, server

        yield connect


def measure(vna):
    vna.acquire()
    return vna.fetch()


@pytest.mark.parametrize("block_end", [b"\n", b""])
@pytest.mark.parametrize("serving", [{}, {"piece": 3}, {"hislip": True}], ids=str)
def test_blocks_that_hold_line_feeds(connect, block_end, serving):
    vna, _ = connect(Pna(block_end=block_end), **serving)
    assert np.array_equal(vna.frequencies_hz, np.linspace(5.5e9, 5.6e9, 11))
    for sweep in (1, 2, 3):
        assert np.array_equal(measure(vna), np.full(11, complex(sweep, LINE_FEEDS)))


def test_a_reply_that_ends_with_the_links_own_signal_and_no_line_feed(connect):
    class Unended(Pna):
        def text(self, line):
            return super().text(line).rstrip()

    assert len(measure(connect(Unended(), hislip=True)[0])) == 11


def test_opening_switches_off_first_and_neither_presets_nor_sweeps(connect):
    vna, _ = connect(pna := Pna())
    assert pna.heard[0] == "OUTP OFF"
    assert not [line for line in pna.heard if "RST" in line or "PRES" in line or "DATA" in line]
    assert all(line.count("?") <= 1 for line in pna.heard)
    assert (pna.rf, pna.sweeps, pna.errors) == (False, 0, [])
    assert vna.describe()["identity"] == "Agilent Technologies,N5242A,MY123,A.10.65.01"
    assert vna.describe()["settings"]["correction"] is None


@pytest.mark.parametrize("held", ["S21", "S11"])
def test_a_trace_called_ris_is_used_only_if_it_is_right(connect, held):
    connect(pna := Pna({"ris": held}))
    assert pna.selected == "S21"
    assert pna.traces["ris"] == held
    assert len(pna.traces) == 1 + (held != "S21")


def test_a_segmented_sweep_and_a_model_without_the_output_query(connect):
    class Segmented(Pna):
        def text(self, line):
            known = {"SENS1:SWE:TYPE?": b"SEGM\n", "SENS1:SWE:TYPE SEGM": b""}
            return known[line] if line in known else super().text(line.replace("OUTP?", "NO"))

    vna, _ = connect(pna := Segmented(), dict.fromkeys(["start", "stop", "points"]))
    vna.set_rf(True)
    assert (vna.describe()["settings"]["sweep"], len(measure(vna)), pna.rf) == ("SEGM", 201, True)


def test_settings_are_stored_as_read_back(connect):
    clamp = {"SENS1:SWE:POIN": 7, "SOUR1:POW": -12.5}
    vna, _ = connect(Pna(clamp=clamp.get))
    assert (len(measure(vna)), len(vna.frequencies_hz), vna.power_dbm) == (7, 7, -12.5)
    assert "points is 7, where the bench file asks for 11" in vna.describe()["adjusted"]


@pytest.mark.parametrize("keys", [{}, {"power": -40}], ids=["left on the panel", "clamped upwards"])
def test_a_level_above_the_limit_keeps_rf_off(connect, keys):
    pna = Pna(clamp=lambda header, value: max(value, -20))
    with pytest.raises(DeviceError, match="above this bench's limit of -30 dBm"):
        connect(pna, keys, limit_dbm=-30)
    assert not pna.rf


def test_a_power_change_that_is_clamped_upwards_is_never_transmitted(connect):
    pna = Pna(clamp=lambda header, value: 0 if value == -50 else value)
    vna, _ = connect(pna, limit_dbm=-5)
    vna.set_rf(True)
    with pytest.raises(DeviceError, match="limit"):
        vna.set_power(-50)
    before = pna.heard[: pna.heard.index("SOUR1:POW -50")]
    assert [line for line in before if line.startswith("OUTP ")][-1] == "OUTP OFF"
    with pytest.raises(DeviceError, match="limit"):
        vna.set_rf(True)
    assert not pna.rf


def test_slow_replies_to_optional_queries_keep_the_link_in_step(connect):
    pna = Pna()
    pna.numbers["SENS1:SWE:TIME"] = 0.25
    vna, _ = connect(pna, delay=lambda line: 0.15 * (line == "SENS1:SWE:TIME?"))
    assert vna.sweep_time_s == 0.25
    assert measure(vna)[0].real == 1


def test_a_late_reply_is_never_taken_for_the_next(connect):
    slow = set()
    vna, _ = connect(pna := Pna(), delay=lambda line: 0.3 * (line in slow))
    vna.set_rf(True)
    vna.acquire()
    slow.add("CALC1:DATA? SDATA")
    vna.scpi.timeout_s = 0.02
    with pytest.raises(DeviceFault, match="no reply to CALC1:DATA"):
        vna.fetch()
    slow.clear()
    vna.scpi.timeout_s = 3
    for action in (vna.fetch, lambda: vna.set_rf(False)):
        with pytest.raises(DeviceFault, match="cut short"):
            action()
    vna.close()
    vna.open()
    assert not pna.rf
    assert measure(vna)[0].real == 2


@pytest.mark.parametrize("hislip", [False, True])
def test_a_peer_that_hangs_up_is_a_lost_connection_and_not_a_timeout(connect, hislip):
    vna, server = connect(Pna(), hislip=hislip)
    server.hang_up()
    with pytest.raises(DeviceFault, match="connection was lost"):
        measure(vna)
    vna.close()
    vna.open()
    assert len(measure(vna)) == 11


def test_a_closed_port_and_a_silent_one_say_what_to_check():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        resource = f"TCPIP0::127.0.0.1::{bound.getsockname()[1]}::SOCKET"
        vna = create_receiver(TABLE | {"resource": resource, "timeout": 0.2}, Context("receiver"))
        with pytest.raises(
            DeviceFault, match=r"receiver \(TCPIP0.*cannot connect.*Check the address"
        ):
            vna.open()
        bound.listen()
        with pytest.raises(DeviceFault, match=r"no reply to \*IDN\? within 0.2 s"):
            vna.open()
