"""What every receiver promises, on both routes, and through faults."""

import json

import numpy as np
import pytest
from support.instruments import RECEIVERS, is_true, patterns, rf_dbm, show, simulated

from hil.campaign.engine import Engine
from hil.control import Control
from hil.errors import DeviceFault

every_receiver = pytest.mark.parametrize(("profile", "keys"), RECEIVERS.values(), ids=RECEIVERS)
RATES = {"lost": 1, "late": 1, "split": 2, "garbled": 1, "drop": 1, "unplug": 1, "invalid": 1}


def engine_of(bench, events):
    return Engine(bench, Control(), lambda kind, text: events.append(text))


@every_receiver
@pytest.mark.parametrize("route", ["memory", "wire"])
def test_a_trace_is_of_the_pattern_shown_when_it_was_acquired(profile, keys, route):
    with simulated(profile, keys, route) as bench:
        receiver, source = bench.receiver, bench.source
        first, second, third = patterns(bench, 3)
        described = json.dumps(receiver.describe())
        assert "127.0.0.1" not in described
        assert "memory" not in described
        assert receiver.sweep_time_s > 0
        if source:
            assert rf_dbm(bench) is None
            source.set_rf(True)
        show(bench, first)
        receiver.acquire()  # never fetched
        show(bench, second)
        receiver.acquire()
        show(bench, third)
        trace = receiver.fetch()
        assert trace.shape == receiver.frequencies_hz.shape
        assert is_true(bench, second, trace)
        assert not is_true(bench, first, trace)
        assert not is_true(bench, third, trace)

        receiver.close()
        receiver.close()
        receiver.open()
        assert json.dumps(receiver.describe()) == described
        if source:
            source.set_rf(True)
        receiver.acquire()
        assert is_true(bench, third, receiver.fetch())
    assert source is None or rf_dbm(bench) is None


@every_receiver
def test_no_row_is_wrong_or_lost_through_random_faults(profile, keys):
    with simulated(profile, keys) as bench:
        faults, events = bench.stand_in.faults, []
        faults.rates = {kind: 0.002 * weight for kind, weight in RATES.items()} | {"stale": 0.05}
        for kind in ("lost", "garbled", "invalid"):
            faults.inject(kind, "receiver", after=faults.random.randrange(40))
        shown = patterns(bench, 60)
        traces = [trace for _, (trace,) in engine_of(bench, events).points(zip(shown))]
        faults.rates = {}
        assert [is_true(bench, *row) for row in zip(shown, traces, strict=True)] == [True] * 60
        assert faults.injected.total() >= 2


@pytest.mark.parametrize("name", ["keysight-pna", "librevna", "rs-fsw", "nanovna", "nanovna-v2"])
def test_faults_on_real_sockets_and_ptys(name):
    profile, keys = RECEIVERS[name]
    with simulated(profile, f'{keys}\ntimeout = "0.4 s"', "wire") as bench:
        faults, events = bench.stand_in.faults, []
        breakage = "unplug" if profile.startswith("nano") else "drop"
        for after, kind in enumerate(["split", "garbled", "invalid", breakage]):
            faults.inject(kind, "receiver", after=after + 2)
        shown = patterns(bench, 8)
        for pattern, (_, (trace,)) in zip(
            shown, engine_of(bench, events).points(zip(shown)), strict=True
        ):
            assert is_true(bench, pattern, trace)
        assert len(faults.injected) == 4
        assert events


@pytest.mark.parametrize("name", ["keysight-pna", "copper-mountain", "librevna", "nanovna"])
def test_damage_while_opening_never_changes_the_description(name):
    with simulated(*RECEIVERS[name]) as bench:
        receiver, faults = bench.receiver, bench.stand_in.faults
        described, failures = receiver.describe(), 0
        for kind in ("garbled", "lost", "late"):
            for after in range(45):
                faults.inject(kind, "receiver", after=after)
                while faults.injected[kind] <= after:
                    receiver.close()
                    try:
                        receiver.open()
                    except DeviceFault:
                        failures += 1
                    assert receiver.describe() == described
        receiver.close()
        bench.clock.sleep(10)
        receiver.open()
        assert failures > 45


@pytest.mark.parametrize("name", ["keysight-pna", "rs-znb", "librevna", "rs-fsv"])
def test_peek_gives_the_trace_in_memory_without_measuring(name):
    with simulated(*RECEIVERS[name]) as bench:
        receiver = bench.receiver
        receiver.acquire()
        assert np.array_equal(receiver.peek(), receiver.fetch())
        bench.stand_in.faults.inject("invalid", "receiver")
        receiver.acquire()
        assert receiver.peek() is None
        receiver.acquire()
        bench.stand_in.faults.inject("lost", "receiver")
        with pytest.raises(DeviceFault):
            receiver.peek()


@pytest.mark.parametrize("name", ["keysight-pna", "librevna", "rs-fsv", "rs-fsv power"])
@pytest.mark.parametrize("count", [2, 3])
def test_several_triggers_ignored_in_silence_cost_no_row(name, count):
    with simulated(*RECEIVERS[name]) as bench:
        faults, shown = bench.stand_in.faults, patterns(bench, 8)
        faults.random.random = lambda: 0.9  # so that no error is queued
        faults.inject("stale", "receiver", after=3, count=count)
        for pattern, (_, (trace,)) in zip(
            shown, engine_of(bench, []).points(zip(shown)), strict=True
        ):
            assert is_true(bench, pattern, trace)
        assert faults.injected["stale"] == count
