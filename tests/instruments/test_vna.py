"""Network analysers: settings, the front panel and the power limit."""

import numpy as np
import pytest
from support.instruments import (
    SCPI_VNAS,
    SPAN,
    emulator_of,
    front_panel,
    is_true,
    patterns,
    rf_dbm,
    show,
    simulated,
)

from hil.devices import Context
from hil.drivers.visa import create_positioner, create_receiver, create_source
from hil.errors import DeviceError, DeviceFault, InputError

RESOURCE = {"resource": "TCPIP0::127.0.0.1::5025::SOCKET"}


@pytest.mark.parametrize("profile", SCPI_VNAS)
@pytest.mark.parametrize("keys", ["", "points = 201"])
def test_a_preset_is_noticed_and_reopening_restores_what_was_first_found(profile, keys):
    bench = simulated(profile, keys)
    front_panel(bench, "SENS1:BWID 2000;:SOUR1:POW -17;:SENS1:FREQ:STAR 5.1e9")
    with bench:
        vna, (pattern,) = bench.receiver, patterns(bench, 1)
        described = vna.describe()
        assert (vna.power_dbm, vna.frequencies_hz[0], len(vna.frequencies_hz)) == (-17, 5.1e9, 201)
        front_panel(bench, "SYST:PRES")
        with pytest.raises(DeviceFault):
            vna.acquire()
            vna.fetch()
        vna.close()
        vna.open()
        assert vna.describe() == described
        assert rf_dbm(bench) is None
        show(bench, pattern)
        vna.set_rf(True)
        vna.acquire()
        assert is_true(bench, pattern, vna.fetch())


@pytest.mark.parametrize(
    ("commands", "axis_hz"),
    [
        ("SENS:SWE:TYPE LOG;POIN 3;:SENS:FREQ:STAR 1 GHz;STOP 4 GHz", [1e9, 2e9, 4e9]),
        ("sense1:sweep:type cw;:sense:frequency:cw 2.5e9", [2.5e9]),
    ],
)
def test_the_operators_own_kind_of_sweep_is_kept(commands, axis_hz):
    bench = simulated("keysight-pna", "")
    front_panel(bench, commands)
    with bench:
        np.testing.assert_allclose(bench.receiver.frequencies_hz, axis_hz)


def test_the_emulator_spoils_a_trace_whose_pattern_changes_too_early():
    with simulated("keysight-pna", f'{SPAN}\nif_bandwidth = "100 Hz"') as bench:
        vna, (first, second) = bench.receiver, patterns(bench, 2)
        assert vna.sweep_time_s == pytest.approx(0.11, rel=0.01)
        vna.set_rf(True)
        show(bench, first)
        vna.scpi.write("SENS1:SWE:MODE SING")
        bench.clock.sleep(0.05)
        show(bench, second)
        with pytest.raises(DeviceFault, match="never measured"):
            vna.fetch()
        bench.clock.sleep(0.1)
        trace, world = vna.fetch(), bench.stand_in.world
        for pattern, part in ((first, slice(0, 4)), (second, slice(8, None))):
            expected = world.s21_of(pattern, vna.frequencies_hz, 0.1)
            np.testing.assert_allclose(trace[part], expected[part], atol=1e-5)


def test_a_refused_setting_is_named_and_a_rounded_one_is_reported():
    with pytest.raises(DeviceError, match=r"refused SOUR1:POW 60 with -222"):
        simulated("keysight-pna", "power = 60").__enter__()
    with simulated("keysight-pna", 'if_bandwidth = "1.2 kHz"') as bench:
        assert bench.receiver.describe()["adjusted"] == [
            "if_bandwidth is 1500, where the bench file asks for 1200"
        ]


def test_the_wrong_profile_is_told_the_right_one():
    bench = simulated("rs-znb", SPAN)
    link = bench.receiver.scpi.wire.link
    context = Context("receiver", clock=bench.clock, in_memory={"memory://vna": link})
    vna = create_receiver({"profile": "keysight-pna", "resource": "memory://vna"}, context)
    with pytest.raises(DeviceError, match='needs profile = "rs-znb"'):
        vna.open()


@pytest.mark.parametrize("profile", ["keysight-pna", "librevna"])
def test_no_level_above_the_limit_reaches_the_antenna(profile):
    with simulated(profile, SPAN, more='[limits]\nmax_power = "-8 dBm"') as bench:
        vna = bench.receiver
        vna.set_rf(True)
        vna.set_power(-20)
        vna.acquire()
        assert rf_dbm(bench) == -20
        with pytest.raises(DeviceError, match="limit"):
            vna.set_power(-7)
        vna.acquire()
    levels = bench.stand_in.world.rf_dbm
    assert max(levels.at(t) or -99 for t in levels.changes(0, 1e9)) <= -10
    assert emulator_of(bench).state["power"] == -10  # as a resumed run must find it


def test_a_level_changed_at_the_front_panel_is_not_transmitted():
    with simulated("keysight-pna", SPAN) as bench:
        front_panel(bench, "SOUR:POW 15")
        with pytest.raises(DeviceFault, match="changed to 15 dBm"):
            bench.receiver.set_rf(True)
        assert rf_dbm(bench) is None


def test_setup_commands_run_first_and_cannot_leave_rf_on():
    setup = 'setup = ["DISP:ENAB OFF", "SENS1:SWE:POIN 5", "OUTP ON"]'
    with simulated("keysight-pna", f"{SPAN}\n{setup}") as bench:
        assert not emulator_of(bench).state["display"]
        assert (len(bench.receiver.frequencies_hz), rf_dbm(bench)) == (11, None)


def test_librevna_notices_an_unplugged_or_overloaded_device():
    with simulated("librevna", SPAN) as bench:
        vna, gui = bench.receiver, emulator_of(bench)
        vna.acquire()
        gui.overloaded = True
        with pytest.raises(DeviceFault, match="overloaded"):
            vna.fetch()
        gui.plugged_in = False
        vna.acquire()
        with pytest.raises(DeviceFault, match="USB cable"):
            vna.fetch()
        with pytest.raises(DeviceFault, match="has no device"):
            vna.open()
        gui.plugged_in = True


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"profile": "keysight-pan"}, 'Did you mean "keysight-pna"'),
        ({"profile": "nanovan"}, 'Did you mean "nanovna"'),
        ({"profile": ""}, "is missing. Choose from: command, copper-mountain, gnuradio"),
        ({"resource": "192.168.0.5"}, "write a VISA resource"),
        ({"ponts": 3}, 'Did you mean "points"'),
        ({"start": "6 GHz", "stop": "5 GHz"}, "start is above stop"),
        ({"frequency": "5 GHz", "points": 11}, "not both"),
        ({"points": 10**7}, "100001"),
        ({"parameter": "S21';*RST"}, "parameter"),
        ({"setup": ["OUTP OFF\n*RST"]}, "one line"),
        ({"setup": ["*IDN?"]}, "must not be a query"),
        ({"power": 3}, "3 dBm is above this bench's limit of 0 dBm"),
    ],
)
def test_a_wrong_table_is_refused_before_anything_is_opened(keys, message):
    with pytest.raises(InputError, match=message):
        create_receiver({"profile": "keysight-pna"} | RESOURCE | keys, Context(max_power_dbm=0))


def test_other_roles_suggest_their_own_profiles():
    with pytest.raises(InputError, match='Did you mean "rs-generator"'):
        create_source({"profile": "rs-generater"} | RESOURCE, Context())
    with pytest.raises(InputError, match="where the angle goes"):
        create_positioner({"move": "SK", "position": "CP?"} | RESOURCE, Context())
