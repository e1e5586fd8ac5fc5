"""A pinhole camera on the surface: the street's pixels, and the true boxes in them."""

from functools import cached_property

import cv2
import numpy as np

from hil.sim.scenes.street import shapes
from hil.sim.scenes.street.traffic import HEADINGS, ROAD_Y_M, WALL_Z_M, Vehicles

WIDTH, HEIGHT = 640, 360
VIEWS_DEG = ((0.0, 110.0), (40.0, 75.0), (-40.0, 75.0))  # azimuth and field of view
PITCH_DEG = -14.0
_FRACTION_BITS = 4


def focal_px(camera: int) -> float:
    return WIDTH / 2 / np.tan(np.radians(VIEWS_DEG[camera][1]) / 2)


class StreetCamera:
    def __init__(
        self, camera: int, errors_deg: np.ndarray, scenery: tuple[np.ndarray, ...], light: float
    ) -> None:
        """`errors_deg` are the mounting's errors in pitch, azimuth and roll."""
        self.scenery, self.light = scenery, light
        azimuth_deg = VIEWS_DEG[camera][0]
        pitch, azimuth, roll = np.diag(np.radians(np.add(errors_deg, [-PITCH_DEG, azimuth_deg, 0])))
        to_world = cv2.Rodrigues(azimuth)[0] @ cv2.Rodrigues(pitch)[0] @ cv2.Rodrigues(roll)[0]
        # Looking along +z with +y up, +x lies to the left.
        focal = focal_px(camera)
        lens = np.array([[-focal, 0, (WIDTH - 1) / 2], [0, -focal, (HEIGHT - 1) / 2], [0, 0, 1]])
        self.projection = lens @ to_world.T

    def render(self, vehicles: Vehicles) -> np.ndarray:
        image = self._background.copy()
        shown, corners = self._project(vehicles)
        kinds = vehicles.kinds[shown]
        colours = (self.light * shapes.face_colours(kinds, vehicles.paint[shown])).clip(0, 255)
        x, y = corners[..., 0], corners[..., 1]
        area = (x * np.roll(y, -1, axis=2) - y * np.roll(x, -1, axis=2)).sum(axis=2)
        facing = area * HEADINGS[vehicles.lanes[shown], None] > 0
        facing &= np.arange(facing.shape[1]) < shapes.FACE_COUNTS[kinds, None]
        points = (corners[facing] * 2**_FRACTION_BITS).astype(np.int32)
        for face, colour in zip(points, colours[facing].tolist(), strict=True):
            cv2.fillConvexPoly(image, face, colour, cv2.LINE_AA, _FRACTION_BITS)
        return image

    def boxes(self, vehicles: Vehicles) -> tuple[np.ndarray, np.ndarray]:
        """Rows of cx, cy, w, h, the share that no other vehicle hides, and kind; and their ids."""
        shown, corners = self._project(vehicles)
        owner = np.zeros((HEIGHT, WIDTH), np.uint8)
        rows = np.zeros((len(shown), 6), np.float32)
        frame = np.array([[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]], np.float32)
        windows = []
        for index, kind in enumerate(vehicles.kinds[shown]):
            body = corners[index, 1 : shapes.FACE_COUNTS[kind]].reshape(-1, 2) + 0.5
            area, outline = cv2.intersectConvexConvex(cv2.convexHull(body.astype("f4")), frame)
            if area < 4:
                continue
            low, high = outline.min(axis=(0, 1)), outline.max(axis=(0, 1))
            cv2.fillConvexPoly(owner, outline.astype(np.int32), index + 1)
            left, top, right, bottom = np.r_[low, high].clip(0).astype(int)
            window = owner[top : bottom + 1, left : right + 1]
            windows.append((index, window, max(1, int(np.count_nonzero(window == index + 1)))))
            rows[index] = *((low + high) / 2 / frame[2]), *((high - low) / frame[2]), 0, kind
        for index, window, unhidden in windows:
            rows[index, 4] = np.count_nonzero(window == index + 1) / unhidden
        inside = [index for index, _, _ in windows]
        return rows[inside], vehicles.ids[shown][inside]

    def _project(self, vehicles: Vehicles) -> tuple[np.ndarray, np.ndarray]:
        """The vehicles in view, farthest first, and their (N, faces, 4, 2) corners in pixels."""
        order = np.lexsort((-abs(vehicles.feet_m[:, 0]), -vehicles.lanes))
        x, _, z = vehicles.feet_m[order].T
        left, right = self._slopes
        margin_m = vehicles.sizes_m[order, 0] / 2
        shown = order[(x + margin_m > left * z) & (x - margin_m < right * z)]
        scale = vehicles.sizes_m[shown].copy()
        scale[:, 0] *= HEADINGS[vehicles.lanes[shown]]
        corners_m = shapes.CORNERS[vehicles.kinds[shown]] * scale[:, None, None]
        corners_m += vehicles.feet_m[shown, None, None]
        # A long vehicle may reach behind a side camera, so cut it off outside the view.
        corners_m[..., 0] = corners_m[..., 0].clip(
            left * corners_m[..., 2], right * corners_m[..., 2]
        )
        seen = corners_m @ self.projection.T
        return shown, seen[..., :2] / seen[..., 2:]

    @cached_property
    def _slopes(self) -> np.ndarray:
        """Bounds of x / z, with a margin, for whatever is in view."""
        edges = np.array([[x, y, 1] for x in (0, WIDTH) for y in (0, HEIGHT)])
        x, _, z = np.linalg.solve(self.projection, edges.T)
        azimuths = np.arctan2(x, z)
        return np.tan(np.clip([azimuths.min() - 0.1, azimuths.max() + 0.1], -1.5, 1.5))

    @cached_property
    def _background(self) -> np.ndarray:
        rows, columns = np.ogrid[:HEIGHT, :WIDTH]
        x, y, z = (
            (a * columns + c).astype("f4") + (b * rows).astype("f4")
            for a, b, c in np.linalg.inv(self.projection)
        )
        to_road, to_wall = ROAD_Y_M / np.minimum(y, -1e-4), WALL_Z_M / np.maximum(z, 1e-4)
        on_road, reach = to_road < to_wall, np.minimum(to_road, to_wall)
        road, wall = self.scenery
        across = np.where(
            on_road,
            (reach * z * shapes.TEXELS_PER_M).clip(0, len(road) - 1),
            len(road) + ((reach * y - ROAD_Y_M) * shapes.TEXELS_PER_M).clip(0, len(wall) - 1),
        )
        along = (reach * x * shapes.TEXELS_PER_M + road.shape[1] / 2) % (road.shape[1] - 1)
        image = cv2.remap(np.vstack([road, wall]), along, across, cv2.INTER_LINEAR)
        return cv2.convertScaleAbs(cv2.GaussianBlur(image, (3, 3), 0.6), alpha=self.light)
