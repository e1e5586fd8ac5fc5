"""Score a run of the beam loop against the simulated world in which it was made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam import baselines
from hil.beam.calibrate import load_codebook
from hil.bench.bench import Bench
from hil.campaign.store.runfile import open_run
from hil.rf.rate import achievable_rate
from hil.sim.scenes.street.radio import FOCUSED_GAIN

BAND_HZ = 27.95e9, 28.05e9
_BLOCKED_RATE = 0.1  # bit/s/Hz: about 11 dB under the usual best beam
_RATE_POINTS = 16  # subcarriers on which the truth is worked out, for each user
_GOLDEN = 0.618034  # of a frame, from one look at the board to the next: they fall evenly


@dataclass(frozen=True)
class LoopTruth:
    """For every camera frame of a run, those that the loop was too busy to see included."""

    shape: tuple[int, int]
    # (frames, users, beams) without noise, when each user's beam was applied; rates at 0 dB SNR.
    rates: np.ndarray
    powers: np.ndarray
    held: np.ndarray  # (frames, users); -1 for none
    probes: int  # every measurement of the run
    on_air: float | None  # for one user: the share of the best power at any time, probes included
    knocks: int  # shifts of a camera that the loop reported
    outage_s: float | None = None  # for one user: with the radio on, and a rate as if blocked
    shut_s: float | None = None  # the part of that in which no beam would have served

    @property
    def active(self) -> np.ndarray:
        return self.rates.max(axis=2) > 0

    def _of_held(self, values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, self.held[..., None], 2)[..., 0] * (self.held >= 0)

    @property
    def achieved(self) -> np.ndarray:
        return self._of_held(self.rates)

    @property
    def share(self) -> float:
        """Of the exhaustive rate."""
        return float(self.achieved.sum() / self.rates.max(axis=2).sum())

    @property
    def power_share(self) -> float:
        return float(self._of_held(self.powers).sum() / self.powers.max(axis=2).sum())

    @property
    def probes_each(self) -> float:
        """For a user and frame."""
        return self.probes / self.active.size

    @property
    def probes_while_on(self) -> float:
        """All probes, over the frames in which a user's radio is on."""
        return self.probes / int(self.active.sum())

    def summary(self) -> dict[str, Any]:
        best, achieved = self.rates.max(axis=2), self.achieved
        clear = best > _BLOCKED_RATE
        return {
            "rate_percent": round(100 * self.share, 2),
            "power_percent": round(100 * self.power_share, 2),
            "power_percent_on_air": self.on_air and round(100 * self.on_air, 2),
            "probes": round(self.probes_each, 2),
            "probes_over_frames_with_a_radio": round(self.probes_while_on, 2),
            "rate_percent_unblocked": round(
                100 * float(achieved[clear].sum() / best[clear].sum()), 2
            ),
            "blocked_percent": round(100 * float(1 - clear.sum() / self.active.sum()), 1),
            "optimal_beams": len(np.unique(self.rates[clear].argmax(axis=1))),
            "knocks_reported": self.knocks,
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


def has_truth(bench: Bench) -> bool:
    """Whether this is a simulated scene of moving users, heard in the band that is scored."""
    scene = getattr(bench.stand_in, "scene", None)
    if not hasattr(getattr(scene, "settings", None), "users"):
        return False
    return bool(
        BAND_HZ[0] <= next(iter(bench.readings.values())).frequencies_hz.mean() <= BAND_HZ[1]
    )


def truth_of(run_file: Path, campaign: Path, bench: Bench, looks: int = 1) -> LoopTruth:
    """`bench` is the simulated one of the run. The board is looked at `looks` times a frame."""
    simulation: Any = bench.stand_in
    codebook, users = load_codebook(campaign, bench), simulation.scene.settings.users
    world, points_hz = simulation.world, np.linspace(*BAND_HZ, _RATE_POINTS * users)
    middle_hz = points_hz.mean()[None]
    reflections = np.stack(
        [world.flaws.reflection(pattern.ravel(), middle_hz)[:, 0] for pattern in codebook.patterns]
    ).astype(np.complex64)

    def served(user: int, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """(beams,) rates and powers."""
        static, elements = simulation.scene.channel(points_hz, time_s - world.began_s, 0.0)
        gains = (static[user::users] + reflections @ elements[:, user::users]) / FOCUSED_GAIN
        return achievable_rate(gains, 1.0), (abs(gains) ** 2).mean(axis=1)

    period_s = 1 / bench.cameras[0].frame_rate_hz
    with open_run(run_file) as run:
        probes, decisions = len(run), list(run.notes("decision"))
        knocks = sum("the picture has moved" in event["text"] for event in run.events)
    moments, on_air, outage_s, shut_s = _moments(decisions, period_s), None, None, None
    values = np.array([[served(n, at_s) for n, (at_s, _) in enumerate(each)] for each in moments])
    held = np.array([[-1 if beam is None else beam for _, beam in frame] for frame in moments])
    if users == 1:
        steps, step_s = np.arange(len(moments) * looks), period_s / looks
        times_s = decisions[0]["clock_s"] + step_s * (steps + steps * _GOLDEN % 1)
        every, beams = np.array([served(0, at_s) for at_s in times_s]), _shown(decisions, times_s)
        rates, powers = every[steps, :, beams].T * (beams >= 0)
        best = every[:, 1].max(axis=1)
        on_air = float(powers.sum() / best.sum())
        outage_s, shut_s = (
            step_s * int(((best > 0) & (each < _BLOCKED_RATE)).sum())
            for each in (rates, every[:, 0].max(axis=1))
        )
    rates, powers = values[:, :, 0], values[:, :, 1]
    return LoopTruth(codebook.shape, rates, powers, held, probes, on_air, knocks, outage_s, shut_s)


def _shown(decisions: list[dict[str, Any]], times_s: np.ndarray) -> np.ndarray:
    """The beam on the board at those times. A frame's probes share the time up to its hold."""
    changes = [(-np.inf, -1)]
    free_s = -np.inf
    for decision in decisions:
        (user,) = decision["users"]
        beams = [beam for beam, _ in user["probes"]] + [user["beam"]]
        starts_s = np.linspace(max(decision["clock_s"], free_s), user["held_s"], len(beams))
        changes += [change for change in zip(starts_s, beams, strict=True) if change[1] is not None]
        free_s = user["held_s"]
    starts_s, shown = np.array(changes).T
    return shown[starts_s.searchsorted(times_s, "right") - 1].astype(int)


def _moments(decisions: list[dict[str, Any]], period_s: float) -> list[list[tuple[float, Any]]]:
    """For each frame and user, when a beam was applied, and which. Unseen frames keep the last."""
    moments: list[list[tuple[float, Any]]] = []
    for earlier, decision in zip([decisions[0], *decisions], decisions, strict=False):
        for step in range(1, round((decision["clock_s"] - earlier["clock_s"]) / period_s)):
            time_s = earlier["clock_s"] + step * period_s
            moments.append([(time_s, user["beam"]) for user in earlier["users"]])
        moments.append([(user["held_s"], user["beam"]) for user in decision["users"]])
    return moments
