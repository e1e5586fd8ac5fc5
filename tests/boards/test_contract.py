"""What every board promises, on both routes and under every fault."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from support.boards import PROFILES, patterns, show, shown, simulated

from hil.devices import SteppingSurface
from hil.errors import DeviceFault

ANSWERING = [name for name in PROFILES if name not in ("intel-hex", "gui-phased-array")]
# These can be asked what they hold, or lose their connection when they restart.
WATCHED = [name for name in ANSWERING if name not in ("modbus", "nmea", "de10-nano", "mmwall")]
LINK_FAULTS = ("lost", "late", "split", "garbled", "unplug", "drop")


def reopen(bench):
    for _ in range(400):
        bench.surface.close()
        with suppress(DeviceFault):
            return bench.surface.open()
        bench.clock.sleep(0.1)
    raise AssertionError("the board never came back")


@pytest.mark.parametrize("route", ["memory", "wire"])
@pytest.mark.parametrize("name", PROFILES)
def test_shows_each_pattern_and_survives_reopening(name, route):
    with simulated(name, more=f'route = "{route}"') as bench:
        surface, description = bench.surface, bench.surface.describe()
        for pattern in patterns(surface, 3):
            show(surface, pattern)
            if name in ANSWERING or route == "memory":  # else the emulator's thread may lag
                assert (shown(bench) == pattern).all()
        surface.confirm()
        surface.close()
        surface.close()
        bench.clock.sleep(0.02)
        surface.open()
        for key in ("identity", "settings", "profile"):
            assert json.dumps(surface.describe()[key]) == json.dumps(description[key])
        if name in ANSWERING and not surface.profile.protocol.resets_on_open:
            assert (shown(bench) == pattern).all()
        assert isinstance(surface, SteppingSurface) == name.startswith("pin-")


@pytest.mark.parametrize("name", PROFILES)
def test_switch_time_is_predicted(name):
    with simulated(name) as bench:
        began_s = bench.clock.now()
        for pattern in patterns(bench.surface, 10):
            show(bench.surface, pattern)
        assert (bench.clock.now() - began_s) / 10 == pytest.approx(
            bench.surface.switch_time_s, rel=0.03
        )


def measure(bench, count, sweep_s):
    """The engine's order of events. Returns how many vouched-for sweeps saw another pattern."""
    surface, rng, wrong = bench.surface, np.random.default_rng(1), 0
    identity = surface.describe()["identity"]
    queue, latched = list(patterns(surface, count)), False
    while queue:
        try:
            if not latched:
                show(surface, queue[0])
            if len(queue) > 1 and rng.random() < 0.7:  # not always the one that follows
                surface.preload(queue[1] if rng.random() < 0.9 else queue[-1])
            seen = [shown(bench)]
            bench.clock.sleep(rng.choice(sweep_s))
            seen.append(shown(bench))
            if latched := len(queue) > 1 and rng.random() < 0.8:
                surface.send(queue[1])
                bench.clock.sleep(rng.choice(sweep_s))  # the trace is read out
                if len(queue) > 2 and rng.random() < 0.5:
                    surface.preload(queue[2])
                surface.wait()
            else:
                surface.confirm()
            wrong += (np.array(seen) != queue.pop(0)).any()
        except DeviceFault:
            latched = False
            reopen(bench)
            assert surface.describe()["identity"] == identity
    return wrong


@pytest.mark.parametrize("name", ANSWERING)
def test_no_fault_pairs_a_sweep_with_the_wrong_pattern(name):
    with simulated(name) as bench:
        faults = bench.stand_in.faults
        faults.rates = dict.fromkeys(LINK_FAULTS, 0.02)
        if name in WATCHED:
            faults.rates["reboot"] = 0.1
        assert measure(bench, 300, sweep_s=[0.0001, 0.005, 0.3, 3.0]) == 0
        assert faults.injected.total() > 20


@pytest.mark.parametrize("name", ["modbus", "nmea", "de10-nano", "mmwall"])
def test_boards_without_read_back_notice_a_restart_by_silence_or_banner(name):
    with simulated(name) as bench:
        bench.stand_in.faults.rates["reboot"] = 0.2
        assert measure(bench, 100, sweep_s=[0.005, 3.0] if name == "nmea" else [0.005]) == 0
        assert bench.stand_in.faults.injected["reboot"] > 10


