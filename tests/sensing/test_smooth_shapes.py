"""The shipped wideband model, on echoes that it was not trained on."""

import json

import numpy as np
import onnx
import pytest
import torch
from scipy.ndimage import label

from hil.completion.images import mean_odds
from hil.completion.model import load_model
from hil.sensing.inputs import from_arrays
from hil.sensing.measurement import Measurement
from hil.sensing.reconstruct import reconstruct
from hil.sensing.wideband.reweighting import EchoModel, reweight
from hil.sim.scenes.room.optics import Material, Optics, speckle
from hil.sim.scenes.room.solid import Solid
from hil.studies.completion.train import train
from hil.studies.imaging.benches import draw_bench
from hil.studies.imaging.examples import DenseModel, received
from hil.studies.imaging.network import _turned
from hil.studies.imaging.outside import computed_case
from hil.studies.imaging.score import marks
from hil.studies.sensing.scores import iou


@pytest.mark.parametrize("name", ["armchair_metal_room", "armchair_sionna_metal_s0_room_turned-15"])
def test_echoes_that_others_computed(data, name):
    arrays, truth, skin_m = computed_case(data / "echoes" / "computed" / f"{name}.npz")
    found = marks(reconstruct(from_arrays(arrays)), truth, skin_m)
    assert found["trusted"] and found["iou"] > 0.3 and found["precision"] > 0.8


@pytest.mark.parametrize("angles_deg", [[0], [90], [0, 90, 180, 270], [0, 270, 40]])
def test_every_pass_is_put_back_where_the_object_stands(angles_deg):
    def first_view(images_db, views, bench):
        angle = torch.tensor(views[:1, 0], dtype=torch.float32)
        features = torch.tensor(images_db[:1, :1]).expand(1, 5, 20, 20, 20)
        return _turned(features, angle.cos(), angle.sin())[0, :20].transpose(0, 1).numpy()

    images_db = np.zeros((len(angles_deg), 3, 20, 20, 20), np.float32)
    images_db[:, :, 4, 7, 12] = 1
    told = images_db, np.radians(angles_deg)[:, None] * [1, 0], np.zeros(13)
    assert mean_odds(first_view, *told) == pytest.approx(first_view(*told), abs=1e-4)


def test_the_shipped_wideband_model_learnt_from_nobody_elses_shapes():
    notes = onnx.load(load_model("one-pass", wideband=True).path).metadata_props
    assert json.loads({note.key: note.value for note in notes}["card"])["shape_count"] == 0


def on_a_turntable(fill, size_m, side, views, axis_m):
    """The reconstruction, and its IoU. The receiver is on that side."""
    random = np.random.default_rng(0)
    layout, band_hz, reflection = draw_bench("paper", random)
    layout.rx_m[0] *= side
    solid = Solid.smoothed(fill, size_m, 0.7, 0.1).placed(axis_m, 20)
    optics, rough = Optics(layout.elements_m, layout.rx_m, band_hz), speckle(solid, random)
    angles_deg, responses = np.arange(views) * 360 / views, []
    for angle_deg in angles_deg:
        field = optics.echo(solid.turned(angle_deg, axis_m), Material(0.1), rough)[0]
        responses.append(received(field * layout.feed(band_hz), reflection, 30, random))
    every = np.tile(reflection, (views, 1)), np.concatenate(responses), angles_deg.repeat(200)
    shape = reconstruct(Measurement(layout, band_hz, *every))
    return shape, iou(shape.arrays["complete"], solid.fill(layout.region) >= 0.25)


@pytest.mark.parametrize("side", [1, -1])
def test_two_boxes_stay_two_with_the_receiver_on_either_side(side):
    fill = np.zeros((44, 30, 16))
    fill[:14], fill[30:, :18] = 1, 1
    shape, overlap = on_a_turntable(fill, (2.2, 1.5, 0.8), side, 3, (0, 0, 2.5))
    assert (
        label(shape.arrays["complete"], np.ones((3, 3, 3)))[1] == len(shape.summary["targets"]) == 2
    )
    assert overlap > 0.55


def steps():
    fill = np.ones((28, 30, 20))
    fill[14:, 15:] = 0
    return fill, (1.4, 1.5, 1.0)


@pytest.mark.parametrize(("side", "axis_m"), [(1, (-0.4, 0, 2.7)), (-1, (0.3, 0, 2.3))])
def test_a_turntable_that_stands_elsewhere_is_found(side, axis_m):
    shape, overlap = on_a_turntable(*steps(), side, 6, axis_m)
    assert shape.summary["axis_m"] == pytest.approx(axis_m, abs=0.15)  # a voxel
    assert overlap > 0.55
    assert "measure the axis" in shape.summary["message"]


def test_a_turntable_that_stands_as_stated_is_left_there():
    shape, _ = on_a_turntable(*steps(), 1, 4, (0, 0, 2.5))
    assert shape.summary["axis_m"] == [0, 0, 2.5] and "axis" not in shape.summary["message"]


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
