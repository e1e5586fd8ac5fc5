"""The next pattern crosses the wire during a sweep, and shows only when it is sent."""

from itertools import pairwise

import pytest
from support.boards import PROFILES, board, patterns, show, shown, simulated

from hil.errors import DeviceFault
from hil.sim.emulators.boards import reference

RIS = {"profile": "open-source-ris"}
SURFACES = {
    "one": [RIS],
    "tiled": [RIS, RIS | {"rotation": 180}],
    "reference": [{"profile": "pin-32x8", "baud": 115200}],
}


@pytest.fixture(params=SURFACES)
def bench(request):
    with simulated(*SURFACES[request.param]) as opened:
        yield opened


def test_it_is_on_only_where_it_is_known_to_be_safe():
    ahead = [name for name in PROFILES if board(name).preloads]
    assert ahead == ["open-source-ris", "pin-32x32-2bit", "pin-32x8"]
    assert not board("open-source-ris", send_ahead=False).preloads


@pytest.mark.parametrize("before_wait", [False, True])
def test_the_bytes_pass_during_the_sweep(bench, before_wait):
    surface, sweep_s = bench.surface, 0.01
    some, began_s = patterns(surface, 51), bench.clock.now()
    for pattern, following in pairwise(some):
        surface.send(pattern)
        if not before_wait:
            surface.wait()
        surface.preload(following)
        surface.wait()
        bench.clock.sleep(sweep_s)
        assert (shown(bench) == pattern).all()
    rest_s = (bench.clock.now() - began_s) / 50 - sweep_s
    assert rest_s < 0.3 * surface.switch_time_s
    assert rest_s == pytest.approx(surface.switch_time_s - surface.preload_time_s, abs=4e-4)


@pytest.mark.parametrize("event", ["pause", "query", "another", "reopen", "kill"])
def test_a_half_sent_pattern_never_shows(bench, event):
    surface = bench.surface
    first, second, third = patterns(surface, 3)
    show(surface, first)
    surface.preload(second)
    if event == "pause":
        bench.clock.sleep(3600)
    elif event == "query":
        surface.confirm()
    elif event == "another":
        surface.preload(third)
    elif event == "reopen":
        surface.close()
        surface.open()
    else:
        surface.open()
    bench.clock.sleep(0.02)
    assert (shown(bench) == first).all()
    for pattern in second, third:
        show(surface, pattern)
        assert (shown(bench) == pattern).all()


@pytest.mark.parametrize("sweep_s", [0.005, 0.2, 5.0])
def test_a_restart_behind_a_half_sent_pattern_is_noticed_without_its_banner(bench, sweep_s):
    first, second = patterns(bench.surface, 2)
    show(bench.surface, first)
    bench.surface.preload(second)
    cable = list(bench.stand_in.route.in_memory.values())[-1].cable
    cable.emulator.banner = b""
    cable.emulator.restart(bench.clock.now())
    bench.clock.sleep(sweep_s)
    with pytest.raises(DeviceFault):
        show(bench.surface, second)


def test_closing_leaves_nothing_for_another_programs_line_feed_to_latch():
    with simulated(RIS) as bench:
        bench.surface.preload(patterns(bench.surface, 1)[0])
        bench.surface.close()
        bench.stand_in.route.in_memory["memory://surface"].cable.write(b"\n", bench.clock.now())
        bench.clock.sleep(1)
        assert not shown(bench).any()


def test_a_sketch_without_load_is_sent_whole_patterns(monkeypatch):
    monkeypatch.setattr(reference, "LOAD", None)
    with simulated("pin-32x8") as bench:
        (pattern,) = patterns(bench.surface, 1)
        bench.surface.preload(pattern)
        show(bench.surface, pattern)
        assert not bench.surface.preloads
        assert (shown(bench) == pattern).all()
