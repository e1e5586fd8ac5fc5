"""A second simulator, written from the paper's equations in plain NumPy. It shares no code."""

import numpy as np

C = 299_792_458.0
BAND = np.linspace(2.7e9, 3.3e9, 12)


def bench(side=16, pitch=0.05, center=(0, 0, 1.3), size=(1.5, 1.5, 1.5), grid=(6, 6, 6)):
    x, y = np.meshgrid(*[(np.arange(side) - (side - 1) / 2) * pitch] * 2)
    return {
        "elements": np.column_stack([x.ravel(), -y.ravel(), np.zeros(x.size)]),
        "tx": np.array([-1.2, 0.1, 1.3]),
        "rx": np.array([1.1, -0.1, 0.0]),
        "roi_center": np.array(center, float),
        "roi_size": np.array(size, float),
        "grid": np.array(grid),
    }


def centres(b):
    cells = np.indices(b["grid"]).reshape(3, -1).T
    return b["roi_center"] + ((cells + 0.5) / b["grid"] - 0.5) * b["roi_size"]


def open_paths(viewpoints, targets, blockers, threshold):
    """(targets, viewpoints), by the paper's three conditions."""
    clear = np.ones((len(targets), len(viewpoints)), bool)
    path = targets[:, None] - viewpoints
    length2 = np.sum(path**2, axis=2)
    for blocker in blockers:
        other = blocker - viewpoints
        distance = np.linalg.norm(np.cross(other, path), axis=2) / np.sqrt(length2)
        along = np.sum(other * path, axis=2)
        itself = (targets == blocker).all(axis=1, keepdims=True)
        clear &= ~((distance < threshold) & (along > 0) & (along < length2)) | itself
    return clear


def channel(b, points, frequency):
    """(points, M): equation 3 without its constant."""
    to_tx, out = b["tx"] - b["elements"], points[:, None] - b["elements"]
    d1, d2 = np.linalg.norm(to_tx, axis=1), np.linalg.norm(out, axis=2)
    d3 = np.linalg.norm(points - b["rx"], axis=1, keepdims=True)
    pattern = np.sqrt((to_tx[:, 2] / d1) ** 3 * (out[..., 2] / d2) ** 3)
    return pattern / (d1 * d2 * d3) * np.exp(-2j * np.pi * frequency / C * (d1 + d2 + d3))


def _measured(b, field, frequencies, patterns, rng, snr_db):
    """`patterns` is a number of random ones, or their reflections."""
    random = isinstance(patterns, int)
    reflection = 1j ** rng.integers(4, size=(patterns, len(field))) if random else patterns
    clean = reflection @ field
    noise = (
        rng.normal(size=(*clean.shape, 2)) @ [1, 1j] * clean.std() * 10 ** (-snr_db / 20) / 2**0.5
    )
    response = (clean + noise) * (3e-7 - 5e-7j)
    return b | {
        "frequencies": np.array(frequencies),
        "reflection": reflection,
        "response": response,
    }


def steps(grid):
    """A solid with two steps, on any grid."""
    x, y, z = (np.indices(grid) + 0.5) / np.reshape(grid, (3, 1, 1, 1))
    return (abs(x - 0.5) < 0.35) & (y > 0.15) & (z > 0.2) & (z < 0.8) & (y < 0.3 + 0.7 * z)


def on_grid(b, occupied, count=80, snr_db=60, taper=1.0, seed=0):
    """A measurement file's arrays at 3 GHz, and the visible voxels."""
    points = centres(b)[occupied.ravel()]
    threshold = (b["roi_size"] / b["grid"]).min() / 2
    clear = open_paths(b["elements"], points, points, threshold)
    clear &= open_paths(b["rx"][None], points, points, threshold)
    visible = np.zeros_like(occupied)
    visible[occupied] = clear.any(axis=1)
    field = (channel(b, points, 3e9) * clear).sum(axis=0) * taper
    return _measured(b, field[:, None], [3e9], count, np.random.default_rng(seed), snr_db), visible


def rough_ball(b, center, radius, patterns=200, snr_db=30, seed=0, frequencies=BAND):
    """The same over 2.7 to 3.3 GHz, and the visible points. A ball shades only its own back."""
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(400, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    points = np.array(center) + radius * normals
    clear = np.einsum("pma,pa->pm", b["elements"] - points[:, None], normals) > 0
    clear &= np.sum((b["rx"] - points) * normals, axis=1, keepdims=True) > 0
    seen = clear.any(axis=1)
    phases = np.exp(2j * np.pi * rng.random(seen.sum()))
    field = [phases @ (channel(b, points[seen], f) * clear[seen]) for f in frequencies]
    return _measured(b, np.transpose(field), frequencies, patterns, rng, snr_db), points[seen]
