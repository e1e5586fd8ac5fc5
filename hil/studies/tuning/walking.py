"""Score `keep` on a receiver that circles the surface at 10 degrees an hour, and rises by 3."""

import tempfile
from pathlib import Path

import numpy as np

from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.rf.decibels import amplitude_db, power_db
from hil.rf.propagation import direction
from hil.sim.scenes.base import Channel, Ends, Scene
from hil.sim.scenes.link import LinkScene
from hil.studies.tuning.optimum import best_level
from hil.studies.tuning.rooms import FREQUENCY_HZ, Rooms, Table

_DEG_S = np.array([10, 3]) / 3600  # azimuth, towards the normal and past it, and elevation
_STEP_S = 5.0  # between its positions
_SCORED = 16  # readings of the held pattern, evenly through the run


class Walking(Scene):
    def __init__(self, link: LinkScene) -> None:
        self._link, self._step = link, 0
        x, y, z = link.antennas_m[1]
        self._range_m = np.linalg.norm([x, y, z])
        self._start_deg = np.degrees([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])

    def between(
        self, ends: Ends, frequencies_hz: np.ndarray, time_s: float, positions: tuple[float, ...]
    ) -> Channel:
        link = self._link
        if (step := int(time_s / _STEP_S)) != self._step:
            now_deg = self._start_deg - np.sign(self._start_deg) * _DEG_S * step * _STEP_S
            link.places_m[link.receivers[0], 0] = self._range_m * direction(*now_deg)
            self._step = step
            link.changed()
        return link.between(ends, frequencies_hz, time_s, positions)


def score_keeping(rooms: Rooms, seed: int, campaign: Table) -> Table:
    """The loss is the median over time, and the measurements are the probes."""
    with tempfile.TemporaryDirectory() as name, rooms.bench(seed, Path(name)) as bench:
        world, out = rooms.set_up(bench)[0], Path(name) / "run.h5"
        assert isinstance(world.scene, LinkScene)
        world.scene = Walking(world.scene)
        keys = {"optimise": {"frequency": FREQUENCY_HZ} | campaign}
        results = run_campaign(keys, bench, out)["results"]
        with open_run(out) as run:
            arrays = run.need_result("keep").arrays
            scored = np.linspace(0, len(arrays["points"]) - 1, _SCORED).astype(int)
            times_s = run.time_s[arrays["points"][scored]] - run.time_s[0]
    best = [best_level(world, FREQUENCY_HZ, ["user0"], time_s) for time_s in times_s]
    losses_db = amplitude_db(best) - power_db(arrays["powers"][scored])
    kept = {"loss_db": np.median(losses_db), "measurements": results["keep"]["probes"]}
    return results["optimise"] | results["keep"] | kept
