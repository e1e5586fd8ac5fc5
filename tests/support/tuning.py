"""Benches and campaigns for the tuning tests."""

import numpy as np
import tomli_w

from hil.bench.bench import load_bench
from hil.campaign.runner import run_campaign
from hil.sim.scenes.base import Channel, Scene

SWEEP = {"profile": "keysight-pna", "start": "5.5 GHz", "stop": "5.6 GHz", "points": 11}
GEOMETRY = {"tx": [-0.3, 0.5, 1.6], "rx": [1.6, 0.1, 2.0]}
CENTRE_HZ = np.array([5.55e9])


def write_bench(folder, profile=None, name="bench.toml", **tables):
    """A simulated bench with the Open Source RIS, or with `profile` at 5.55 GHz."""
    if profile:
        (folder / "surface.toml").write_text(tomli_w.dumps({"frequency": 5.55e9} | profile))
    surface = {"profile": "surface.toml" if profile else "open-source-ris"}
    path = folder / name
    path.write_text(
        tomli_w.dumps({"surface": surface, "receiver": SWEEP, "simulation": {}} | tables)
    )
    return path


def write_campaign(folder, job, **keys):
    path = folder / f"{job}.toml"
    path.write_text(tomli_w.dumps({job: keys}))
    return path


def calibrate(folder, keys=None, **tables):
    """The run's summaries, and the world in which it ran."""
    campaign = write_campaign(folder, "calibrate", **keys or {})
    with load_bench(write_bench(folder, **tables)) as bench:
        summary = run_campaign(campaign, bench, folder / "calibration.h5", overwrite=True)
    return summary["results"], bench.stand_in.world


class PlainRoom(Scene):
    """Unlike the link scene: plane echoes on the whole link, each with its own delay."""

    def __init__(self, positions_m, seed, static=1.0, range_m=(1, 5), echo=0.16):
        rng = np.random.default_rng(seed)
        self.static_gain = static
        angles = rng.uniform(-1, 1, (2, 2)) * [1.1, 0.5]
        ends_m = rng.uniform(*range_m, (2, 1)) * np.c_[np.tan(angles), np.ones(2)]
        ends_m /= np.hypot(1, np.linalg.norm(np.tan(angles), axis=1, keepdims=True))
        each_m = np.linalg.norm(positions_m - ends_m[:, None], axis=2)
        tilts = rng.uniform(-1.4, 1.4, (3, 2)) @ positions_m[:, :2].T
        self.lengths_m = np.vstack([each_m.sum(axis=0), tilts + rng.uniform(3, 30, (3, 1))])
        direct = 1 / each_m.prod(axis=0)
        self.gains = 1e-3 * np.vstack([direct / direct.mean(), np.full(tilts.shape, echo)])

    def channel(self, frequencies_hz, time_s, angle_deg):
        turns = self.lengths_m[..., None] * frequencies_hz / 299_792_458
        elements = (self.gains[..., None] * np.exp(-2j * np.pi * turns)).sum(axis=0)
        static = 1e-3 * np.sqrt(len(elements)) * np.exp(-2j * np.pi * frequencies_hz * 9e-9)
        return Channel(self.static_gain * static, elements)


def optimise(folder, keys, room=None, **tables):
    """The summary, the true trace of the pattern left on the board, and the simulation."""
    campaign = write_campaign(folder, "optimise", **keys)
    with load_bench(write_bench(folder, **tables)) as bench:
        world = bench.stand_in.world
        if room is not None:
            world.scene = PlainRoom(world.model.positions_m, **room)
        summary = run_campaign(campaign, bench, folder / "run.h5", overwrite=True)
        now_s = bench.clock.now()
        left = world.s21_of(world.pattern(now_s), bench.receiver.frequencies_hz, now_s)
    return summary["results"]["optimise"], left, bench.stand_in
