"""Where each beam should peak, and the cuts that a sum over the surface's elements gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from hil.bench.layout import Mount
from hil.rf.pose import Pose
from hil.rf.propagation import direction, wave
from hil.rf.surface import SurfaceModel

_AIM_STEPS = 721, 61  # along one axis, and along each of two
_AIM_MISS = 0.08  # of a sine, past which the axes never face the receiver with a beam
_BLOCK_VALUES = 2_000_000


@dataclass(frozen=True)
class AntennaRange:
    """The antennas as the surface sees them, while the axes carry any of the three."""

    pose: Pose
    mounts: dict[str, Mount]
    resting: dict[str, float]  # where the axes stand that do not move
    things: tuple[str, str]  # the names of the surface and the receiver
    tx_m: np.ndarray
    rx_m: np.ndarray

    @classmethod
    def of(
        cls, header: Mapping[str, Any], surface: str, receiver: str, resting: dict[str, float]
    ) -> "AntennaRange | None":
        """From a run's header; None unless it places both antennas."""
        antennas_m, tx_m = header.get("antennas", {}).get(receiver), header["geometry"]["tx"]
        if not (antennas_m and tx_m and resting.keys() <= header["mounts"].keys()):
            return None
        poses = {
            name: Pose(np.array(pose["origin_m"]), np.array(pose["rotation"]))
            for name, pose in header["poses"].items()
        }
        mounts = {
            name: Mount(
                m["carries"], np.array(m["direction"]), m["pivot_m"] and np.array(m["pivot_m"])
            )
            for name, m in header["mounts"].items()
        }
        tx_m = next(iter(poses.values())).to_room(tx_m)
        return cls(
            poses[surface], mounts, resting, (surface, receiver), tx_m, np.array(antennas_m[0])
        )

    def antennas_m(self, names: list[str], stops: np.ndarray) -> np.ndarray:
        """(2, S, 3): tx and rx in the surface's frame, with those axes at (S, axes) positions."""
        seen = []
        for stop in stops:
            at = self.resting | dict(zip(names, stop, strict=True))
            surface, rx, tx = (self._motion(thing, at) for thing in (*self.things, "tx"))
            ends_m = [tx.to_room(self.tx_m), rx.to_room(self.rx_m)]
            seen.append(surface.carrying(self.pose).to_surface(ends_m))
        return np.swapaxes(seen, 0, 1)

    def _motion(self, thing: str, at: dict[str, float]) -> Pose:
        moves = (m.motion(at.get(name, 0)) for name, m in self.mounts.items() if thing in m.carries)
        return reduce(Pose.carrying, moves, Pose())

    def aims(
        self, names: list[str], stops: np.ndarray, steered_deg: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(beams, axes) positions of the peaks and the mirror lobes, for (beams, 2) angles.

        A beam is a gradient of phase, which joins any two directions whose sines sum alike. The
        mirror lobe is that of the opposite gradient.
        """
        lines = [np.linspace(s.min(), s.max(), _AIM_STEPS[len(names) - 1]) for s in stops.T]
        grid = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
        flat = grid.reshape(-1, len(names))
        sums = _sines(self.antennas_m(names, flat)).sum(axis=0)
        slopes = np.reshape(
            [
                np.gradient(sums.reshape(*grid.shape[:-1], 2), line, axis=n)
                for n, line in enumerate(lines)
            ],
            (len(names), -1, 2),
        )
        wanted = direction(*steered_deg.T)[:, :2] + _sines(self.pose.to_surface(self.tx_m))

        def position(gradient: np.ndarray) -> np.ndarray:
            misses = np.linalg.norm(sums - gradient, axis=1)
            if not np.isfinite(gradient).all():
                return np.full(len(names), np.nan)
            near = int(misses.argmin())
            step = np.linalg.lstsq(slopes[:, near].T, gradient - sums[near])[0]
            inside = (abs(step) <= [line[1] - line[0] for line in lines]).all()
            return flat[near] + step * (1 if inside and misses[near] < _AIM_MISS else np.nan)

        return np.array(list(map(position, wanted))), np.array(list(map(position, -wanted)))

    def cuts(
        self,
        model: SurfaceModel,
        patterns: np.ndarray,
        names: list[str],
        stops: np.ndarray,
        frequencies_hz: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """(S, beams, F) for the patterns and (S, F) for a plate, up to a factor that they share.

        Elements and the plate's patches scatter as the cosine in power. Antennas light them evenly.
        """
        reflections = model.reflection(patterns, frequencies_hz).T.astype(np.complex64)
        ends_m, values, plate = self.antennas_m(names, stops), [], []
        blocks = len(stops) * model.element_count * len(frequencies_hz) // _BLOCK_VALUES + 1
        for tx_m, rx_m in np.array_split(ends_m, blocks, axis=1):
            near, far = (wave(model.positions_m, at, frequencies_hz, 1.0) for at in (tx_m, rx_m))
            paths = np.moveaxis(near * far, 2, 0).astype(np.complex64)
            values.append(np.moveaxis(paths @ reflections, 0, 2))
            plate.append(-paths.sum(axis=2).T)
        return np.concatenate(values), np.concatenate(plate)


def _sines(points_m: np.ndarray) -> np.ndarray:
    """(..., 2) across and up. Behind the surface they are far from any that a beam can have."""
    sines = points_m[..., :2] / np.linalg.norm(points_m, axis=-1, keepdims=True)
    return np.where(points_m[..., 2:] > 0, sines, 9.0)
