"""A beam run's summary."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.predictor.response import BeamResponse

_LATENCY_EDGES_S = np.geomspace(1e-4, 100, 1400)  # 1% apart
_SAME_LOBE = 0.5  # of the best amplitude, at which one user's beam would serve another
_ALIKE_FRAMES, _ALIKE_SHARE = 10, 0.8  # in which two users were heard, and shared a lobe


class Tally:
    """Totals over decisions, in constant memory."""

    def __init__(self, users: int, response: BeamResponse) -> None:
        self.frames, self.elapsed_s = 0, 0.0
        self._users, self._probes = users, 0
        self._states: Counter[str] = Counter()
        self._latencies = np.zeros(len(_LATENCY_EDGES_S), int)
        at_beams = response.amplitudes[response.entries(beam_places(response.shape))]
        self._serves = at_beams >= _SAME_LOBE * at_beams.max(axis=1, keepdims=True)
        self._heard, self._together = np.zeros((2, users, users), int)  # frames, for each pair

    def add(self, decision: dict[str, Any]) -> None:
        self.frames, self.elapsed_s = self.frames + 1, decision["time_s"]
        self._probes += decision["probes"]
        self._states.update(user["state"] for user in decision["users"])
        if decision["latency_s"] is not None:
            self._latencies[np.searchsorted(_LATENCY_EDGES_S[:-1], decision["latency_s"])] += 1
        users = enumerate(decision["users"])
        held = [(n, user["beam"]) for n, user in users if user["state"] in ("camera", "coast")]
        for (one, beam), (other, other_beam) in combinations(held, 2):
            self._heard[one, other] += 1
            self._together[one, other] += self._serves[beam, other_beam]

    def warning(self) -> str | None:
        """A receiver that hears one radio on all its points shows it as each of the users."""
        alike = (self._heard >= _ALIKE_FRAMES) & (self._together >= _ALIKE_SHARE * self._heard)
        if not alike.any():
            return None
        one, other = np.argwhere(alike)[0]
        return (
            f"Users {one} and {other} have kept to the same beam: they are one radio, or stand "
            "together. Lower users, or give each radio its own frequency points or receiver."
        )

    def summary(self) -> dict[str, Any]:
        user_frames, counts = max(self.frames * self._users, 1), self._latencies.cumsum()
        latencies_s = _LATENCY_EDGES_S[np.searchsorted(counts, counts[-1] * np.array([0.5, 0.99]))]
        median_ms, p99_ms = (1000 * latencies_s).round(1).tolist() if counts[-1] else (None, None)
        return {
            "frames": self.frames,
            "probes_per_user_and_frame": round(self._probes / user_frames, 2),
            "states": {state: round(n / user_frames, 3) for state, n in self._states.most_common()},
            "median_latency_ms": median_ms,
            "p99_latency_ms": p99_ms,
        } | ({"warning": warning} if (warning := self.warning()) else {})
