"""The set network, trained on a model's samples and run under onnxruntime."""

import math
import tempfile
from pathlib import Path

import numpy as np

from hil.beam.predictor.interface import PredictorSetup
from hil.beam.predictor.onnx_file import EachBox, OnnxFile, own_metadata
from hil.beam.predictor.view import CameraModel
from hil.files.onnx_models import require_torch, to_onnx

_EPOCHS, _MOST_SAMPLES_SEEN = 60, 200_000  # tuned with the network's constants
_KEPT = 16  # trained networks, one for each camera
_trained: dict[tuple[object, ...], OnnxFile] = {}


def trained_network(
    views: dict[int, CameraModel], shape: tuple[int, int], codebook: str | None = None
) -> bytes:
    """An ONNX file with a network for each camera.

    A sample tells the beam of one box, and nothing about the others in its picture. So each is a
    set of one.
    """
    require_torch()
    import torch

    from hil.beam.predictor.set_network.network import ByCamera, train_set_network

    networks = {}
    for camera, view in views.items():
        votes, count = view.votes, len(view.features)
        targets = np.zeros((count, len(votes.grid)), np.float32)
        np.add.at(targets, (np.arange(count)[:, None], votes.beams), votes.shares)
        epochs = min(_EPOCHS, math.ceil(_MOST_SAMPLES_SEEN / count))
        networks[camera] = train_set_network(view.features[:, None, :4], targets, shape, epochs)
    metadata = own_metadata(codebook, views)
    examples = {"boxes": torch.ones(2, 4), "camera": torch.tensor(0)}
    model = to_onnx(ByCamera(networks), examples, ["scores"], metadata, {"boxes": {0: "boxes"}})
    return model.SerializeToString()


def running_network(views: dict[int, CameraModel], shape: tuple[int, int]) -> OnnxFile:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "set-network.onnx"
        path.write_bytes(trained_network(views, shape))
        return OnnxFile(path, "the set network")


class _Untrained:
    def predict(self, features: np.ndarray) -> None:
        """For a camera that the model does not know."""


def set_network(setup: PredictorSetup) -> EachBox | _Untrained:
    """The plug-in. What it trains when the campaign is checked is kept for the run."""
    if (view := setup.model) is None:
        return _Untrained()
    samples = view.features, view.votes.beams, view.votes.shares
    key = setup.camera, setup.shape, *(part.tobytes() for part in samples)
    if key not in _trained:
        if len(_trained) >= _KEPT:
            del _trained[next(iter(_trained))]
        _trained[key] = running_network({setup.camera: view}, setup.shape)
    return EachBox(_trained[key], setup.camera)


set_network.needs_model = True  # type: ignore[attr-defined]
