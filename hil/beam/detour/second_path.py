"""Where a reflection of each box's radio reaches the surface, learned from whole sweeps."""

from dataclasses import dataclass, replace

import numpy as np

from hil.beam.codebook import beam_places
from hil.beam.pipeline.ranking import Ranking
from hil.beam.predictor.adaptation import AdaptivePredictor
from hil.beam.predictor.interface import PredictorSetup
from hil.beam.predictor.model import BeamModel
from hil.beam.predictor.response import BeamResponse
from hil.beam.predictor.view import fit_view
from hil.beam.probing.recovery_sweep import floor_of, stands_out

_APART_BEAMS = 5  # columns from the direct path: what blocks that would block a nearer one too
_LOBE_MARGIN = 2.0  # times what the direct path's own lobes would give a beam
_LEAST_GAIN = 0.3  # of the direct path's amplitude: a weaker path is no cure for an outage
_LEAST_SWEEPS, _LEAST_SHARE = 10, 0.4  # of a camera's sweeps, that must show the second peak
_MOST_SCATTER = 1.5  # beams: peaks that the boxes foretell no better are no one path
_MOST_SWEEPS = 400  # of each camera; more would cost time and add nothing


@dataclass(frozen=True)
class SecondPath:
    response: BeamResponse
    predictors: dict[int, AdaptivePredictor]  # by camera. They are not taught in the loop
    gain: float  # its usual amplitude, as a share of the direct path's

    def ranking(self, direct: Ranking) -> Ranking:
        """The same tracks, at the places of their reflections."""
        places, velocities, spreads = np.full((3, *direct.places.shape), np.nan)
        for camera, predictor in self.predictors.items():
            rows = direct.keys[:, 0] == camera
            if rows.any() and (guess := predictor.predict(direct.features[rows])):
                places[rows], velocities[rows] = guess.places, guess.velocities
                spreads[rows] = np.hypot(guess.spreads, direct.spreads[rows])
        unlearned = np.zeros_like(places)
        return replace(
            direct, places=places, velocities=velocities, spreads=spreads, relearned=unlearned
        )


def find_second_path(model: BeamModel, response: BeamResponse) -> SecondPath | None:
    """None unless the beams' side lobes are known, and many sweeps show a peak besides those."""
    if model.sweep_boxes is None or not response.sine[1]:
        return None
    predictors, gains, grid = {}, [], beam_places(response.shape)
    for camera in model.views:
        rows = np.flatnonzero(model.sweep_boxes[:, 0] == camera)
        rows = rows[:: len(rows) // _MOST_SWEEPS + 1]
        peaks = {
            row: peak
            for row in rows.tolist()
            if (peak := _second_peak(model.sweep_powers[row], model.sweep_places[row], response))
        }
        if len(peaks) < max(_LEAST_SWEEPS, _LEAST_SHARE * len(rows)):
            continue
        places = np.array([place for place, _ in peaks.values()])
        beams = response.ranked[response.entries(places), 0]
        view = fit_view(model.sweep_boxes[list(peaks), 1:], places, beams, None, None, grid)
        if view.mapping.scatter[0] < _MOST_SCATTER:
            predictors[camera] = AdaptivePredictor(PredictorSetup(camera, response, view))
            gains += [gain for _, gain in peaks.values()]
    return SecondPath(response, predictors, float(np.median(gains))) if predictors else None


def _second_peak(
    powers: np.ndarray, place: np.ndarray, response: BeamResponse
) -> tuple[np.ndarray, float] | None:
    """Its place, and its amplitude as a share of the first peak's."""
    amplitudes, columns = np.sqrt(powers), beam_places(response.shape)[:, 0]
    # A user moves during a sweep, so a lobe may lie a little to either side.
    lobes = response.amplitudes[response.entries(place + np.outer([-1, -0.5, 0, 0.5, 1], (1, 0)))]
    explained = lobes.max(axis=0) / lobes.max() * amplitudes.max()
    apart = abs(columns - place[0]) >= _APART_BEAMS
    others = amplitudes * (apart & (amplitudes > _LOBE_MARGIN * explained))
    gain = float(others.max() / amplitudes.max())
    if gain < _LEAST_GAIN or not stands_out(others.max(), floor_of(amplitudes)):
        return None
    return response.locate(
        np.minimum(amplitudes * apart, 0.99 * others.max()) + 0.01 * others
    ), gain
