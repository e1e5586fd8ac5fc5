"""What the ranking stage hands to the probing stage, and what it is told in return."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from hil.net.messages import Message

Key = tuple[int, int]  # camera, track
# Tuned with the constants of `hil.beam.tracking`.
_SPEED_VARIANCE, _SPEED_SHARE = 4.0, 0.3  # error of a track's speed: (beams/s)^2, and its share
_MOST_SLIP = 9.0  # squared deviations that a wrong speed can count for
_STALE_S, _STALE_COST = 0.1, 4.0  # a track unseen for so much longer than others costs so many


@dataclass(frozen=True)
class Ranking:
    """Every track of every camera, as it should be at `time_s`."""

    number: int
    time_s: float
    keys: np.ndarray  # (T, 2)
    classes: np.ndarray  # (T,)
    seen_s: np.ndarray  # (T,) when the picture with its latest box was captured
    features: np.ndarray  # (T, 6)
    # The rest is NaN, or -1, for a camera that the model does not know.
    places: np.ndarray  # (T, 2)
    velocities: np.ndarray  # (T, 2) beams per second
    spreads: np.ndarray  # (T, 2) expected error of the place
    relearned: np.ndarray  # (T, 2) how far learning has moved its place since the track began
    widths: np.ndarray  # (T,) columns that its box covers
    beams: np.ndarray  # (T, RANKED), best first
    watching: bool = False  # a camera that the model knows has had tracks lately

    def row_of(self, key: Key | None) -> int | None:
        if key is None:
            return None
        rows = np.flatnonzero((self.keys == key).all(axis=1))
        return int(rows[0]) if len(rows) else None

    def key(self, row: int) -> Key:
        return int(self.keys[row, 0]), int(self.keys[row, 1])

    def disagreement(
        self, place: np.ndarray, variance: np.ndarray, velocity: np.ndarray, speed_variance: float
    ) -> np.ndarray:
        """(T,) squared deviations between each track and a radio. Infinite for an unmapped one."""
        apart = ((self.places - place) ** 2 / (self.spreads**2 + variance)).sum(axis=1)
        allowed = speed_variance + _SPEED_VARIANCE + (_SPEED_SHARE * velocity[0]) ** 2
        # A box that is cut off by an edge or by another object moves at the wrong speed.
        slip = np.minimum((self.velocities[:, 0] - velocity[0]) ** 2 / allowed, _MOST_SLIP)
        ages_s = self.time_s - self.seen_s
        stale = _STALE_COST * (ages_s - ages_s.min(initial=np.inf) > _STALE_S)
        return np.where(np.isnan(apart), np.inf, apart + slip + stale)

    def to_message(self, body: dict[str, Any]) -> Message:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[2:-1]}
        about = {"number": self.number, "time_s": self.time_s, "watching": self.watching}
        return Message("beam.ranked", body | about, arrays)

    @classmethod
    def from_message(cls, message: Message) -> "Ranking":
        body = message.body
        return cls(body["number"], body["time_s"], **message.arrays, watching=body["watching"])

    def described(self) -> list[dict[str, Any]]:
        columns = self.keys, self.features[:, :4].round(4), self.classes, self.beams
        return [
            {
                "camera": key[0],
                "id": key[1],
                "box": box,
                "class": kind,
                "beams": [beam for beam in beams if beam >= 0],
            }
            for key, box, kind, beams in zip(*(column.tolist() for column in columns), strict=True)
        ]


class Sighting(NamedTuple):
    """Where probes found a radio, at the time of one ranking."""

    user: int
    ranking: int
    place: np.ndarray
    variance: np.ndarray
    velocity: np.ndarray
