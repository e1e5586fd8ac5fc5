"""What a bench can resolve, and the requests that no solver could serve."""

import numpy as np
import psutil

from hil.errors import InputError
from hil.rf.propagation import LIGHT_M_S
from hil.rf.scattering import Layout
from hil.rf.voxels import lattice
from hil.sensing.check import MIN_PATTERNS
from hil.sensing.wideband.lattice import resolution_m, rough_count
from hil.sensing.wideband.sparse_bayes import are_few
from hil.sensing.wideband.tones import tone_count

MAX_GRID_SIDE = 128
MAX_VOXEL_MODEL = 32**3
# An antenna beyond both was typed in another unit: times the region's reach, and metres.
FURTHEST, ANY_LAB_M = 6, 15.0
SWITCHING_PATTERNS = 256  # enough to tell which elements share a control line
STORED_PATHS = 30_000_000  # beyond this many, the wideband solver works them out again each round


def resolution(layout: Layout, frequencies_hz: np.ndarray) -> dict[str, float]:
    """At the centre of the region."""
    x, y, z = resolution_m(layout, frequencies_hz, np.array([layout.region.center_m]))[0]
    return {
        "resolution_across_m": round(float(x), 3),
        "resolution_up_m": round(float(y), 3),
        "resolution_depth_m": round(float(z), 3),
    }


def natural_grid(layout: Layout, frequencies_hz: np.ndarray, wideband: bool) -> np.ndarray:
    """Nearly cubic voxels: as fine as the resolution; at one frequency, the paper's ten."""
    size_m = np.array(layout.region.size_m)
    along = np.clip(size_m.max() / min(resolution(layout, frequencies_hz).values()), 10, 32)
    return np.maximum(np.round(size_m / size_m.max() * (along if wideband else 10)), 1)


def path_span_m(layout: Layout) -> float:
    """How much the path from the surface's centre to the receiver varies over the region."""
    region = layout.region
    points_m = lattice(*np.linspace(region.low_m, region.high_m, 9).T)
    ends_m = layout.elements_m.mean(axis=0), layout.rx_m
    return float(np.ptp(sum(np.linalg.norm(points_m - end, axis=1) for end in ends_m)))


def aliasing(layout: Layout, frequencies_hz: np.ndarray) -> str | None:
    """Why echoes from two depths of the region would look alike, if they would."""
    distinct_hz = np.unique(frequencies_hz)
    if len(distinct_hz) < 2:
        return None
    step_hz, span_m = float(np.median(np.diff(distinct_hz))), path_span_m(layout)
    if span_m <= LIGHT_M_S / step_hz:
        return None
    points = int(np.ceil(np.ptp(distinct_hz) * span_m / LIGHT_M_S)) + 1
    return (
        f"A frequency step of {step_hz / 1e6:.4g} MHz aliases this region: echoes repeat every "
        f"{LIGHT_M_S / step_hz:.2f} m of path, and its paths span {span_m:.2f} m. "
        f"Sweep at least {points} points over this band, or choose a smaller region."
    )


def lacks_depth(layout: Layout, frequencies_hz: np.ndarray) -> str | None:
    depth_m = resolution(layout, frequencies_hz)["resolution_depth_m"]
    if depth_m < layout.region.size_m[2]:
        return None
    return (
        f"The bench resolves only {depth_m:.2g} m in depth, so the shape's distance and thickness "
        "are not measured. Sweep a wider band, with the receiver beside the surface."
    )