def test_a_quick_silent_restart_is_noticed_where_the_profile_gives_no_boot_time(tmp_path):
    (tmp_path / "quick.toml").write_text(
        'rows = 4\ncolumns = 8\npitch = 0.01\n[protocol]\nframe = "P {payload}\\n"\nack = "K\\n"\n'
        'encoding = "hex"\nread_query = "?\\n"\nread_reply = "={payload}\\n"'
    )
    with simulated(str(tmp_path / "quick.toml")) as bench:
        firmware = bench.stand_in.route.in_memory["memory://surface"].cable.emulator
        quick = firmware.profile.protocol.model_copy(update={"boot_time": 0.02})
        firmware.profile = replace(firmware.profile, protocol=quick)
        bench.stand_in.faults.rates["reboot"] = 0.2
        assert measure(bench, 60, sweep_s=[0.1]) == 0
        assert bench.stand_in.faults.injected["reboot"] > 5


def test_a_read_back_stands_in_for_an_acknowledgement(tmp_path):
    """On so slow a line that a reply takes longer than the profile's timeout."""
    (tmp_path / "slow.toml").write_text(
        'rows = 8\ncolumns = 16\nbits = 4\npitch = 0.01\n[protocol]\nbaud = 1200\nsetup = "ON\\n"\n'
        'frame = "P {payload}\\n"\nencoding = "numbers"\nseparator = ","\n'
        'read_query = "?\\n"\nread_reply = "={payload}\\n"'
    )
    with simulated(str(tmp_path / "slow.toml")) as bench:
        faults = bench.stand_in.faults
        faults.rates = dict.fromkeys((*LINK_FAULTS, "reboot"), 0.03)
        assert measure(bench, 100, sweep_s=[0.005, 3.0]) == 0
        assert faults.injected["reboot"] > 0


@pytest.mark.parametrize("name", WATCHED)
def test_restart_is_noticed_though_the_banner_is_lost(name):
    with simulated(name) as bench:
        first, second = patterns(bench.surface, 2)
        bench.stand_in.faults.inject("reboot", "surface")
        bench.surface.send(first)
        bench.surface.wait()
        bench.stand_in.route.in_memory["memory://surface"].cable.take_due(float("inf"))
        bench.clock.sleep(5.0)
        with pytest.raises(DeviceFault):
            show(bench.surface, second)


@pytest.mark.parametrize("name", ANSWERING)
def test_stale_replies_are_never_credited(name):
    """Most replies are late, so several queue up. Once reopened, the board misses a pattern."""
    with simulated({"profile": name, "timeout": 0.3}) as bench:
        cable = bench.stand_in.route.in_memory["memory://surface"].cable
        for pattern in patterns(bench.surface, 60):
            bench.stand_in.faults.rates["late"] = 0.6
            with suppress(DeviceFault):
                show(bench.surface, pattern)
            reopen(bench)
            cable.emulator.deaf_until_s = bench.clock.now() + 20
            with pytest.raises(
                DeviceFault, match=r"no reply|restarted"
            ):  # a banner can be late too
                show(bench.surface, pattern)
            bench.clock.sleep(20)
            reopen(bench)


@pytest.mark.parametrize("name", ["open-source-ris", "pin-32x8", "openris"])
@pytest.mark.parametrize("kind", ["lost", "reboot", "unplug"])
def test_recovers_on_the_wire(name, kind):
    with simulated({"profile": name, "timeout": 0.3}, more='route = "wire"') as bench:
        faults = bench.stand_in.faults
        faults.inject("drop" if (name, kind) == ("openris", "unplug") else kind, "surface", after=1)
        assert measure(bench, 4, sweep_s=[0.005]) == 0
        assert faults.injected.total() == 1


def test_a_board_that_restarts_on_opening_may_be_slower_than_its_profile_says():
    bench = simulated("teensy-codebook")
    firmware = bench.stand_in.route.in_memory["memory://surface"].cable.emulator
    slow = firmware.profile.protocol.model_copy(update={"boot_time": 3.5})
    firmware.profile = replace(firmware.profile, protocol=slow)
    with bench:
        (pattern,) = patterns(bench.surface, 1)
        show(bench.surface, pattern)
        assert (shown(bench) == pattern).all()
