"""What the street looks like: flat faces for each kind of vehicle, the road and the houses."""

from itertools import pairwise

import cv2
import numpy as np

from hil.sim.scenes.street.traffic import LANES_Z_M, WALL_Z_M

PAINT, GLASS, RUBBER, SHADOW, CARGO = range(5)
TEXELS_PER_M = 8
TEXTURE_LENGTH_M = 160  # after which the scenery repeats
WALL_HEIGHT_M = 24

# Corners, material, brightness. A vehicle spans -0.5..0.5 in x and z and 0..1 in y, and faces +x.
Face = tuple[list[tuple[float, float, float]], int, float]


def _block(
    back: float, front: float, low: float, high: float, sides: int, top: int, rake: float = 0.0
) -> list[Face]:
    """The faces that can be seen from above the kerb, each wound the same way."""
    b, f = back + rake, front - rake
    return [
        ([(back, low, -0.5), (front, low, -0.5), (f, high, -0.5), (b, high, -0.5)], sides, 0.8),
        ([(front, low, -0.5), (front, low, 0.5), (f, high, 0.5), (f, high, -0.5)], sides, 0.62),
        ([(back, low, 0.5), (back, low, -0.5), (b, high, -0.5), (b, high, 0.5)], sides, 0.55),
        ([(b, high, -0.5), (f, high, -0.5), (f, high, 0.5), (b, high, 0.5)], top, 1.0),
    ]


def _side(back: float, front: float, low: float, high: float, material: int) -> list[Face]:
    return _block(back, front, low, high, material, material)[:1]


def _vehicle(parts: list[Face], wheel_x: float, wheel_y: float) -> list[Face]:
    shadow: Face = ([(-0.52, 0, -0.6), (0.52, 0, -0.6), (0.52, 0, 0.5), (-0.52, 0, 0.5)], SHADOW, 1)
    wheels = [_side(x - wheel_x, x + wheel_x, 0, wheel_y, RUBBER)[0] for x in (-0.31, 0.31)]
    return [shadow, *parts, *wheels]


_SHAPES = [
    _vehicle(
        _block(-0.5, 0.5, 0.15, 0.6, PAINT, PAINT) + _block(-0.38, 0.25, 0.6, 1, GLASS, PAINT, 0.1),
        0.07,
        0.38,
    ),
    _vehicle(
        _block(-0.5, 0.5, 0.12, 0.55, PAINT, PAINT)
        + _block(-0.5, 0.36, 0.55, 1, PAINT, PAINT, 0.03)
        + _side(0.13, 0.32, 0.6, 0.9, GLASS),
        0.06,
        0.28,
    ),
    _vehicle(
        _block(-0.5, 0.5, 0.1, 1, PAINT, PAINT)
        + [_side(x, x + 0.16, 0.5, 0.85, GLASS)[0] for x in np.linspace(-0.47, 0.31, 5)],
        0.04,
        0.28,
    ),
    _vehicle(
        _block(-0.5, 0.26, 0.2, 1, CARGO, CARGO)
        + _block(0.28, 0.5, 0.1, 0.7, PAINT, PAINT)
        + _side(0.34, 0.48, 0.43, 0.64, GLASS),
        0.055,
        0.24,
    ),
]
# Padded with copies of the shadow, which comes first. (kinds, faces, ...)
FACE_COUNTS = np.array([len(shape) for shape in _SHAPES])
_PADDED = [shape + shape[:1] * (FACE_COUNTS.max() - len(shape)) for shape in _SHAPES]
CORNERS, MATERIALS, BRIGHTNESS = (
    np.array([[face[part] for face in shape] for shape in _PADDED]) for part in range(3)
)


def face_colours(kinds: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """(N, faces, 3) BGR. Half of all vehicles are nearly grey, some as grey as the road."""
    vivid = (paint[:, :1] * 1000 % 1) > 0.5
    colours = np.empty((len(kinds), 5, 3))
    colours[:, PAINT] = 25 + 215 * np.where(vivid, paint, 0.9 * paint[:, 1:2] + 0.1 * paint)
    colours[:, [GLASS, RUBBER, SHADOW]] = (85, 65, 50), (22, 22, 22), (42, 42, 44)
    colours[:, CARGO] = 140 + 100 * paint[:, ::-1]
    chosen = colours[np.arange(len(kinds))[:, None], MATERIALS[kinds]]
    return chosen * BRIGHTNESS[kinds][..., None]


def _mottled(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    for cell, depth in ((24, 0.07), (2, 0.05)):
        grain = 1 + depth * rng.standard_normal((height // cell, width // cell), np.float32)
        image = image * cv2.resize(grain, (width, height))[..., None]
    return image.clip(0, 255).astype(np.uint8)


def _texel(metres: float) -> int:
    return round(metres * TEXELS_PER_M)


def road_texture(rng: np.random.Generator) -> np.ndarray:
    """Rows run along z from the surface to the wall; columns along x."""
    road = np.empty((_texel(WALL_Z_M), _texel(TEXTURE_LENGTH_M), 3), np.float32)
    road[:] = rng.uniform(135, 175) + rng.uniform(-8, 8, 3)
    road[_texel(4) : _texel(6.5)] = rng.uniform([45, 95, 60], [80, 135, 100])
    near, far = _texel(LANES_Z_M[0] - 2), _texel(LANES_Z_M[-1] + 2)
    road[near:far] = rng.uniform(70, 115) + rng.uniform(-4, 4, 3)
    road[[near + 1, far - 2]] = 215
    dashes = np.arange(road.shape[1]) % _texel(8) < _texel(3)
    for line, lanes in enumerate(pairwise(LANES_Z_M)):
        road[_texel(sum(lanes) / 2), dashes | (line == 1)] = (60, 200, 225) if line == 1 else 220
    return _mottled(road, rng)


def wall_texture(rng: np.random.Generator) -> np.ndarray:
    """Rows run upwards from the pavement. Houses with windows and shop fronts, then sky."""
    wall = np.empty((_texel(WALL_HEIGHT_M), _texel(TEXTURE_LENGTH_M), 3), np.float32)
    wall[:] = 235, 205, 170
    left = 0
    while left < wall.shape[1]:
        house = wall[: _texel(rng.uniform(9, 22)), left : left + _texel(rng.uniform(8, 20))]
        house[:] = rng.uniform(90, 200) + rng.uniform(-30, 30, 3)
        rows, columns = np.ogrid[: house.shape[0], : house.shape[1]]
        windows = (rows % _texel(3) > _texel(1.4)) & (columns % rng.integers(16, 28) > 10)
        house[windows] = rng.uniform(40, 100) + np.array([25, 10, 0])
        house[: _texel(2.6), _texel(1) : _texel(rng.uniform(3, 7))] = rng.uniform(30, 220, 3)
        left += house.shape[1]
    return _mottled(wall, rng)
