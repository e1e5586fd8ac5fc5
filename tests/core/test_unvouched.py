"""A run breaks off between a change at the front panel and the check that would find it."""

import shutil

import numpy as np
import pytest
from support.instruments import SPAN, front_panel, is_true, patterns, simulated

import hil


@pytest.mark.parametrize("ending", ["kill", "Ctrl-C"])
def test_points_that_no_check_vouched_for_are_measured_again(tmp_path, ending):
    bench = simulated("keysight-pna", f'{SPAN}\nif_bandwidth = "500 Hz"')
    shown, out = patterns(bench, 60), tmp_path / "Ctrl-C" / "run.h5"
    with pytest.raises(KeyboardInterrupt), bench, hil.record(bench, out) as session:
        session.measure(shown[:25])
        front_panel(bench, "SENS1:FREQ:STOP 5.9e9")
        session.measure(shown[25:30])
        shutil.copytree(out.parent, tmp_path / "kill")
        raise KeyboardInterrupt
    out = tmp_path / ending / "run.h5"
    assert 0 < hil.export(out, tmp_path / "before.npz")["points"] <= 25
    with bench, hil.record(bench, out, resume=True) as session:
        session.measure(shown)
    with hil.open_run(out) as run:
        np.testing.assert_array_equal(run.states[:], shown)
        assert all(is_true(bench, *row) for row in zip(shown, run.response[:], strict=True))


def test_ctrl_c_keeps_every_point_if_nothing_was_changed(tmp_path):
    bench, out = simulated("keysight-pna", SPAN), tmp_path / "run.h5"
    with pytest.raises(KeyboardInterrupt), bench, hil.record(bench, out) as session:
        session.measure(patterns(bench, 3))
        raise KeyboardInterrupt
    with hil.open_run(out) as run:
        assert len(run) == 3


def test_a_pause_does_not_hide_rf_switched_off_at_the_panel(tmp_path):
    bench, out = simulated("keysight-pna", SPAN), tmp_path / "run.h5"
    shown = patterns(bench, 6)
    with pytest.raises(hil.HilError, match="OUTP"), bench, hil.record(bench, out) as session:
        session.control.wait_while_paused = session.control.proceed
        session.measure(shown[:2])
        front_panel(bench, "OUTP OFF")
        session.measure(shown[2:4])
        session.control.pause()
        session.measure(shown[4:])
    with hil.open_run(out) as run:
        assert len(run) <= 2


@pytest.mark.parametrize("query", ["*OPC?", "CALC1:DATA? SDATA"])
def test_ctrl_c_in_mid_exchange_keeps_the_points_before(tmp_path, query):
    bench, out = simulated("keysight-pna", SPAN), tmp_path / "run.h5"
    with pytest.raises(KeyboardInterrupt), bench, hil.record(bench, out) as session:
        session.measure(patterns(bench, 3))
        bench.receiver.scpi._ask(query)
        raise KeyboardInterrupt
    with hil.open_run(out) as run:
        assert len(run) == 3
