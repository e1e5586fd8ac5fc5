"""Where a surface stands in the room, and how an axis moves what it carries."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Pose:
    """A surface's own frame, in which it faces +z with +y up, as the room sees it."""

    origin_m: np.ndarray = field(default_factory=lambda: np.zeros(3))
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3))  # columns: its x, y and z

    @classmethod
    def facing(cls, origin_m: ArrayLike, normal: ArrayLike) -> "Pose":
        """Upright. On a floor or ceiling, its top row is towards the room's +z."""
        z = np.asarray(normal, float) / np.linalg.norm(np.asarray(normal, float))
        x = np.cross([0.0, 1.0, 0.0] if z[0] or z[2] else [0.0, 0.0, 1.0], z)
        x /= np.linalg.norm(x)
        return cls(np.asarray(origin_m, float), np.stack([x, np.cross(z, x), z], axis=1))

    @classmethod
    def turn(cls, pivot_m: np.ndarray, about: ArrayLike, angle_deg: float) -> "Pose":
        """A right-handed turn, by Rodrigues' formula: about +y, it takes +z towards +x."""
        cross = np.cross(np.eye(3), np.asarray(about, float) / np.linalg.norm(np.asarray(about)))
        angle = np.radians(angle_deg)
        rotation = np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
        return cls(pivot_m - rotation @ pivot_m, rotation)

    def to_room(self, points_m: ArrayLike) -> np.ndarray:
        return np.asarray(points_m, float) @ self.rotation.T + self.origin_m

    def to_surface(self, points_m: ArrayLike) -> np.ndarray:
        return (np.asarray(points_m, float) - self.origin_m) @ self.rotation

    def carrying(self, inner: "Pose") -> "Pose":
        """`inner`, moved by this."""
        return Pose(self.to_room(inner.origin_m), self.rotation @ inner.rotation)
