"""Somebody changes an instrument's settings in mid-run."""

import numpy as np
import pytest
from support.instruments import (
    SINGLE,
    SPAN,
    TONE,
    front_panel,
    is_true,
    patterns,
    rf_dbm,
    simulated,
)

import hil
from hil.errors import HilError

CHANGES = [
    ("keysight-pna", SPAN, "SENS1:FREQ:STAR 5.4e9"),
    ("keysight-pna", SPAN, "SOUR1:POW 5"),
    ("keysight-pna", SPAN, "OUTP OFF"),
    ("keysight-pna", SPAN, "SENS1:AVER ON"),
    ("keysight-pna", SINGLE, "SENS1:FREQ:CW 5.4e9"),
    ("rs-znb", SPAN, "SENS1:FREQ:STOP 5.7e9"),
    ("rs-znb", SPAN, "CALC1:PAR:SDEF 'ris','S11'"),
    ("rs-znb", SPAN, "SENS1:SWE:TYPE LOG"),
    ("copper-mountain", SINGLE, "CALC1:PAR1:DEF S11"),
    ("librevna", SINGLE, "VNA:FREQ:CENT 5.4e9"),
    ("rs-fsv", TONE, "SOUR:POW -20"),
]


def measure(bench, out, shown, at=None, command="", resume=False):
    device = "source" if "source" in bench.devices else "receiver"
    with bench, hil.record(bench, out, resume=resume) as session:
        for number, _ in enumerate(session.stream(shown)):
            if number == at:
                front_panel(bench, command, device)


@pytest.mark.parametrize(("profile", "keys", "command"), CHANGES)
def test_a_change_stops_the_run_with_no_spoilt_point_kept(tmp_path, profile, keys, command):
    bench, out = simulated(profile, keys), tmp_path / "run.h5"
    with pytest.raises(HilError, match="changed at its front panel"):
        measure(bench, out, patterns(bench, 6), 3, command)
    with hil.open_run(out) as run:
        assert len(run) <= 4
    assert rf_dbm(bench) is None


def test_checked_points_stay_and_resuming_measures_the_rest(tmp_path):
    keys = f'{SPAN}\nif_bandwidth = "200 Hz"'  # 16 points a second
    bench, out = simulated("keysight-pna", keys), tmp_path / "run.h5"
    shown = patterns(bench, 80)
    with pytest.raises(HilError, match=r"STAR\? gives \+5.4"):
        measure(bench, out, shown, 40, "SENS1:FREQ:STAR 5.4e9")
    with hil.open_run(out) as run:
        assert 40 - 17 <= len(run) <= 41
    measure(bench, out, shown, resume=True)
    with hil.open_run(out) as run:
        np.testing.assert_array_equal(run.states[:], shown)
        assert all(is_true(bench, *row) for row in zip(shown, run.response[:], strict=True))


def test_our_own_changes_and_a_trace_for_the_operator_are_no_alarm(tmp_path):
    bench = simulated("keysight-pna", 'frequency = "28 GHz"', surface="pin-32x8")
    with bench, hil.record(bench, tmp_path / "run.h5") as session:
        for stepped in (False, True):
            session.measure(patterns(bench, 10), stepped=stepped)
            session.set_power(-20 - stepped)
            front_panel(bench, f"CALC1:PAR:EXT 'mine{stepped}',S11")
            session.rf_off()
            assert bench.receiver.changed_setting() is None


def interfered(bench, out, shown, command, device, drop):
    with bench, hil.record(bench, out) as session:
        for number, _ in enumerate(session.stream(shown)):
            if number == 2:
                front_panel(bench, command, device)
            if number == 4 and drop:
                bench.stand_in.faults.inject("lost", device)


@pytest.mark.parametrize(("profile", "keys", "command"), [c for c in CHANGES if "OUTP" not in c[2]])
def test_a_reconnection_does_not_hide_a_change(tmp_path, profile, keys, command):
    bench, out = simulated(profile, f'{keys}\ntimeout = "0.1 s"'), tmp_path / "run.h5"
    device = "source" if "source" in bench.devices else "receiver"
    with pytest.raises(HilError, match="changed at its front panel"):
        interfered(bench, out, patterns(bench, 8), command, device, drop=True)
    assert bench.stand_in.faults.injected["lost"] == 1
    with hil.open_run(out) as run:
        assert len(run) <= 3


@pytest.mark.parametrize(
    ("profile", "keys", "device"),
    [(profile, SPAN.replace("11", "201"), "receiver") for profile in ("rs-znb", "keysight-ena")]
    + [("keysight-x-series", TONE, device) for device in ("receiver", "source")],
)
def test_a_preset_costs_no_row_and_does_not_stop_the_run(tmp_path, profile, keys, device):
    bench, out = simulated(profile, keys), tmp_path / "run.h5"
    interfered(bench, out, shown := patterns(bench, 6), "*RST", device, drop=False)
    with hil.open_run(out) as run:
        assert all(is_true(bench, *row) for row in zip(shown, run.response[:], strict=True))
