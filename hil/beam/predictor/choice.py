"""From the campaign's `predictor` to what the loop runs."""

from typing import Any

import numpy as np

from hil.beam.detectors.settings import kept_if_whole
from hil.beam.predictor.interface import (
    BeamPredictor,
    PicturePredictor,
    PredictorFactory,
    PredictorSetup,
    predicted,
)
from hil.beam.predictor.onnx_file import OnnxFile, is_onnx
from hil.beam.predictor.whole_picture import WholePicture
from hil.errors import InputError
from hil.files.plugins import find_plugin
from hil.files.settings import Place

_TRIAL_BOX = np.array([[0.5, 0.5, 0.1, 0.1, 0, 0]])
_TRIAL_PICTURE = (360, 640, 3)


def find_predictor(
    name: str, setups: list[PredictorSetup], codebook: str, place: Place
) -> PredictorFactory:
    """It is tried for each camera, so that a slip in it shows before RF goes on."""
    made: Any = None if is_onnx(name) else find_plugin("beam_predictors", name, place)

    def factory(setup: PredictorSetup) -> BeamPredictor:
        predictor: Any = made(setup) if callable(made) else None
        if isinstance(predictor, PicturePredictor):
            return WholePicture(predictor, setup.shape)
        if not hasattr(predictor, "predict"):
            raise InputError(
                "a predictor is a class with a method predict(features) or "
                "predict_picture(image, boxes)."
            )
        return predictor

    try:
        if is_onnx(name):
            path = place.inputs.setdefault(name, place.resolve(name))
            made = OnnxFile(kept_if_whole(path, place))
            if made.codebook not in (None, codebook):
                raise InputError(
                    "this network was trained with another codebook. Use the codebook table, "
                    "surface and tx position of its calibration, or train again."
                )
        if getattr(made, "needs_model", False) and not any(setup.model for setup in setups):
            raise InputError(f"{name} is trained on the campaign's `model`. Give one.")
        for setup in setups:
            if isinstance(trial := factory(setup), WholePicture):
                trial.peaks(np.zeros(_TRIAL_PICTURE, np.uint8), _TRIAL_BOX.copy())
            predicted(trial, _TRIAL_BOX, setup.shape)
    except InputError as error:
        raise place.error(str(error)) from None
    return factory
