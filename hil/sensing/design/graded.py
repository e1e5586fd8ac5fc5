"""A quick design: random speckle, as bright in each place as an echo is likely there.

At one frequency the first patterns also fade across the region. Few echoes are then strong, so a
solver can find those, subtract them and go on to the next fainter, where under even light all of
them would hide one another.
"""

import numpy as np

from hil.rf.propagation import phasors, wavenumber
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.sensing.prior import echo_chances

# Tuned on training shapes, on the paper's bench.
FADE_DB = 45.0  # asked for; rounding to the board's states leaves a floor above that
FADED_PATTERNS = 0.64  # for each voxel of one face of the region
BAND_GRID = 12
BLOCK = 16  # patterns that share one draw of points
POINTS = 2048


def graded_patterns(
    model: SurfaceModel,
    layout: Layout,
    frequencies_hz: np.ndarray,
    count: int,
    rng: np.random.Generator,
    light: np.ndarray | None = None,
) -> np.ndarray:
    """Each pattern is a sum of beams with random phases, focused on points drawn from the prior.

    `light` is a grid over the region, to draw them from instead.
    """
    band = len(frequencies_hz) > 1
    region = layout.region.with_grid(BAND_GRID) if band else layout.region
    region = region if light is None else region.with_grid(light.shape)
    chances = echo_chances(layout, region.centres_m) if light is None else light.ravel()
    faded = chances * _fade(layout, region.centres_m, chances)
    faded_count = 0 if band else FADED_PATTERNS * region.count ** (2 / 3)
    states = model.state_reflections(frequencies_hz).astype(np.complex64)
    blocks = []
    for start in range(0, count, BLOCK):
        weights = faded if start < faded_count else chances
        merit = np.zeros((BLOCK, model.element_count, model.state_count), np.float32)
        for index, frequency_hz in enumerate(frequencies_hz):
            drawn = rng.choice(
                region.count, POINTS // len(frequencies_hz), p=weights / weights.sum()
            )
            # The voxel model scatters from the centres alone, and a real object from anywhere.
            shifts = rng.uniform(-0.5, 0.5, (len(drawn), 3)) if band else 0
            points_m = region.centres_m[drawn] + shifts * region.voxel_m
            field = _speckle(layout, points_m, frequency_hz, rng)
            merit += (field[..., None] * states[..., index]).real
        blocks.append(model.best_patterns(merit))
    return np.concatenate(blocks)[:count]


def _fade(layout: Layout, points_m: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Falls by the same factor from one expected echo to the next, as seen from the surface.

    It starts on the receiver's side, where echoes are least shaded, and runs along a diagonal, so
    that it does not meet a whole level face of an object at once.
    """
    middle_m = layout.elements_m.mean(axis=0)
    rays = (points_m - middle_m) / np.linalg.norm(points_m - middle_m, axis=1, keepdims=True)
    x, y, _ = layout.rx_m - layout.region.center_m
    angle = np.arctan2(y, x) - np.copysign(np.pi / 4, x)
    order = np.argsort(-(rays[:, :2] @ [np.cos(angle), np.sin(angle)]), kind="stable")
    passed = np.empty(len(order))
    passed[order] = np.cumsum(chances[order])
    return 10 ** (-FADE_DB / 10 * passed)


def _speckle(
    layout: Layout, points_m: np.ndarray, frequency_hz: float, rng: np.random.Generator
) -> np.ndarray:
    """(BLOCK, M): what each element would receive from the points, had they random echoes."""
    field = np.zeros((BLOCK, len(layout.elements_m)), np.complex64)
    echoes = rng.standard_normal((BLOCK, 2 * len(points_m)), np.float32).view(np.complex64)
    for block in layout.blocks(len(points_m)):
        amplitude, length_m = layout.echo_paths(points_m[block])
        amplitude /= np.linalg.norm(amplitude, axis=1, keepdims=True)
        phase = length_m * np.float32(wavenumber(frequency_hz))
        field += echoes[:, block] @ phasors(phase, amplitude)
    return field * layout.feed(frequency_hz).T
