"""Score the beam loop on the simulated street, against the truth and the no-camera baselines."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.beam import baselines
from hil.beam.calibrate import load_codebook
from hil.bench.bench import Bench, load_bench
from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.files.output import new_file
from hil.sim.clock import VirtualClock

BENCH: dict[str, Any] = {
    "surface": {"profile": "pin-32x8"},
    "receiver": {
        "profile": "keysight-pna",
        "start": "27.95 GHz",
        "stop": "28.05 GHz",
        "if_bandwidth": "1 MHz",
    },
    "geometry": {"tx": [20, 4, 35]},
}
JOB: dict[str, Any] = {"detector": "street", "codebook": {"elevation": [-22, -7], "elevations": 4}}
LATER_S = 3600.0
_BLOCKED_RATE = 0.1  # bit/s/Hz: about 11 dB under the street's usual best beam
_RATE_POINTS = 16  # subcarriers on which the true rate is worked out, for each user


@dataclass(frozen=True)
class StreetTruth:
    """For every camera frame of a run, those that the loop was too busy to see included."""

    shape: tuple[int, int]
    rates: np.ndarray  # (frames, users, beams) without noise, when each user's beam was applied
    held: np.ndarray  # (frames, users); -1 for none
    probes: int  # every measurement of the run

    @property
    def active(self) -> np.ndarray:
        return self.rates.max(axis=2) > 0

    @property
    def achieved(self) -> np.ndarray:
        return np.take_along_axis(self.rates, self.held[..., None], 2)[..., 0] * (self.held >= 0)

    @property
    def share(self) -> float:
        """Of the exhaustive rate."""
        return float(self.achieved.sum() / self.rates.max(axis=2).sum())

    @property
    def probes_each(self) -> float:
        """For a user and frame."""
        return self.probes / self.active.size

    def summary(self) -> dict[str, Any]:
        best, achieved = self.rates.max(axis=2), self.achieved
        clear = best > _BLOCKED_RATE
        return {
            "rate_percent": round(100 * self.share, 2),
            "probes": round(self.probes_each, 2),
            "probes_over_frames_with_a_radio": round(self.probes / int(self.active.sum()), 2),
            "rate_percent_unblocked": round(
                100 * float(achieved[clear].sum() / best[clear].sum()), 2
            ),
            "blocked_percent": round(100 * float(1 - clear.sum() / self.active.sum()), 1),
            "optimal_beams": len(np.unique(self.rates[clear].argmax(axis=1))),
            "no_camera": {
                name: [f"{100 * share:.1f}% with {probes:.1f} probes" for probes, share in points]
                for name, points in self.baselines((3, 12)).items()
            },
        }

    def baselines(self, counts: tuple[int, ...]) -> dict[str, list[tuple[float, float]]]:
        """(probes, share) of each method. They are spared noise, probing time and silent radios."""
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


class StreetTrial:
    """Writes a street's bench and campaign files in a folder, and runs them."""

    def __init__(
        self,
        folder: Path,
        seed: int,
        cameras: int = 1,
        users: int = 1,
        points: int = 512,  # of the receiver, or 256 for each user if that is more
        overwrite: bool = False,
        job: Mapping[str, Any] = {},
    ) -> None:
        self.folder, self._overwrite = folder, overwrite
        self._job = JOB | {"users": users} | dict(job)
        self._bench: dict[str, Any] = BENCH | {
            "receiver": BENCH["receiver"] | {"points": max(points, 256 * users)},
            "camera": [{}] * cameras,
            "simulation": {"seed": seed, "scene": {"kind": "street", "users": users}},
        }
        self.bench_file = self._write("beam-bench", self._bench)

    def _write(self, name: str, tables: dict[str, Any]) -> Path:
        with new_file(self.folder / f"{name}.toml", self._overwrite) as scratch:
            scratch.write_text(tomli_w.dumps(tables), encoding="utf-8")
        return self.folder / f"{name}.toml"

    def calibrate(self, sweeps: int, **keys: Any) -> dict[str, Any]:
        table = self._job | {"sweeps": sweeps} | keys
        campaign = self._write("beam-calibration", {"beam_calibrate": table})
        out = self.folder / "beam-calibration.h5"
        return run_campaign(campaign, self.bench_file, out, overwrite=self._overwrite)

    def run(
        self, frames: int, name: str = "beam", changes: Mapping[str, Any] = {}, **keys: Any
    ) -> StreetTruth:
        """On virtual time, an hour later. `changes` to the bench hold for this run alone."""
        table = self._job | {"model": "beam-calibration.h5", "frames": frames} | keys
        campaign = self._write(name, {"beam": {k: v for k, v in table.items() if v is not None}})
        bench_file = self.bench_file
        if changes:
            bench_file = self._write(f"{name}-bench", _merged(self._bench, changes))
        with load_bench(bench_file) as bench:
            if isinstance(bench.clock, VirtualClock):
                bench.clock.sleep(LATER_S)
            run_campaign(campaign, bench, self.folder / f"{name}.h5", overwrite=self._overwrite)
            return truth_of(self.folder / f"{name}.h5", campaign, bench)


def _merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    inner = {
        k: _merged(v, changes[k]) for k, v in table.items() if k in changes and type(v) is dict
    }
    return {**table, **changes, **inner}


def truth_of(run_file: Path, campaign: Path, bench: Bench) -> StreetTruth:
    """`bench` is the simulated one on which the run was made."""
    simulation: Any = bench.stand_in
    codebook, users = load_codebook(campaign, bench), simulation.scene.settings.users
    world, band_hz = simulation.world, bench.receiver.frequencies_hz
    middle_hz, points_hz = (
        band_hz.mean()[None],
        np.linspace(band_hz[0], band_hz[-1], _RATE_POINTS * users),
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
    return StreetTruth(codebook.shape, np.array(rates), np.array(held), probes)


def _moments(decisions: list[dict[str, Any]], period_s: float) -> list[list[tuple[float, Any]]]:
    """For each frame and user, when a beam was applied, and which. Unseen frames keep the last."""
    moments: list[list[tuple[float, Any]]] = []
    for earlier, decision in zip([decisions[0], *decisions], decisions, strict=False):
        for step in range(1, round((decision["clock_s"] - earlier["clock_s"]) / period_s)):
            time_s = earlier["clock_s"] + step * period_s
            moments.append([(time_s, user["beam"]) for user in earlier["users"]])
        moments.append([(user["held_s"], user["beam"]) for user in decision["users"]])
    return moments
