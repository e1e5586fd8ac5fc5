"""Follow one camera's boxes from frame to frame."""

import numpy as np
from scipy.optimize import linear_sum_assignment

COAST_S = 0.7  # how long a track outlives its last box
MAX_TRACKS = 128
_MEMORY_S = 0.15  # of the velocity
_SIZE_MEMORY_S = 0.3
_UNKNOWN_SPEED = 0.6  # images per second that a new object may cross
_LEAST_SLIP, _SLIP_SHARE = 0.05, 0.4  # error of a known speed: images per second, and its share
_RESIZE_COST, _CLASS_COST, _GATE = 0.7, 0.2, 1.5  # in squared reaches; no match past the gate
_TRACK = np.dtype(
    [
        ("id", "i8"),
        ("class", "i8"),
        ("box", "f8", 4),  # as last seen
        ("seen_s", "f8"),
        ("usual_size", "f8", 2),
        ("moved", "f8", 2),  # and
        ("elapsed_s", "f8"),  # both fading with time: their ratio is the velocity
    ]
)


class Tracker:
    def __init__(self) -> None:
        self.tracks = np.zeros(0, _TRACK)
        self.updated_s = -np.inf
        self._count, self._gap_s = 0, np.inf

    def features(self, time_s: float) -> np.ndarray:
        """(N, 6) boxes as they should be at that moment, and velocities: NaN on a first sight."""
        tracks = self.tracks
        elapsed_s = np.where(tracks["elapsed_s"] > 0, tracks["elapsed_s"], np.nan)
        features = np.column_stack([tracks["box"], tracks["moved"] / elapsed_s[:, None]])
        features[:, :2] += np.nan_to_num(features[:, 4:]) * (time_s - tracks["seen_s"])[:, None]
        return features

    def update(self, boxes: np.ndarray, captured_s: float) -> None:
        """Take the (N, 6) detections of a picture."""
        if captured_s <= self.updated_s:
            return
        # A slow detector's tracks must last from one of its answers to the next but one.
        gap_s = captured_s - self.updated_s
        self.forget(captured_s - min(gap_s, 2 * self._gap_s) - COAST_S)
        self._gap_s = gap_s
        rows, found = self._match(boxes, captured_s)
        tracks = self.tracks
        step_s = captured_s - tracks["seen_s"][rows]
        fade = np.exp(-step_s / _MEMORY_S)
        shift = boxes[found, :2] - tracks["box"][rows, :2]
        tracks["moved"][rows] = tracks["moved"][rows] * fade[:, None] + shift
        tracks["elapsed_s"][rows] = tracks["elapsed_s"][rows] * fade + step_s
        tracks["box"][rows], tracks["class"][rows] = boxes[found, :4], boxes[found, 5]
        tracks["seen_s"][rows] = captured_s
        growth = boxes[found, 2:4] - tracks["usual_size"][rows]
        tracks["usual_size"][rows] += growth * -np.expm1(-step_s / _SIZE_MEMORY_S)[:, None]
        unmatched = np.delete(boxes, found, axis=0)
        born = np.zeros(len(unmatched), _TRACK)
        born["id"] = self._count + np.arange(len(born))
        born["box"], born["class"], born["seen_s"] = unmatched[:, :4], unmatched[:, 5], captured_s
        born["usual_size"] = unmatched[:, 2:4]
        self._count += len(born)
        # A box seen once and then missed was most likely a false one.
        kept = (tracks["seen_s"] == captured_s) | (tracks["elapsed_s"] > 0)
        self.tracks = np.concatenate([tracks[kept], born])[:MAX_TRACKS]
        self.updated_s = captured_s

    def forget(self, before_s: float) -> None:
        self.tracks = self.tracks[self.tracks["seen_s"] >= before_s]

    def _match(self, boxes: np.ndarray, captured_s: float) -> tuple[np.ndarray, np.ndarray]:
        expected = self.features(captured_s)
        speed = np.hypot(expected[:, 4], expected[:, 5])
        strayed = np.where(np.isnan(speed), _UNKNOWN_SPEED, _LEAST_SLIP + _SLIP_SHARE * speed)
        strayed *= captured_s - self.tracks["seen_s"]
        reach = (0.5 * expected[:, 2:4] + 0.01 + strayed[:, None] * (1, 0.5))[:, None]
        apart = (((boxes[:, :2] - expected[:, None, :2]) / reach) ** 2).sum(axis=2)
        resized = np.log((boxes[:, 2:4] + 0.01) / (expected[:, None, 2:4] + 0.01)) ** 2
        other_class = boxes[:, 5] != self.tracks["class"][:, None]
        cost = apart + _RESIZE_COST * resized.sum(axis=2) + _CLASS_COST * other_class
        rows, found = linear_sum_assignment(np.minimum(cost, _GATE))
        close = cost[rows, found] < _GATE
        return rows[close], found[close]
