"""The rate that a scene's users have in each beam as their best: as taught, and as predicted."""

import numpy as np
from scipy.spatial import KDTree

from hil.beam.predictor.association import carriers
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.beam.predictor.view import MIN_SAMPLES
from hil.studies.vision.scenes import SURE_SCORE, Scenes

# Tuned on seed 1.
_SHARPNESS = 20  # a beam with 96.6% of the best rate gets half of the best one's share
_SWEEPS = 12_000  # users that the regression learns from
_REFITS = 3
_LEAST_MATCH = 0.01  # of a user and a box, below which the user counts as hidden
_NEIGHBOURS = 30  # boxes that tell how much rate a box like them has
_BOX_SCALE = np.array([1, 3, 0.5, 0.5, 0.3])  # of cx, cy, w, h and the score, in that likeness


def soft_targets(scenes: Scenes) -> np.ndarray:
    """(training scenes, beams). A user counts by its rate, shared among its nearly best beams."""
    best = scenes.earlier_rates.max(axis=1, keepdims=True)
    shares = (scenes.earlier_rates / best) ** _SHARPNESS
    shares *= best / best.mean() / shares.sum(axis=1, keepdims=True)
    targets = np.zeros((scenes.split, shares.shape[1]), np.float32)
    np.add.at(targets, scenes.earlier_scenes, shares)
    return targets


def regression_demand(scenes: Scenes) -> np.ndarray:
    """(test scenes, beams) by the loop's own predictor, which is not told whose box is whose.

    Users are first paired with boxes as in a calibration. That finds few whose vehicle is cut off
    by the picture's edge, so each is then given to the box whose predicted beams serve it best.
    """
    scores, shape = scenes.inputs[..., :-4].max(axis=2), scenes.codebook_shape
    boxes = scenes.inputs[..., -4:].astype(float)
    features = np.pad(boxes, ((0, 0), (0, 0), (0, 2)), constant_values=np.nan)
    rates, owners = scenes.earlier_rates[:_SWEEPS], scenes.earlier_scenes[:_SWEEPS]
    beams, best, seen = rates.argmax(axis=1), rates.max(axis=1), owners[-1] + 1
    sure = [features[n, scores[n] >= SURE_SCORE] for n in owners]
    rows, known = carriers(peak_places(beams, rates, shape), sure), np.nonzero(scores[:seen])
    demand = np.zeros((len(boxes) - scenes.split, rates.shape[1]))
    for refit in range(_REFITS + 1):
        if (found := rows >= 0).sum() < MIN_SAMPLES:
            return demand + np.bincount(beams, best, rates.shape[1]) / seen / best.mean()
        samples = Samples(boxes[owners[found], rows[found]], beams[found], rates[found])
        view = fit_model(samples, rates.shape[1], shape[1]).views[0]
        if refit < _REFITS:
            chances = np.zeros((*scores[:seen].shape, rates.shape[1]), np.float32)
            chances[known] = view.chances(features[known]) * scores[known][:, None]
            served = (rates / best[:, None]) ** 2
            match = np.array([chances[n] @ each for n, each in zip(owners, served, strict=True)])
            rows = np.where(match.max(axis=1) > _LEAST_MATCH, match.argmax(axis=1), -1)
    # Users that no box explains are hidden, and may be in any scene.
    demand += np.bincount(beams[~found], best[~found], rates.shape[1]) / seen
    worth = np.zeros(scores.shape)
    np.add.at(worth, (owners[found], rows[found]), best[found])
    scene, row = np.nonzero(scores[scenes.split :])
    asked, likeness = (scenes.split + scene, row), np.dstack([boxes, scores]) * _BOX_SCALE
    ranks = list(range(1, min(_NEIGHBOURS, len(known[0])) + 1))
    expected = worth[known][KDTree(likeness[known]).query(likeness[asked], ranks)[1]].mean(axis=1)
    np.add.at(demand, scene, expected[:, None] * view.chances(features[asked]))
    return demand / best.mean()
