"""Choose the patterns that will measure an object.

`correlation` descends the mean squared correlation between the voxels' responses, and `predictor`
descends a learned error; both are the sensing paper's (its equation 6 and after). `graded` sends
random patterns' power to where an echo is likely, and `beams` lights one place at a time.
"""

from dataclasses import replace

import numpy as np

from hil.errors import InputError
from hil.files.settings import suggest
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.sensing import limits
from hil.sensing.design.beams import beam_patterns
from hil.sensing.design.correlation import descend, nearest_patterns, sub_regions
from hil.sensing.design.graded import graded_patterns
from hil.sensing.design.predictor import ErrorPredictor
from hil.sensing.prior import echo_chances
from hil.sensing.wideband.lattice import Lattice
from hil.sensing.wideband.sparse_bayes import MAX_PATTERNS, are_few, directions

METHODS = ("auto", "beams", "graded", "correlation", "random")
TONES = 4  # the frequencies that stand for a band
MAX_DESCENT_PATTERNS = 2048  # a step's cost grows with their square
DESCENT_SIDE, BAND_DESCENT_SIDE = 16, 10  # the finest grids that descent works on
QUICK_STEP = 2e9  # products in a step of a descent that ends within seconds
DIRECTIONS_A_BEAM = 10  # with more patterns, the other designs catch up and can be checked better


def design_patterns(
    model: SurfaceModel,
    layout: Layout,
    frequencies_hz: np.ndarray,
    count: int,
    method: str | ErrorPredictor = "auto",
    seed: int | np.random.Generator = 0,
) -> np.ndarray:
    """(count, rows, columns) states for the board. An `ErrorPredictor` is the paper's way."""
    if isinstance(method, str) and method not in METHODS:
        raise InputError(f"Unknown design. {suggest(method, METHODS)}")
    limits.check_geometry(layout)
    rng, tones_hz = np.random.default_rng(seed), _tones(frequencies_hz)
    if method == "auto":
        method = choose_design(model, layout, frequencies_hz, count)
    if method == "random":
        return model.random_patterns(count, rng)
    if method == "graded":
        return graded_patterns(model, layout, tones_hz, count, rng)
    if method == "beams":
        if not _beams_serve(model, layout, frequencies_hz, count):
            raise InputError(
                "Beams need a sweep, a board that switches each element, and at most "
                f"{MAX_PATTERNS} patterns; no more than the directions that the surface "
                "resolves in the region, and fewer for a very large surface or band. "
                "Use the graded design."
            )
        return beam_patterns(model, layout, float(tones_hz.mean()), count, rng)
    if count > MAX_DESCENT_PATTERNS:
        raise InputError(
            f"Gradient descent designs at most {MAX_DESCENT_PATTERNS} patterns, not {count}. "
            "Use the graded design."
        )
    coarse = _coarse(layout, tones_hz)
    parts, lines = sub_regions(coarse.region.grid), model.group_of
    # Elements on one control line have one phase between them.
    order = np.argsort(lines, kind="stable")
    firsts = np.searchsorted(lines[order], np.unique(lines))
    channels = [np.add.reduceat(coarse.channel(f)[:, order], firsts, axis=1) for f in tones_hz]
    phases = rng.uniform(0, 2 * np.pi, (count, len(firsts))).astype(np.float32)
    if isinstance(method, ErrorPredictor):
        phases = descend(phases, channels, parts, method.slope)
    else:
        phases = descend(phases, channels, parts[:1])
    return nearest_patterns(model, np.exp(-1j * phases[:, lines]), float(tones_hz.mean()))


def choose_design(
    model: SurfaceModel, layout: Layout, frequencies_hz: np.ndarray, count: int
) -> str:
    """Beams lead with few patterns. Then correlation does, but it is slow on a large problem."""
    tones_hz = _tones(frequencies_hz)
    if _beams_serve(model, layout, frequencies_hz, count) and (
        count * DIRECTIONS_A_BEAM <= directions(Lattice(layout, tones_hz))
    ):
        return "beams"
    columns = _coarse(layout, tones_hz).region.count * len(tones_hz)
    quick = count * (count + len(layout.elements_m)) * columns <= QUICK_STEP
    return "correlation" if quick and count <= MAX_DESCENT_PATTERNS else "graded"


def _beams_serve(
    model: SurfaceModel, layout: Layout, frequencies_hz: np.ndarray, count: int
) -> bool:
    """Only the solver for few patterns can image with beams."""
    return model.groups is None and are_few(layout, frequencies_hz, count)


def _coarse(layout: Layout, tones_hz: np.ndarray) -> Layout:
    side = DESCENT_SIDE if len(tones_hz) == 1 else BAND_DESCENT_SIDE
    return replace(layout, region=layout.region.with_grid(np.minimum(layout.region.grid, side)))


def _tones(frequencies_hz: np.ndarray) -> np.ndarray:
    """The middles of equal parts of the band."""
    low_hz, width_hz = np.min(frequencies_hz), np.ptp(frequencies_hz)
    return np.unique(low_hz + width_hz * (np.arange(TONES) + 0.5) / TONES)


def echo_gain_db(
    model: SurfaceModel, layout: Layout, frequencies_hz: np.ndarray, patterns: np.ndarray
) -> float:
    """The expected echo's power beside that under random patterns, leaving out what all share."""
    coarse = replace(layout, region=layout.region.with_grid(10))
    chances = echo_chances(coarse, coarse.region.centres_m)
    sets = (
        patterns[:: -(-len(patterns) // 256)],
        model.random_patterns(256, np.random.default_rng(0)),
    )
    power = np.zeros(2)
    for tone_hz in _tones(frequencies_hz):
        for index, some in enumerate(sets):
            reflection = model.reflection(some, tone_hz)[..., 0].astype(np.complex64)
            power[index] += (reflection @ coarse.channel(tone_hz).T).var(axis=0) @ chances
    return float(10 * np.log10((power[0] + 1e-30) / (power[1] + 1e-30)))
