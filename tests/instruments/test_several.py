"""Several parameters from one analyser, and several receivers that acquire together."""

import numpy as np
import pytest
from support.instruments import (
    LOW_SPAN,
    RECEIVERS,
    SCPI_VNAS,
    SINGLE,
    SPAN,
    emulator_of,
    front_panel,
    is_true,
    measured,
    patterns,
    show,
    simulated,
)

from hil.devices import OverlappingReceiver
from hil.errors import DeviceError

PLACES = "position = [[0.5, 0, 2], [-0.6, 0.2, 1.5], [0.1, -0.4, 1.2]]"
ALL = [f"S{i}{j}" for i in range(1, 5) for j in range(1, 5)]
CASES = [(profile, f"{SPAN}\n{PLACES}", ALL[::-1]) for profile in SCPI_VNAS]
CASES += [(profile, SINGLE, ["S22", "S21"]) for profile in ("keysight-ena", "librevna")]
CASES += [(profile, LOW_SPAN, ["S21", "S11"]) for profile in ("nanovna", "nanovna-v2")]


def truths(bench, pattern, parameters):
    world, frequencies_hz = bench.stand_in.world, bench.receiver.frequencies_hz
    ports = [(int(name[1]), int(name[2])) for name in parameters]
    return [world.s21_of(pattern, frequencies_hz, bench.clock.now(), None, each) for each in ports]


@pytest.mark.parametrize(("profile", "keys", "parameters"), CASES, ids=[case[0] for case in CASES])
def test_each_row_is_its_own_parameter_of_the_same_pattern(profile, keys, parameters):
    with simulated(profile, f"{keys}\nparameter = {parameters}") as bench:
        vna, (first, second) = bench.receiver, patterns(bench, 2)
        assert list(bench.readings) == [f"receiver_{name}" for name in parameters]
        for _ in range(2):
            for source in bench.sources:
                source.set_rf(True)
            show(bench, first)
            began_s = bench.clock.now()
            vna.acquire()
            assert bench.clock.now() - began_s < 1.5 * vna.sweep_time_s
            show(bench, second)
            np.testing.assert_allclose(vna.fetch(), truths(bench, first, parameters), atol=2e-5)
            vna.close()
            vna.open()


@pytest.mark.parametrize(
    ("profile", "command"),
    [("rs-znb", "CALC1:PAR:SDEF 'ris2','S22'"), ("copper-mountain", "CALC1:PAR2:DEF S22")],
)
def test_a_change_to_any_of_the_traces_is_noticed(profile, command):
    with simulated(profile, f'{SPAN}\nparameter = ["S21", "S11"]') as bench:
        assert bench.receiver.changed_setting() is None
        front_panel(bench, command)
        assert "shows S22, not S11" in bench.receiver.changed_setting()


def test_a_port_that_the_analyser_lacks_is_named():
    bench = simulated("keysight-pna", f'{SPAN}\n{PLACES}\nparameter = ["S21", "S31"]')
    emulator_of(bench).ports = 2
    with pytest.raises(DeviceError, match=r"refused .*S31"):
        bench.__enter__()


def test_a_reverse_parameter_is_driven_at_the_level_that_was_checked():
    bench = simulated("keysight-pna", f'{SPAN}\nparameter = "S12"')
    front_panel(bench, "SOUR:POW:COUP OFF")
    with bench:
        assert emulator_of(bench).state["coupled"]


@pytest.mark.parametrize("name", ["rs-znb", "librevna", "nanovna", "rs-fsv power", "gnuradio"])
def test_a_begun_trace_runs_by_itself_and_an_abandoned_one_is_never_used(name):
    with simulated(*RECEIVERS[name]) as bench:
        receiver, clock, (first, second) = bench.receiver, bench.clock, patterns(bench, 2)
        assert isinstance(receiver, OverlappingReceiver)
        for source in bench.sources:
            source.set_rf(True)
        began_s = clock.now()
        measured(bench, first)
        alone_s = clock.now() - began_s - bench.surface.switch_time_s
        receiver.begin()
        show(bench, second)
        receiver.begin()
        clock.sleep(2 * alone_s)
        began_s = clock.now()
        receiver.acquire()
        assert clock.now() - began_s < alone_s / 4
        assert is_true(bench, second, receiver.fetch())
