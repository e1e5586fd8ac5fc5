"""Run the loop's ranker and prober on recorded boxes and sweeps."""

from typing import NamedTuple

import numpy as np

from hil.beam.pipeline.ranker import Ranker
from hil.beam.predictor.model import BeamModel
from hil.beam.predictor.response import measured_response
from hil.beam.predictor.samples import Samples
from hil.beam.probing.prober import TOLERANCE, Prober
from hil.beam.probing.radio import Probe


class Replayed(NamedTuple):
    beams: np.ndarray  # held in each frame
    probes: np.ndarray


class _Recording:
    """Shows the loop only the powers that it asks for."""

    probe_s = 0.0

    def __init__(self) -> None:
        self.powers, self.time_s, self.held, self.probes = np.zeros(0), 0.0, 0, 0

    def now(self) -> float:
        return self.time_s

    def probe(self, beam: int, tag: str) -> Probe:
        self.probes += 1
        return Probe(np.sqrt(self.powers[beam : beam + 1]), np.zeros(1), self.time_s)

    def hold(self, beam: int) -> None:
        self.held = beam


def replay(model: BeamModel, frames: Samples, tolerance: float = TOLERANCE) -> Replayed:
    """One camera and one user. The model goes on learning, as it does in the loop."""
    assert frames.times_s is not None and frames.powers is not None
    response = measured_response(model.shape, model.sweep_places, model.sweep_powers)
    radio, ranker = _Recording(), Ranker(1, model.views, response)
    prober = Prober(radio, response, float(np.median(np.diff(frames.times_s))), 1, tolerance)
    prober.expect(model.sweep_powers)
    beams, probes = np.zeros((2, len(frames)), int)
    for frame, box in enumerate(frames.boxes):
        radio.powers, radio.time_s, radio.probes = frames.powers[frame], frames.times_s[frame], 0
        detections = np.array([[*box, 1, 0]])
        ranker.trackers[0].update(detections[np.isfinite(detections[:, 0])], radio.time_s)
        ranking = ranker.rank(radio.time_s)
        prober.decide(ranking)
        for sighting in prober.sightings(ranking):
            ranker.learn(sighting)
        beams[frame], probes[frame] = radio.held, radio.probes
    return Replayed(beams, probes)
