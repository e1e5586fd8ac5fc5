"""The rate that a scene's users have in each beam as their best: as taught, and as predicted."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from hil.beam.predictor.association import carriers
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.samples import Samples
from hil.beam.predictor.view import MIN_SAMPLES
from hil.studies.vision.scenes import SURE_SCORE, Scenes

# Tuned on seed 1, and on the training scenes of seed 0.
_SHARPNESS = 20  # a beam with 96.6% of the best rate gets half of the best one's share
_SWEEPS = 20_000  # users that the regression learns from
_REFITS = 6
_LEAST_MATCH = 0.005  # of a user and a box, below which the user counts as hidden
_BLOCKED = 0.25  # of the mean rate, below which a user's beam is a reflection that no box shows
_EDGE = 0.03  # of the picture, within which a box counts as cut off
_OVERHANG_COLUMNS = 6  # deviation of an antenna outside the picture from its cut-off box
_NEIGHBOURS = 30  # boxes that tell how much rate a box like them has
_BOX_SCALE = np.array([1, 3, 0.5, 0.5, 0.3])  # of cx, cy, w, h and the score, in that likeness
_Where = tuple[np.ndarray, ...]  # scenes, and a row of each


def soft_targets(scenes: Scenes) -> np.ndarray:
    """(training scenes, beams). A user counts by its rate, shared among its nearly best beams."""
    best = scenes.earlier_rates.max(axis=1, keepdims=True)
    shares = (scenes.earlier_rates / best) ** _SHARPNESS
    shares *= best / best.mean() / shares.sum(axis=1, keepdims=True)
    targets = np.zeros((scenes.split, shares.shape[1]), np.float32)
    np.add.at(targets, scenes.earlier_scenes, shares)
    return targets


def regression_demand(scenes: Scenes, by_class: bool = False) -> np.ndarray:
    """(test scenes, beams) by the loop's own predictor, which is not told whose box is whose.

    Users are first paired with boxes as in a calibration. That finds few whose vehicle is cut off
    by the picture's edge, so each is then given to the box whose predicted beams serve it best.
    Odd and even scenes are paired by a fit to the others, or a wrong pair would vote for itself.

    Only its class tells how far a cut-off vehicle goes on. The regression takes no class, so
    `by_class` fits one for each class, whole and cut off.
    """
    classes, boxes = np.split(scenes.inputs.astype(float), [-4], axis=2)
    scores, shape = classes.max(axis=2), scenes.codebook_shape
    cut = abs(boxes[..., 0] - 0.5) + boxes[..., 2] / 2 > 0.5 - _EDGE
    groups = (2 * classes.argmax(axis=2) + cut) * by_class
    features = np.pad(boxes, ((0, 0), (0, 0), (0, 2)), constant_values=np.nan)
    rates, owners = scenes.earlier_rates[:_SWEEPS], scenes.earlier_scenes[:_SWEEPS]
    beams, best, seen = rates.argmax(axis=1), rates.max(axis=1), owners[-1] + 1
    sure = [features[n, scores[n] >= SURE_SCORE] for n in owners]
    rows, known = carriers(peak_places(beams, rates, shape), sure), np.nonzero(scores[:seen])
    clear, served = best > _BLOCKED * best.mean(), (rates / best[:, None]) ** 2

    def fitted(users: np.ndarray, groups: np.ndarray) -> Callable[[_Where], np.ndarray]:
        own = owners[users], rows[users]
        counts = np.bincount(groups[own], minlength=groups.max() + 1)
        groups = np.where(counts[groups] < MIN_SAMPLES, counts.argmax(), groups)
        samples = Samples(boxes[own], beams[users], rates[users], cameras=groups[own])
        views = fit_model(samples, rates.shape[1], shape[1]).views

        def chances(where: _Where) -> np.ndarray:
            found = np.zeros((len(where[0]), rates.shape[1]), np.float32)
            for group in np.unique(groups[where]).tolist():
                some = groups[where] == group
                found[some] = views[group].chances(features[where][some])
            return found

        return chances

    for refit in range(_REFITS):
        teaching = np.arange(seen) % 2 == refit % 2
        if (taught := (rows >= 0) & clear & teaching[owners]).sum() < MIN_SAMPLES:
            break
        others = np.nonzero(scores[:seen] * ~teaching[:, None])
        chances = np.zeros((*scores[:seen].shape, *shape), np.float32)
        chances[others] = fitted(taught, groups * (refit > 0))(others).reshape(-1, *shape)
        at_edge = chances[cut[:seen]]
        chances[cut[:seen]] = (at_edge + gaussian_filter1d(at_edge, _OVERHANG_COLUMNS)) / 2
        for user in np.flatnonzero(~teaching[owners]):
            match = chances[owners[user]].reshape(-1, rates.shape[1]) @ served[user]
            match *= scores[owners[user]]
            rows[user] = match.argmax() if match.max() > _LEAST_MATCH else -1
    found = (rows >= 0) & clear
    found &= found.sum() >= MIN_SAMPLES
    # Users that no box explains are hidden, and may be in any scene.
    hidden = np.bincount(beams[~found], best[~found], rates.shape[1]) / seen
    demand = np.tile(hidden.astype(float), (len(boxes) - scenes.split, 1))
    if found.any():
        worth = np.zeros(scores.shape)
        np.add.at(worth, (owners[found], rows[found]), best[found])
        scene, row = np.nonzero(scores[scenes.split :])
        asked, likeness = (scenes.split + scene, row), np.dstack([boxes, scores]) * _BOX_SCALE
        ranks = list(range(1, min(_NEIGHBOURS, len(known[0])) + 1))
        expected = worth[known][KDTree(likeness[known]).query(likeness[asked], ranks)[1]]
        np.add.at(demand, scene, expected.mean(axis=1)[:, None] * fitted(found, groups)(asked))
    return demand / best.mean()
