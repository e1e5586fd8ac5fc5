"""The protocol's first phase: find the region of interest from a beam scan and its echo delays."""

import numpy as np

from hil.rf import codebooks
from hil.rf.propagation import LIGHT_M_S
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.rf.voxels import Region, lattice, triple
from hil.sensing.measurement import Measurement
from hil.sensing.wideband.lattice import Lattice, neighbourhood_sum
from hil.sensing.wideband.projector import Mixer, Projector

STANDS_OUT = 100  # times the median power
FAINT, STRONG = 0.07, 0.2  # of the strongest echo's power


def scan_beams(model: SurfaceModel, layout: Layout, frequency_hz: float) -> np.ndarray:
    """Patterns that focus, a beam's width apart, on a plane across the searched region."""
    region, middle_m = layout.region, layout.elements_m.mean(axis=0)
    aperture_m = np.ptp(layout.elements_m, axis=0)[:2] + model.pitch_m
    corners_m = lattice(*np.stack([region.low_m, region.high_m], axis=1)) - middle_m
    sines = corners_m[:, :2] / np.hypot(corners_m[:, :2], corners_m[:, 2:])
    counts = np.ceil(np.ptp(sines, axis=0) * aperture_m * frequency_hz / LIGHT_M_S).astype(int) + 1
    x, y = (np.linspace(sines[:, a].min(), sines[:, a].max(), max(counts[a], 4)) for a in (0, 1))
    rays = lattice(x, y, 0.0)
    rays[:, 2] = np.sqrt(np.maximum(1 - np.sum(rays**2, axis=1), 0))
    range_m = np.linalg.norm(region.center_m - middle_m)
    targets_m = middle_m + range_m * rays[rays[:, 2] > 0.2]
    return codebooks.focusing(model, frequency_hz, layout.tx_m, targets_m)


def locate(scan: Measurement) -> Region | None:
    """A box around the echoes, within the searched region; None if nothing stands out.

    Each beam's trace is matched to the delay and direction of each point. Only the object's front
    echoes, so the box is made as deep as it is wide, away from the surface.
    """
    from scipy.ndimage import label

    searched, points = scan.layout.region, Lattice(scan.layout, scan.frequencies_hz)
    projector, mixer = Projector(scan.layout, scan.frequencies_hz, points.points_m), Mixer(scan)
    image, _ = projector.image_once(points.points_m, mixer.field(mixer.response))
    power = points.smooth(abs(image) ** 2)
    if power.max() <= STANDS_OUT * np.median(power):
        return None
    # Faint echoes count only beside a strong one. Alone, they are the ghosts of hidden clutter.
    faint = points.volume(power > FAINT * power.max())
    clusters = label(neighbourhood_sum(faint, 1), np.ones((3, 3, 3)))[0][points.inside]
    kept = np.isin(clusters, clusters[power > STRONG * power.max()]) & (faint[points.inside] > 0)
    echoes_m = points.points_m[kept]
    margin_m = 0.8 * np.median(points.steps_m, axis=0)
    low_m, high_m = echoes_m.min(axis=0) - margin_m, echoes_m.max(axis=0) + margin_m
    side_m = (high_m - low_m).max()
    low_m[:2] = (low_m[:2] + high_m[:2] - side_m) / 2
    low_m, high_m = np.maximum(low_m, searched.low_m), np.minimum(low_m + side_m, searched.high_m)
    return Region(triple((low_m + high_m) / 2), triple(high_m - low_m), searched.grid)
