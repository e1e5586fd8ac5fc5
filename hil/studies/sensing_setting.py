"""The sensing paper's bench, and measurements of it taken straight from the physics."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hil.files.shapes import Shape
from hil.rf.propagation import LIGHT_M_S
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.rf.voxels import Region
from hil.sensing.measurement import Measurement
from hil.sim.scenes.room.objects import Body, echoes, surface_scatterers

PAPER_HZ = 3e9
WIDEBAND_HZ = np.linspace(2.7e9, 3.3e9, 16)
MIN_VOXELS = 10
# Equation 3's constant, with isotropic antennas and the gain 8 of a cos^3 element.
PAPER_GAIN = LIGHT_M_S / PAPER_HZ * np.sqrt(8 * 0.05**2) / (4 * np.pi) ** 1.5
PAPER_NOISE = 10 ** ((-104 - 35) / 20) / PAPER_GAIN  # -104 dBm, with 35 dBm sent


def paper_surface(side: int = 32) -> SurfaceModel:
    return SurfaceModel.ideal(side, side, 0.05, 2, PAPER_HZ)


def paper_layout(side: int = 32, grid: int = 10) -> Layout:
    region = Region((0.0, 0.0, 2.5), (3.0, 3.0, 3.0), (grid, grid, grid))
    tx_m, rx_m = np.array([-2.12, 0.0, 2.12]), np.array([2.0, 0.0, 0.0])
    return Layout(paper_surface(side).positions_m, tx_m, rx_m, region)


def paper_objects(
    shapes: Iterable[Shape], region: Region, seed: int
) -> Iterator[tuple[Body, np.ndarray]]:
    """Each shape at a random heading, filling the region, with its occupied voxels."""
    rng = np.random.default_rng(seed)
    for shape in shapes:
        body = Body.filling(shape, region, rng.uniform(0, 360))
        occupied = body.occupancy(region)
        if occupied.sum() >= MIN_VOXELS:
            yield body, occupied


def _received(reflection: np.ndarray, field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(K, F) for an (M, F) field, with the paper's noise and a gain that nobody is told."""
    clean = (
        reflection @ field if reflection.ndim == 2 else np.einsum("kmf,mf->kf", reflection, field)
    )
    noise = rng.standard_normal((len(clean), 2 * clean.shape[1])).view(complex)
    gain = PAPER_GAIN * np.exp(rng.normal() + 2j * np.pi * rng.random())
    return (clean + PAPER_NOISE / np.sqrt(2) * noise) * gain


def measure_voxels(
    layout: Layout,
    occupied: np.ndarray,
    reflection: np.ndarray,
    rng: np.random.Generator,
    frequency_hz: float = PAPER_HZ,
) -> Measurement:
    """The paper's own model: a unit scatterer at the centre of each occupied voxel."""
    return measure_field(
        layout, layout.field(occupied, frequency_hz), reflection, rng, frequency_hz
    )


def measure_field(
    layout: Layout,
    field: np.ndarray,
    reflection: np.ndarray,
    rng: np.random.Generator,
    frequency_hz: float = PAPER_HZ,
) -> Measurement:
    response = _received(reflection, field[:, None], rng)
    return Measurement(layout, np.array([frequency_hz]), reflection, response)


def measure_body(
    layout: Layout,
    body: Body,
    reflection: np.ndarray,
    rng: np.random.Generator,
    frequencies_hz: np.ndarray = WIDEBAND_HZ,
    position_error_m: float = 0.0,
    dead_share: float = 0.0,
) -> tuple[Measurement, np.ndarray]:
    """A rough object off the grid. Also returns the visible points of its surface.

    Each antenna is truly off by `position_error_m` rms along each axis, and `dead_share` of the
    elements ignore the pattern. The measurement knows of neither.
    """
    tx_error_m, rx_error_m = position_error_m * rng.standard_normal((2, 3))
    true = replace(layout, tx_m=layout.tx_m + tx_error_m, rx_m=layout.rx_m + rx_error_m)
    scatterers = surface_scatterers(body, true, LIGHT_M_S / frequencies_hz.mean(), rng)
    count = len(layout.elements_m)
    actual = reflection.astype(np.complex64)
    actual[:, rng.permutation(count)[: round(dead_share * count)]] = 1
    response = _received(actual, echoes(scatterers, true, frequencies_hz), rng)
    return Measurement(layout, frequencies_hz, reflection, response), scatterers.points_m
