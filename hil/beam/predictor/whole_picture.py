"""Lets the loop use a predictor that scores the beams for a whole picture.

Each peak of the scores becomes a box on a map of the codebook. The loop tracks those in place of
the detector's boxes, so they get velocities and coast as any other. The predictor runs where the
detector does, and a slow one therefore never holds up the probes.
"""

import numpy as np
from scipy.ndimage import maximum_filter

from hil.beam.detectors.boxes import Detections, Detector, no_boxes
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.interface import ERROR_BEAMS, BeamPredictor, PicturePredictor, Prediction
from hil.devices import Frame
from hil.errors import InputError

# Set by reasoning, not tuned.
_MOST_PEAKS = 16
_LEAST_PEAK = 0.15  # of the way from the median score to the highest
_LOBE = (3, 5)  # rows and columns within which there is one peak
_MARGIN = 0.1  # of the map, kept free: a box at the edge would count as cut off
_BOX_BEAMS = 6


class WholePicture:
    def __init__(self, predictor: PicturePredictor, shape: tuple[int, int]) -> None:
        self._predictor, self._shape = predictor, shape
        self._step = (1 - 2 * _MARGIN) / max(shape)  # of the map, from one beam to the next

    def peaks(self, image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
        """(N, 6) boxes on the map, best first."""
        if (answer := self._predictor.predict_picture(image, boxes)) is None:
            return no_boxes()
        scores, count = np.asarray(answer, float), self._shape[0] * self._shape[1]
        if scores.shape not in ((count,), (1, count)) or not np.isfinite(scores).all():
            raise InputError(
                f"{type(self._predictor).__name__}.predict_picture must give {count} finite "
                f"scores. It gave shape {scores.shape}, with values such as "
                f"{scores.ravel()[:3].tolist()}."
            )
        above = (scores.ravel() - np.median(scores)).clip(0)
        tops = above == maximum_filter(above.reshape(self._shape), _LOBE).ravel()
        beams = np.flatnonzero(tops & (above > _LEAST_PEAK * above.max()))
        beams = beams[np.argsort(-above[beams], kind="stable")]
        places = peak_places(beams, np.tile(above, (len(beams), 1)), self._shape)
        # Every beam of a flat top is a maximum, and all of them give one place.
        kept = np.sort(np.unique(places.round(), axis=0, return_index=True)[1])[:_MOST_PEAKS]
        found = np.zeros((len(kept), 6), np.float32)
        found[:, :2] = _MARGIN + self._step * places[kept]
        found[:, 2:4] = min(_BOX_BEAMS * self._step, _MARGIN)
        found[:, 4] = above[beams[kept]] / above.max()
        return found

    def predict(self, features: np.ndarray) -> Prediction:
        count, velocities = len(features), np.nan_to_num(features[:, 4:]) / self._step
        places = (features[:, :2] - _MARGIN) / self._step
        spreads = np.tile(ERROR_BEAMS, (count, 1))
        return Prediction(places, velocities, spreads, np.full(count, 1 / self._step))


class _PeakDetector:
    def __init__(self, detector: Detector, predictor: WholePicture) -> None:
        self.names: dict[int, str] = {}
        self.close, self._detector, self._predictor = detector.close, detector, predictor

    def detect(self, frame: Frame) -> Detections:
        boxes, captured_s = self._detector.detect(frame)
        return Detections(self._predictor.peaks(frame.image, boxes), captured_s)


def detector_for(predictor: BeamPredictor, detector: Detector) -> Detector:
    """What finds the boxes that this predictor takes."""
    return _PeakDetector(detector, predictor) if isinstance(predictor, WholePicture) else detector
