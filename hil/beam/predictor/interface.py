"""What the loop asks of a beam predictor, ours or a user's."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from hil.beam.codebook import beam_places
from hil.beam.predictor.codebook_grid import peak_places
from hil.beam.predictor.response import BeamResponse
from hil.beam.predictor.view import CameraModel
from hil.errors import InputError

# For a predictor that gives only beams. Set by reasoning, not tuned.
_SLOPE_STEP_S = 0.15  # back and ahead: long enough for a moving box to cross a few beams
ERROR_BEAMS = np.array([1.0, 0.5])  # that the probes allow for: across, and up


@dataclass(frozen=True)
class PredictorSetup:
    """Given to a predictor's class, once for each camera."""

    camera: int
    response: BeamResponse
    model: CameraModel | None = None  # this camera's part of the campaign's `model`
    background: Executor | None = None  # for slow fits, where the cameras are live

    @property
    def shape(self) -> tuple[int, int]:
        """The codebook's elevations and azimuths. Beams count from 0, azimuth fastest."""
        return self.response.shape

    @property
    def features(self) -> np.ndarray:
        """(N, 6) of the model's samples: cx, cy, w, h, and the centre's velocity per second."""
        return self.model.features if self.model else np.zeros((0, 6))

    @property
    def beams(self) -> np.ndarray:
        """(N,) the best beam of each sample."""
        return self.model.votes.beams[:, 0] if self.model else np.zeros(0, int)


class Prediction(NamedTuple):
    """For N boxes. A place is a column and a row of the codebook, and need not be whole."""

    places: np.ndarray  # (N, 2)
    velocities: np.ndarray  # (N, 2) beams per second
    spreads: np.ndarray  # (N, 2) standard deviation of the place
    beams_per_width: np.ndarray  # (N,) that a box would cross in the image's width


class Observation(NamedTuple):
    """Where the probes found a radio, and the N boxes that one camera saw then."""

    user: int
    place: np.ndarray
    variance: np.ndarray
    tracks: np.ndarray  # (N,) ids
    features: np.ndarray  # (N, 6)
    disagreement: np.ndarray  # (N,) squared deviations between each prediction and the radio
    jolted: bool  # whether the whole picture has moved since the last observation


class BeamPredictor(Protocol):
    def predict(self, features: np.ndarray) -> Prediction | ArrayLike | None:
        """For (N, 6) features: (N,) beams, (N, beams) scores, or None while it cannot tell."""


@runtime_checkable
class LearningPredictor(Protocol):
    def learn(self, observation: Observation) -> str | None:
        """Called ten times a second for each radio that is heard. Text becomes an event."""


@runtime_checkable
class PicturePredictor(Protocol):
    def predict_picture(self, image: np.ndarray, boxes: np.ndarray) -> ArrayLike | None:
        """(beams,) scores for a BGR picture and its (N, 6) cx, cy, w, h, score and class."""


PredictorFactory = Callable[[PredictorSetup], BeamPredictor]


def predicted(
    predictor: BeamPredictor, features: np.ndarray, shape: tuple[int, int]
) -> Prediction | None:
    """Any answer in full. Beams and scores get their motion from boxes moved back and ahead."""
    answer = predictor.predict(features.copy()) if len(features) else None
    if answer is None or isinstance(answer, Prediction):
        return answer
    velocities = np.nan_to_num(features[:, 4:])
    moved = np.tile(features, (2, 1))
    moved[:, :2] = (moved[:, :2] + _SLOPE_STEP_S * np.vstack([-velocities, velocities])).clip(0, 1)
    places = _places(predictor, answer, len(features), shape)
    back, ahead = np.split(_places(predictor, predictor.predict(moved), len(moved), shape), 2)
    spreads, rates = np.tile(ERROR_BEAMS, (len(places), 1)), (ahead - back) / (2 * _SLOPE_STEP_S)
    return Prediction(places, rates, spreads, np.full(len(places), float(shape[1])))


def _places(
    predictor: BeamPredictor, answer: object, count: int, shape: tuple[int, int]
) -> np.ndarray:
    values, grid = np.asarray(answer, float), beam_places(shape)
    if values.shape == (count, len(grid)) and np.isfinite(values).all():
        return peak_places(values.argmax(axis=1), values - values.min(axis=1, keepdims=True), shape)
    if values.shape == (count,) and (abs(values - (len(grid) - 1) / 2) < len(grid) / 2).all():
        beams = np.rint(values).astype(int)
        return grid[beams] + np.outer(values - beams, (1, 0))
    raise InputError(
        f"{type(predictor).__name__}.predict must give, for {count} boxes, {count} beams from 0 to "
        f"{len(grid) - 1}, or finite scores of shape ({count}, {len(grid)}). It gave shape "
        f"{values.shape}, with values such as {values.ravel()[:3].tolist()}."
    )
