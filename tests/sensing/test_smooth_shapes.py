"""The shipped wideband model, on echoes that it was not trained on."""

import numpy as np

from hil.completion.model import load_model
from hil.sensing.measurement import Measurement
from hil.sensing.wideband.reweighting import EchoModel, reweight
from hil.studies.completion.train import train
from hil.studies.imaging.benches import draw_bench
from hil.studies.imaging.examples import DenseModel, received


def test_training_images_as_the_product_does():
    random = np.random.default_rng(3)
    layout, band_hz, reflection = bench = draw_bench("small", random)
    amplitude, length_m = layout.echo_paths(np.array([layout.region.center_m]) + 0.05)
    field = (amplitude * np.exp(-2j * np.pi * band_hz[:, None] * length_m / 3e8)).T
    response = received(field * layout.feed(band_hz), reflection, 20, random)
    models = DenseModel(bench), EchoModel(Measurement(*bench, response))
    dense, sparse = (reweight(model, [response])[0].power for model in models)
    assert np.linalg.norm(dense - sparse) < 0.1 * np.linalg.norm(dense)


def test_a_user_trains_a_wideband_model_of_their_own(tmp_path):
    summary = train(tmp_path / "own.onnx", steps=2, batch=2, solved=2, workers=1)
    model = load_model(summary["model"], wideband=True)
    told = {"images_db": np.full((3, 3, 20, 20, 20), -40), "views": np.zeros((3, 2))}
    assert model.kind == "image" and np.isfinite(model.run(**told, bench=np.zeros(13))).all()
