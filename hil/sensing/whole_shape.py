"""From what echoed to the whole object, by a completion model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hil.completion import images
from hil.completion.axis import LEAST_VIEWS, fit_axis
from hil.completion.complete import complete
from hil.completion.echoes import credit_echoes
from hil.completion.evidence import Evidence
from hil.completion.model import CompletionModel, load_model
from hil.errors import InputError
from hil.rf.decibels import power_db
from hil.rf.propagation import LIGHT_M_S
from hil.rf.scattering import Layout
from hil.rf.voxels import Region, Triple, triple, turn_about_y
from hil.sensing.limits import path_span_m
from hil.sensing.measurement import Measurement
from hil.sensing.result import Sensed
from hil.sensing.turntable import fuse
from hil.sensing.wideband.lattice import resolution_m
from hil.sensing.wideband.reweighting import EchoImage
from hil.sensing.wideband.synthetic_aperture import is_one_aperture
from hil.sensing.wideband.thresholding import local_max

# Tuned on held-out training shapes.
GHOST_BELOW = 0.3  # the probability beside an echo, under which nothing is there to have made it
DEEPEST = 0.08  # of the region: the most of the object that lies between an echo and the surface
RAY_SAMPLES = 24
LEAST_CELLS = 1.5  # of the resolution along each axis and in delay, to hold a solid


@dataclass(frozen=True, eq=False)
class WholeShape:
    visible: np.ndarray
    complete: np.ndarray
    probability: np.ndarray
    expected_iou: float | None = None
    note: str = ""


def whole_shape(measurement: Measurement, sensed: Sensed, model: str | Path) -> WholeShape:
    layout, visible = measurement.layout, sensed.visible
    bare = WholeShape(visible, visible, visible.astype(np.float32))
    if model == "none" or not sensed.check.trusted:
        return bare
    network = load_model(model, wideband=sensed.image is not None)
    if network.kind == "image":
        return _from_images(measurement, sensed, network)
    if list(measurement.views()) != [0]:
        raise InputError(
            f'The model {model} takes one view at angle 0. Use "none", or the wideband method '
            'with "one-pass" or a model that this release trained.'
        )
    if not visible.any():
        return bare
    shape = complete(evidence_of(layout, sensed), model)
    expected = images.plain_iou(shape.probability, shape.complete)
    return WholeShape(shape.visible, shape.complete, shape.probability, expected)


def about_found_axis(measurement: Measurement, sensed: Sensed, model: str | Path) -> Sensed:
    """The views fused again, if they show that the turntable's axis is not where it was said."""
    if model == "none" or len(sensed.views) < LEAST_VIEWS or is_one_aperture(measurement):
        return sensed
    network, layout = load_model(model, wideband=True), measurement.layout
    if network.kind != "image" or not _resolves(layout, measurement.frequencies_hz):
        return sensed
    voxel_m = max(layout.region.size_m) / images.SIDE
    fit = fit_axis(_all_views(measurement, sensed), network)
    if fit is None or not fit.displaced:
        return sensed
    # The network leans towards the cube's centre, so the first fit falls short.
    moved = replace(sensed, axis_offset_m=triple(voxel_m * fit.offset))
    rest = fit_axis(_all_views(measurement, moved), network)
    assert rest is not None
    offset_m = triple(voxel_m * (fit.offset + rest.offset))
    echoed = {angle_deg: each for angle_deg, (_, each) in sensed.views.items()}
    fused = fuse(echoed, offset_m)
    return replace(fused, check=sensed.check, views=sensed.views, axis_offset_m=offset_m)


def _all_views(measurement: Measurement, sensed: Sensed) -> images.ImageEvidence:
    seen = [(angle_deg, image) for angle_deg, (image, _) in sensed.views.items()]
    return image_evidence(next(iter(measurement.views().values())), seen, sensed.axis_offset_m)


def evidence_of(layout: Layout, sensed: Sensed) -> Evidence:
    return Evidence.of(layout, sensed.visible, sensed.blocking, sensed.image, sensed.echoing)


