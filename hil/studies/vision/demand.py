"""For each test scene, the rate that users are expected to have in each beam as their best."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from hil.beam.predictor.association import carriers
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.files.onnx_models import to_onnx
from hil.studies.vision.scenes import Scenes

# Tuned on seed 1.
_SHARPNESS = 20  # a beam with 96.6% of the best rate gets half of the best one's share
_MOST_EPOCHS = 30
_SWEEPS = 8000  # users that the regression learns from
_NEIGHBOURS = 20  # boxes that tell how much rate a box like them has
_BOX_SCALE = np.array([1, 3, 0.5, 0.5])


def soft_targets(scenes: Scenes) -> np.ndarray:
    """(training scenes, beams). A user counts by its rate, shared among its nearly best beams."""
    best = scenes.earlier_rates.max(axis=1, keepdims=True)
    shares = (scenes.earlier_rates / best) ** _SHARPNESS
    shares *= best / best.mean() / shares.sum(axis=1, keepdims=True)
    targets = np.zeros((scenes.split, shares.shape[1]), np.float32)
    np.add.at(targets, scenes.earlier_scenes, shares)
    return targets


def mixture_epochs(epochs: int) -> int:
    return min(epochs, _MOST_EPOCHS)


def train_mixture(
    scenes: Scenes, out: Path, epochs: int, seed: int, advance: Callable[[], object] = lambda: None
) -> None:
    """Write the set network with bells as ONNX."""
    import torch

    from hil.beam.predictor.set_network.network import train_set_network

    inputs, targets = scenes.inputs[: scenes.split], soft_targets(scenes)
    network = train_set_network(inputs, targets, scenes.codebook_shape, epochs, seed, advance)
    examples, free = {"boxes": torch.tensor(inputs[:2])}, {"boxes": {0: "scenes"}}
    out.write_bytes(to_onnx(network, examples, ["scores"], free_axes=free).SerializeToString())


def regression_demand(scenes: Scenes) -> np.ndarray:
    """By the loop's own predictor. As in a calibration, it is not told which box is which user."""
    present, shape = np.asarray(scenes.inputs.any(axis=2)), scenes.codebook_shape
    boxes = scenes.inputs[..., -4:].astype(float)
    features = np.pad(boxes, ((0, 0), (0, 0), (0, 2)), constant_values=np.nan)
    rates, owners = scenes.earlier_rates[:_SWEEPS], scenes.earlier_scenes[:_SWEEPS]
    beams, best, seen = rates.argmax(axis=1), rates.max(axis=1), owners[-1] + 1
    rows = carriers(peak_places(beams, rates, shape), [features[n, present[n]] for n in owners])
    found = rows >= 0
    # Users that no box explains are hidden, and may be in any scene.
    hidden = np.bincount(beams[~found], best[~found], rates.shape[1]) / seen
    demand = np.tile(hidden, (len(boxes) - scenes.split, 1))
    if found.any():
        samples = Samples(boxes[owners[found], rows[found]], beams[found], rates[found])
        view = fit_model(samples, rates.shape[1], shape[1]).views[0]
        worth = np.zeros((seen, boxes.shape[1]))
        np.maximum.at(worth, (owners[found], rows[found]), best[found])
        scene, row = np.nonzero(present[scenes.split :])
        asked, known = features[scenes.split + scene, row], boxes[:seen][present[:seen]]
        ranks = list(range(1, min(_NEIGHBOURS, len(known)) + 1))
        near = KDTree(known * _BOX_SCALE).query(asked[:, :4] * _BOX_SCALE, ranks)[1]
        expected = worth[present[:seen]][near].mean(axis=1, keepdims=True)
        np.add.at(demand, scene, expected * view.chances(asked))
    return demand / best.mean()
