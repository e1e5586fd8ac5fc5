"""Score the beam loop on the simulated street, against the truth and the no-camera baselines."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.beam import baselines
from hil.beam.job import BeamJob
from hil.bench.bench import Bench, load_bench
from hil.campaign.job import Campaign
from hil.campaign.runfile import open_run
from hil.campaign.runner import run_campaign

BENCH: dict[str, Any] = {
    "surface": {"profile": "pin-32x8"},
    "receiver": {
        "profile": "keysight-pna",
        "start": "27.95 GHz",
        "stop": "28.05 GHz",
        "points": 256,
        "if_bandwidth": "1 MHz",
    },
    "camera": [{}],
    "geometry": {"tx": [20, 4, 35]},
    "simulation": {"scene": {"kind": "street"}},
}
JOB: dict[str, Any] = {"detector": "street", "codebook": {"elevation": [-22, -7], "elevations": 4}}
_RATE_POINTS = 16  # subcarriers on which the true rate is worked out, for each user


def write_bench(path: Path, seed: int, cameras: int = 1, points: int = 256, **scene: Any) -> Path:
    bench = copy.deepcopy(BENCH) | {"camera": [{}] * cameras}
    bench["receiver"]["points"] = points
    bench["simulation"] = {"seed": seed, "scene": {"kind": "street", **scene}}
    path.write_text(tomli_w.dumps(bench), encoding="utf-8")
    return path


def write_campaign(path: Path, job: str, **keys: Any) -> Path:
    path.write_text(tomli_w.dumps({job: JOB | keys}), encoding="utf-8")
    return path


@dataclass(frozen=True)
class Truth:
    """For every camera frame of a run, those that the loop was too busy to see included."""

    shape: tuple[int, int]
    rates: np.ndarray  # (frames, users, beams) without noise, when each user's beam was applied
    held: np.ndarray  # (frames, users); -1 for none
    probes: int  # every measurement of the run

    @property
    def active(self) -> np.ndarray:
        return self.rates.any(axis=2)

    @property
    def achieved(self) -> np.ndarray:
        return np.take_along_axis(self.rates, self.held[..., None], 2)[..., 0] * (self.held >= 0)

    @property
    def share(self) -> float:
        """Of the exhaustive rate."""
        return float(self.achieved.sum() / self.rates.max(axis=2).sum())

    @property
    def probes_each(self) -> float:
        """For a user and frame. Probes spent on silent radios are charged to the active frames."""
        return self.probes / int(self.active.sum())

    def baselines(self, counts: tuple[int, ...]) -> dict[str, list[tuple[float, float]]]:
        """(probes, share) of each method. They are spared noise and the time that probes take."""
        users = [
            (self.rates[on, user], np.diff(on, prepend=False)[on])
            for user, on in enumerate(self.active.T)
        ]
        rates, starts = (np.concatenate(part) for part in zip(*users, strict=True))

        def scored(choices: baselines.Choices) -> tuple[float, float]:
            achieved = rates[np.arange(len(rates)), choices[0]]
            return float(choices[1].mean()), float(achieved.sum() / rates.max(axis=1).sum())

        best, shape = rates.argmax(axis=1), self.shape
        return {
            "Most frequent beams": [
                scored(baselines.most_frequent(rates, best, k)) for k in counts
            ],
            "Local search": [
                scored(baselines.local_search(rates, shape, k, starts)) for k in counts
            ],
            "Hierarchical sweep": [scored(baselines.hierarchical(rates, shape, s)) for s in (4, 2)],
        }


def run_and_score(campaign: Path, bench_file: Path, out: Path) -> Truth:
    with load_bench(bench_file) as bench:
        run_campaign(campaign, bench, out, overwrite=True)
        return truth_of(out, campaign, bench)


def truth_of(run_file: Path, campaign: Path, bench: Bench) -> Truth:
    """`bench` is the simulated one on which the run was made."""
    loaded = Campaign.load(campaign)
    assert isinstance(loaded.job, BeamJob)
    codebook, users = loaded.job.codebook.build(bench, loaded.place), loaded.job.users
    simulation: Any = bench.stand_in
    world, band_hz = simulation.world, bench.receiver.frequencies_hz
    middle_hz, points_hz = (
        band_hz.mean()[None],
        np.linspace(*band_hz[[0, -1]], _RATE_POINTS * users),
    )
    reflections = np.stack(
        [world.flaws.reflection(pattern.ravel(), middle_hz)[:, 0] for pattern in codebook.patterns]
    )
    period_s = 1 / bench.cameras[0].frame_rate_hz
    with open_run(run_file) as run:
        probes, moments = len(run), _moments(list(run.notes("decision")), period_s)
    rates = [
        [
            simulation.scene.rates(reflections, points_hz, time_s - world.began_s)[user]
            for user, (time_s, _) in enumerate(frame)
        ]
        for frame in moments
    ]
    held = [[-1 if beam is None else beam for _, beam in frame] for frame in moments]
    return Truth(codebook.shape, np.array(rates), np.array(held), probes)


def _moments(decisions: list[dict[str, Any]], period_s: float) -> list[list[tuple[float, Any]]]:
    """For each frame and user, when a beam was applied, and which. Unseen frames keep the last."""
    moments: list[list[tuple[float, Any]]] = []
    for earlier, decision in zip([decisions[0], *decisions], decisions, strict=False):
        for step in range(1, round((decision["time_s"] - earlier["time_s"]) / period_s)):
            time_s = earlier["time_s"] + step * period_s
            moments.append([(time_s, user["beam"]) for user in earlier["users"]])
        moments.append([(user["held_s"], user["beam"]) for user in decision["users"]])
    return moments