def image_evidence(
    view: Measurement,
    seen: Sequence[tuple[float, EchoImage]],
    axis_offset_m: Triple = (0, 0, 0),
) -> images.ImageEvidence:
    """`seen` holds each view's angle and image. The bench and the patterns are those of `view`."""
    layout, frequencies_hz = view.layout, view.frequencies_hz
    region, side_m = layout.region, max(layout.region.size_m)
    cubes = [_levels_db(image, cube_around(region, axis_offset_m), region) for _, image in seen]
    mirrored = bool(layout.rx_m[0] < region.center_m[0])
    sign, numbers = -1 if mirrored else 1, []
    for position_m in (layout.elements_m.mean(axis=0), layout.rx_m):
        away_m = (position_m - region.center_m) * [sign, 1, 1]
        distance_m = max(float(np.linalg.norm(away_m)), side_m / 2)
        numbers += [*(away_m / distance_m), side_m / distance_m]
    detail = resolution_m(layout, frequencies_hz, np.array([region.center_m]))[0] / side_m
    wavelengths = side_m * frequencies_hz.mean() / LIGHT_M_S
    # Each is held within what training met.
    numbers += [*np.log(np.clip(detail * images.SIDE, 0.5, 20))]
    numbers += [*np.log(np.clip([len(view.response), wavelengths], (30, 5), (400, 60)) / (200, 30))]
    views = [(sign * np.radians(angle), np.log(min(image.noise, 1.5))) for angle, image in seen]
    return images.ImageEvidence(
        np.array(cubes)[:, :, ::sign], np.array(views), np.array(numbers), mirrored
    )


def cube_around(region: Region, offset_m: Triple = (0, 0, 0)) -> Region:
    center_m = triple(np.add(region.center_m, offset_m))
    return Region(center_m, triple(max(region.size_m)), (images.SIDE,) * 3)


def _levels_db(image: EchoImage, cube: Region, region: Region) -> np.ndarray:
    power, plain = (image.lattice.resample(v, cube) for v in (image.power, image.backprojected))
    level_db = image.lattice.resample(power_db(image.power + 1e-12), cube)
    levels_db = np.maximum([power_db(power), level_db, power_db(plain)], images.FLOOR_DB + 0.5)
    inside = (region.index_of(cube.centres_m) >= 0).reshape(cube.grid)
    return np.where(inside, levels_db, images.FLOOR_DB).astype(np.float32)


def _from_images(measurement: Measurement, sensed: Sensed, network: CompletionModel) -> WholeShape:
    from scipy.ndimage import shift

    layout, region = measurement.layout, measurement.layout.region
    if not sensed.views or not _resolves(layout, measurement.frequencies_hz):
        cause = "The bench does not resolve a solid here" if sensed.views else "No image was kept"
        visible, note = sensed.visible, f"{cause}, so nothing is inferred."
        return WholeShape(visible, visible, visible.astype(np.float32), note=note)
    chances = images.cube_chances(_all_views(measurement, sensed), network)
    offset = np.divide(sensed.axis_offset_m, max(region.size_m) / images.SIDE)
    chances = shift(chances, offset, order=1, mode="grid-constant")  # the cube stood on the axis
    probability = images.on_grid(chances, region)
    filled = images.likeliest(probability)
    echoing = sensed.visible if sensed.echoing is None else sensed.echoing
    reach = np.maximum(np.round(max(region.size_m) / images.SIDE / region.voxel_m), 1).astype(int)
    real = local_max(probability, reach) > min(GHOST_BELOW, 0.8 * probability.max())
    real &= _least_cover(probability, layout, list(sensed.views)) < DEEPEST
    echoing = echoing & np.kron(real, np.ones(np.array(echoing.shape) // region.grid, bool))
    visible = credit_echoes(echoing, sensed.visible & filled & real, probability)
    whole = filled | visible
    expected = images.expected_iou(probability, whole, network)
    return WholeShape(visible, whole, probability.astype(np.float32), expected)


def _least_cover(probability: np.ndarray, layout: Layout, angles_deg: list[float]) -> np.ndarray:
    """How much of the object hides each voxel from the surface, at best, in sides of the region.

    An echo that came by way of a wall is imaged behind its source, in the object's own shadow.
    """
    region, covers = layout.region, []
    side_m, likely = (
        max(region.size_m),
        np.flatnonzero(local_max(probability, np.ones(3, int)) > 0.05),
    )
    starts_m, along_m = (
        region.centres_m[likely],
        (np.arange(RAY_SAMPLES) + 1) * side_m / RAY_SAMPLES,
    )
    for angle_deg in angles_deg[:: -(-len(angles_deg) // 8)]:
        away_m = (layout.elements_m.mean(axis=0) - region.center_m) @ turn_about_y(angle_deg)
        rays = region.center_m + away_m - starts_m
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        crossed = region.index_of(starts_m + along_m[:, None, None] * rays)
        covers.append(np.append(probability, 0)[crossed].mean(axis=0))
    cover = np.zeros(region.count)
    cover[likely] = np.min(covers, axis=0)
    return cover.reshape(region.grid)


def _resolves(layout: Layout, frequencies_hz: np.ndarray) -> bool:
    region = layout.region
    detail_m = resolution_m(layout, frequencies_hz, np.array([region.center_m]))[0]
    delays = np.ptp(frequencies_hz) * path_span_m(layout) / LIGHT_M_S
    return min(region.grid) > 1 and min(delays, *(region.size_m / detail_m)) >= LEAST_CELLS
