"""Hardware stepping: no lost or stray pulse may pair a value with the wrong pattern."""

import numpy as np
import pytest
from support.instruments import SINGLE, SPAN, emulator_of, front_panel, is_true, patterns, simulated

import hil
from hil.campaign.engine import Engine
from hil.campaign.stepping import Stepper
from hil.control import Control
from hil.errors import DeviceError, DeviceFault

DIALECTS = ["keysight-pna", "rs-znb", "keysight-ena", "copper-mountain"]
KEYS = 'frequency = "28 GHz"\npower = 0\nif_bandwidth = "10 kHz"\ntimeout = 1'


class Stepped:
    def __init__(self, bench):
        self.bench, self.events = bench, []
        self.engine = Engine(bench, Control(), lambda kind, text: self.events.append(text))
        self.stepper = Stepper(self.engine)

    def all_true(self, count, seed=0):
        shown = patterns(self.bench, count, seed)
        rows = zip(shown, self.stepper.points(shown, lambda: None), strict=True)
        return all(is_true(self.bench, pattern, trace) for pattern, (_, [trace]) in rows)


@pytest.mark.parametrize(
    ("profile", "route"), [(p, "memory") for p in DIALECTS] + [("keysight-pna", "wire")]
)
def test_a_missed_pulse_is_survived_and_short_blocks_go_by_handshake(profile, route):
    with simulated(profile, KEYS, route, surface="pin-32x8") as bench:
        stepper = Stepped(bench)
        bench.stand_in.faults.inject("missed_trigger", "receiver", after=25)
        assert all(stepper.all_true(count, seed) for seed, count in enumerate([20, 20, 1, 9, 7]))
        assert any("missed one of its 21 triggers" in event for event in stepper.events)


@pytest.mark.parametrize("profile", DIALECTS)
@pytest.mark.parametrize(
    ("interval", "noticed"),
    [("150 us", "two passes differ in 1 of 30"), ("2 ms", "more triggers than the board sent")],
    ids=["it displaces the next", "it shifts the rest"],
)
def test_stray_pulses_spoil_no_value(profile, interval, noticed):
    # At 100 kHz the analyser is soon ready again, and takes most of them.
    interval = interval.replace("150", "300") if profile == "keysight-ena" else interval
    keys = f'frequency = "28 GHz"\npower = 0\ntrigger_interval = "{interval}"'
    with simulated(profile, keys, surface="pin-32x8") as bench:
        stepper = Stepped(bench)
        for attempt in range(30):
            bench.stand_in.faults.inject("extra_trigger", "surface", after=attempt * 7 % 29)
            assert stepper.all_true(30, seed=attempt // 3)
        assert any(noticed in event for event in stepper.events)


def test_a_table_is_stepped_twice_only_when_it_or_the_scene_is_new():
    with simulated("keysight-pna", KEYS, surface="pin-32x8") as bench:
        stepper, pulses = Stepped(bench), bench.stand_in.world.triggers
        passes = []
        for power_dbm in (None, None, -3, None):
            if power_dbm:
                stepper.engine.set_power(power_dbm)
            began_s = bench.clock.now()
            assert stepper.all_true(40)
            passes.append(len(pulses.changes(began_s, bench.clock.now())) / 41)
        assert (passes, stepper.events) == ([2, 1, 2, 1], [])


def test_pulses_that_come_too_fast_are_a_fault_and_not_a_shifted_block():
    keys = 'frequency = "28 GHz"\nif_bandwidth = "100 Hz"'
    with simulated("rs-znb", keys, surface="pin-32x8") as bench:
        bench.surface.load_table(patterns(bench, 10))
        bench.receiver.arm(10)
        bench.surface.step_table(bench.receiver.trigger_interval_s / 2)
        with pytest.raises(DeviceFault, match="trigger_interval"):
            bench.receiver.collect()


@pytest.mark.parametrize("keys", [SPAN, f"{SINGLE}\naverages = 2"])
def test_stepping_needs_one_frequency_and_no_averaging(keys):
    with simulated("keysight-pna", keys) as bench:
        assert bench.receiver.max_triggers == 0
        with pytest.raises(DeviceError, match="one frequency and no averaging"):
            bench.receiver.arm(5)


@pytest.mark.parametrize(
    ("profile", "command"),
    [
        ("keysight-pna", "SENS1:CORR ON"),
        ("keysight-pna", "CALC1:PAR:EXT 'mine',S12"),
        ("rs-znb", "SENS1:CORR ON"),
    ],
)
def test_an_analyser_that_drives_two_ports_measures_both_for_each_pulse(profile, command):
    bench = simulated(profile, KEYS, surface="pin-32x8")
    front_panel(bench, command)
    with bench:
        stepper = Stepped(bench)
        assert stepper.all_true(20)
        assert stepper.events == []


@pytest.mark.parametrize("command", ["SENS1:CORR ON", "CALC1:PAR:COUN 3"])
def test_one_that_cannot_says_why_and_steps_with_a_response_calibration(command):
    bench = simulated("keysight-ena", KEYS, surface="pin-32x8")
    front_panel(bench, command)
    with bench:
        with pytest.raises(DeviceError, match="from ports 1 and 2 in turn"):
            bench.receiver.arm(10)
        front_panel(bench, "CALC1:PAR:COUN 1")
        emulator_of(bench).state["one way"] = True
        bench.receiver.open()
        assert Stepped(bench).all_true(20)


def rows_are_true(bench, path, shown):
    with hil.open_run(path) as run:
        np.testing.assert_array_equal(run.states[:], shown)
        assert (np.diff(run.time_s) > 0).all()
        return all(is_true(bench, *row) for row in zip(shown, run.response[:], strict=True))


def test_the_board_steps_on_while_a_repeated_table_is_recorded(tmp_path):
    def slow_listener(message):
        bench.clock.sleep(100e-6)

    took_s, sweep = [], {"sweep": {"random": 64, "repeats": 20, "stepped": True}}
    for listeners in ([], [slow_listener]):
        with simulated("keysight-pna", KEYS, surface="pin-32x8") as bench:
            hil.run_campaign(
                sweep, bench, out := tmp_path / f"{len(took_s)}.h5", listeners=listeners
            )
            took_s.append(bench.clock.now())
    assert took_s[1] - took_s[0] < 2 * 64 * 100e-6  # only the last block's recording shows
    with hil.open_run(out) as run:
        assert (run.repeat.tolist(), run.beam.tolist()) == (
            sorted([*range(20)] * 64),
            [*range(64)] * 20,
        )
        shown = np.tile(run.states[:64], (20, 1, 1))
    assert rows_are_true(bench, out, shown)


def test_a_block_that_is_under_way_survives_faults_and_other_requests(tmp_path):
    rates = dict.fromkeys(["lost", "late", "garbled", "drop", "unplug"], 0.004)
    rates |= {"reboot": 0.05, "invalid": 0.05, "missed_trigger": 5e-4, "extra_trigger": 5e-4}
    with simulated("keysight-pna", KEYS, surface="pin-32x8") as bench:
        shown, faults = np.tile(patterns(bench, 64), (40, 1, 1)), bench.stand_in.faults
        with hil.record(bench, tmp_path / "run.h5") as session:
            faults.rates = rates
            for number, _ in enumerate(session.stream(shown, stepped=True)):
                if number == 200:
                    session.hold(shown[3])
                if number == 400:
                    session.rf_off()
                if number == 2000:
                    break
            session.measure(shown[2001:], stepped=True)
            faults.rates = {}
        assert faults.injected.total() > 15
        assert rows_are_true(bench, tmp_path / "run.h5", shown)
