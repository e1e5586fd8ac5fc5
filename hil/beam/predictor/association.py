"""Which of a camera's boxes carried the radio, when no model exists yet.

In each sweep the radio is at one known place, and on at most one of several boxes. Only the right
choice of boxes lies on one smooth mapping, which random pairs propose and EM refines.
"""

from itertools import product

import numpy as np

from hil.beam.predictor.camera_regression import ray_terms

MIN_CARRIERS = 6
_VIEWS = (0.7, 1.5, 2.9)  # image width over focal length
_TURNS = np.radians([-50, -25, 0, 25, 50])  # of the camera from the surface's normal
_PROPOSALS = 1500  # for each view and turn
_PROPOSAL_SWEEPS = 120
_REFINED = 2  # proposals for each view and turn
_UNSEEN = 0.3  # prior share of sweeps in which no box is the radio's
_MIN_SPREAD = 0.3  # beams
_CONVINCING = 18.0  # log of the likelihood against chance, with so many proposals tried
_PRIOR = np.array([30, 1, 1, 0.5, 0.3, 0.3])


def carriers(places: np.ndarray, boxes: list[np.ndarray]) -> np.ndarray:
    """For (S, 2) places and each one's (N, 6) features: the carrier's row there, or -1."""
    chosen, counts = np.full(len(places), -1), np.array([len(some) for some in boxes], int)
    sweeps = np.flatnonzero(counts)
    if len(sweeps) < MIN_CARRIERS:
        return chosen
    problem = _Problem(places[sweeps], np.nan_to_num(np.concatenate(boxes)), counts[sweeps])
    rng = np.random.default_rng(0)
    starts = [(view, problem.lone()) for view in _VIEWS]
    for view, turn in product(_VIEWS, _TURNS):
        starts += [(view, shares) for shares in problem.proposals(view, turn, rng)]
    evidence, shares = max((problem.refined(*start) for start in starts), key=lambda fit: fit[0])
    sure = np.flatnonzero(shares > 0.6)
    if evidence >= _CONVINCING and len(sure) >= MIN_CARRIERS:
        chosen[sweeps[problem.owner[sure]]] = sure - problem.first[problem.owner[sure]]
    return chosen


class _Problem:
    def __init__(self, places: np.ndarray, features: np.ndarray, counts: np.ndarray) -> None:
        self.owner = np.repeat(np.arange(len(counts)), counts)
        self.first = np.cumsum(counts) - counts
        self.places, self.features, self.counts = places[self.owner], features, counts[self.owner]
        self.range = np.maximum(places.std(axis=0), _MIN_SPREAD)
        # How likely each place is with no help from the camera.
        apart = (places[:, None] - places[:: len(places) // 500 + 1]) / (width := self._width(0.3))
        self.chance = (np.exp(-(apart**2).sum(axis=2) / 2).mean(axis=1) / width.prod())[self.owner]

    def _width(self, share: float) -> np.ndarray:
        return np.maximum(share * self.range, _MIN_SPREAD)

    def lone(self) -> np.ndarray:
        return self.counts**-2.0

    def proposals(self, view: float, turn: float, rng: np.random.Generator) -> list[np.ndarray]:
        """The best of many straight lines from the sine of the azimuth to the column."""
        sine = ray_terms(self.features, view)[:, [1, 3]] @ (np.cos(turn), np.sin(turn))
        sine, column = sine.astype(np.float32), self.places[:, 0].astype(np.float32)
        few = np.searchsorted(self.owner, _PROPOSAL_SWEEPS)
        one, other = rng.integers(few, size=(2, _PROPOSALS))
        step = sine[other] - sine[one]
        slope = (column[other] - column[one]) / np.where(abs(step) > 0.02, step, np.inf)
        start = column[one] - slope * sine[one]
        width = np.float32(3 * self._width(0.04)[0])

        def closeness(lines: np.ndarray | slice, boxes: slice) -> np.ndarray:
            misses = (slope[lines, None] * sine[boxes] + start[lines, None] - column[boxes]) / width
            return np.maximum(1 - misses * misses, 0)

        odds = closeness(slice(None), slice(few)) / self.counts[:few].astype(np.float32)
        odds = np.add.reduceat(odds, self.first[:_PROPOSAL_SWEEPS], axis=1)
        scores = np.log1p(odds * (6 * self.range[0] / width)).sum(axis=1)
        return list(closeness(np.argsort(-scores)[:_REFINED], slice(None)).astype(float))

    def refined(self, view: float, shares: np.ndarray) -> tuple[float, np.ndarray]:
        """Evidence for a mapping grown from a guess, and each box's chance of being a carrier."""
        terms = ray_terms(self.features, view)[:, : len(_PRIOR)]
        terms *= _PRIOR * self.range.max() / max(terms[:, 1:3].std(axis=0).max(), 0.02)
        spread = self._width(0.05)
        for _ in range(12):
            weighted = terms.T * shares
            gram = weighted @ terms + spread[0] ** 2 * np.eye(len(_PRIOR))
            misses = self.places - terms @ np.linalg.solve(gram, weighted @ self.places)
            spread = np.sqrt(shares @ misses**2 / max(shares.sum() - 4, 0.5) + _MIN_SPREAD**2)
            # Heavy tails, since a box that is half hidden is off by more than most.
            density = (1 + ((misses / spread) ** 2).sum(axis=1) / 6) ** -4 / spread.prod()
            odds = (1 - _UNSEEN) * density / self.counts / self.chance
            total = _UNSEEN + np.add.reduceat(odds, self.first)
            shares = odds / total[self.owner]
        # A side camera may see the radio in few sweeps, and should not be marked down for the rest.
        seen = (total - _UNSEEN) / (1 - _UNSEEN)
        evidence = max(np.log(1 - share + share * seen).sum() for share in (0.15, 0.3, 0.6, 0.9))
        return float(evidence), shares