def check_switching(layout: Layout, patterns: np.ndarray) -> None:
    """Refuses voxels along an axis on which the (K, M) states or reflections never differ.

    An image would still fit the data, with echoes mirrored and misplaced along that axis.
    """
    changes = patterns[:SWITCHING_PATTERNS] - patterns[:SWITCHING_PATTERNS].mean(axis=0)
    changes = changes / (np.linalg.norm(changes, axis=0) + 1e-30)
    probes = np.flatnonzero(changes.any(axis=0))
    probes = probes[:: max(1, len(probes) // 9)]
    together = abs(changes[:, probes].conj().T @ changes) > 0.95
    for axis, (lines, extent) in enumerate((("rows", "width"), ("columns", "height"))):
        along_m = layout.elements_m[:, axis]
        whole = [np.ptp(along_m[line]) >= 0.9 * np.ptp(along_m) for line in together]
        if layout.region.grid[axis] > 1 and 2 * sum(whole) > len(whole):
            raise InputError(
                f"The surface switches whole {lines}, so an echo's place in {extent} is not "
                f"measured. Choose a grid with 1 voxel along {'xy'[axis]}, and no completion."
            )


def memory_bytes(layout: Layout, frequencies_hz: np.ndarray, patterns: int, wideband: bool) -> int:
    """An estimate of a reconstruction's peak, beside the measurement itself."""
    elements, voxels = len(layout.elements_m), layout.region.count
    if not wideband:
        # About one voxel in 25 shades each, and the table is joined from parts.
        return voxels * (elements * 24 + patterns * 64 + voxels // 25 * (elements // 4 + 32))
    points = rough_count(layout, frequencies_hz)
    paths = points * elements
    if are_few(layout, frequencies_hz, patterns):
        values = patterns * tone_count(layout, frequencies_hz)
        return 16 * values * (points + values) + 200 * (voxels + 4 * points)
    return 12 * (paths // 2 + (paths < STORED_PATHS) * paths) + 200 * (voxels + 4 * points)


def check_memory(needed_bytes: int, advice: str) -> None:
    free = psutil.virtual_memory().available
    if needed_bytes > free:
        raise InputError(
            f"This needs about {needed_bytes / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB "
            f"are free. {advice}"
        )


def check_geometry(layout: Layout) -> None:
    near_m, surface_m = layout.region.low_m[2], layout.elements_m[:, 2]
    if near_m <= surface_m.max():
        raise InputError(
            f"The region begins at z = {near_m:g} m, which is not in front of the surface. "
            "The surface faces +z, and lengths are metres."
        )
    if layout.region.index_of(layout.rx_m) >= 0:
        raise InputError("The receiver is inside the region. Choose a region that leaves it out.")
    if layout.tx_m[2] <= surface_m.min():
        raise InputError("The transmitter must be in front of the surface, which faces +z.")
    middle_m = layout.elements_m.mean(axis=0)
    reach_m = np.linalg.norm(
        abs(layout.region.center_m - middle_m) + np.divide(layout.region.size_m, 2)
    )
    for name, antenna_m in (("tx", layout.tx_m), ("rx", layout.rx_m)):
        if (apart_m := np.linalg.norm(antenna_m - middle_m)) > max(FURTHEST * reach_m, ANY_LAB_M):
            raise InputError(
                f"{name} is {apart_m:.0f} m from the surface, but the region is within "
                f"{reach_m:.1f} m of it. Positions are in metres."
            )


def check_request(
    layout: Layout, frequencies_hz: np.ndarray, patterns: int, wideband: bool, held_bytes: int = 0
) -> None:
    region = layout.region
    if patterns < MIN_PATTERNS:
        raise InputError(f"A reconstruction needs {MIN_PATTERNS} patterns or more, not {patterns}.")
    check_geometry(layout)
    check_memory(
        held_bytes + memory_bytes(layout, frequencies_hz, patterns, wideband),
        "Choose a smaller region or a coarser grid. Lengths are metres, and frequencies hertz.",
    )
    if max(region.grid) > MAX_GRID_SIDE:
        raise InputError(f"A grid has at most {MAX_GRID_SIDE} voxels a side, not {region.grid}.")
    if not wideband and region.count > MAX_VOXEL_MODEL:
        raise InputError(
            f"At one frequency a grid has at most {MAX_VOXEL_MODEL:,} voxels, not {region.count:,}."
        )
