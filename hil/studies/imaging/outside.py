"""Other people's echoes as measurements: any pattern's response is a weighted sum over elements."""

from pathlib import Path

import numpy as np

from hil.rf.propagation import wave
from hil.studies.imaging.examples import received

Arrays = dict[str, np.ndarray]


def computed_case(path: Path, patterns: int = 200) -> tuple[Arrays, np.ndarray, np.ndarray]:
    """The measurement at -30 dB of noise, the occupied voxels, and the visible surface."""
    with np.load(path) as case:
        random, arrays = np.random.default_rng(0), dict(case)
    reflection = 1j ** random.integers(4, size=(patterns, len(arrays["elements"])))
    field = arrays["echo"] * wave(arrays["elements"], arrays["tx"], arrays["frequencies"])
    arrays |= {"reflection": reflection, "response": received(field, reflection, 30, random)}
    return arrays | _region((0, 0, 2.5), 3, 20), arrays["occupied"], arrays["surface"]


def fresnel_case(path: Path, patterns: int = 100, side_m: float = 0.15, cells: int = 40) -> Arrays:
    """The Institut Fresnel's cylinders, with one source as the receiver in each turntable view.

    The receivers that face the same side as that source stand for the elements. The data's plane
    becomes x and z, and the region's centre is the origin.
    """
    with np.load(path) as case:
        sources, receivers, scattered = case["sources"], case["receivers"], case["scattered"]
        frequencies_hz = case["frequencies"]
    random, step = np.random.default_rng(0), len(receivers) // len(sources)
    bearings = np.angle((receivers @ [1, 1j]) / (sources[0] @ [1, 1j]), deg=True)
    arc = np.flatnonzero((bearings > 59) & (bearings < 151))
    middle = receivers[arc].mean(axis=0) @ [1, 1j]
    back = -1j * abs(middle) / middle  # puts the arc's middle on -z

    def placed(points: np.ndarray) -> np.ndarray:
        turned = points @ [1, 1j] * back
        return np.stack([turned.real, np.zeros_like(turned.real), turned.imag], axis=-1)

    elements_m, tx_m = placed(receivers[arc]), np.array([0.0, 0, 5])
    reflection = 1j ** random.integers(4, size=(patterns, len(arc)))
    feed = wave(elements_m, tx_m, frequencies_hz)
    views = [scattered[n, (arc + step * n) % len(receivers)] for n in range(len(sources))]
    # Carrying the antennas round the object is turning the object the other way. From x to z, a
    # positive angle about +y runs backwards, so the two signs cancel.
    angles_deg = np.angle((sources @ [1, 1j]) / (sources[0] @ [1, 1j]), deg=True)
    return {
        "frequencies": frequencies_hz,
        "elements": elements_m,
        "tx": tx_m,
        "rx": placed(sources[0]),
        "reflection": np.tile(reflection, (len(views), 1)),
        "response": np.concatenate([reflection @ (view * feed) for view in views]),
        "angle_deg": angles_deg.repeat(patterns),
    } | _region((0, 0, 0), (side_m, side_m / cells, side_m), (cells, 1, cells))


def planar_case(path: Path, patterns: int = 500) -> Arrays:
    """A monostatic scan of a flat target, as a one-way scan at twice the frequency."""
    with np.load(path) as case:
        elements_m, echo = case["positions"].reshape(-1, case["positions"].shape[-1]), case["echo"]
        frequencies_hz, depth_m = 2 * case["frequencies"], float(case["depth"])
    elements_m = np.column_stack([elements_m[:, :2], np.zeros(len(elements_m))])
    middle_m, side_m = elements_m.mean(axis=0), np.ptp(elements_m[:, 0])
    tx_m = rx_m = middle_m + np.array([0, 0, 10])
    reflection = 1j ** np.random.default_rng(0).integers(4, size=(patterns, len(elements_m)))
    field = echo.reshape(len(elements_m), -1) * wave(elements_m, tx_m, frequencies_hz)
    field = field * np.exp(-2j * np.pi * frequencies_hz * (10 - depth_m) / 299_792_458)
    return {
        "frequencies": frequencies_hz,
        "elements": elements_m,
        "tx": tx_m,
        "rx": rx_m,
        "reflection": reflection,
        "response": reflection @ field,
    } | _region((*middle_m[:2], depth_m), (side_m, side_m, side_m / 50), (75, 75, 1))


def _region(center_m: object, size_m: object, grid: object) -> Arrays:
    return {"roi_center": np.array(center_m), "roi_size": np.array(size_m), "grid": np.array(grid)}
