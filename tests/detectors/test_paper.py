import json

import numpy as np
import pytest
import torch

from hil.beam.predictor.interface import PredictorSetup
from hil.beam.predictor.onnx_file import OnnxFile
from hil.studies.vision.covering import covering_order
from hil.studies.vision.demand import regression_demand
from hil.studies.vision.networks import BeamSetNetwork, scores_of, write_network
from hil.studies.vision.paper import score_methods
from hil.studies.vision.scenes import FEATURES, Scenes
from hil.studies.vision.scores import set_scores
from hil.ui.commands.beam_paper import paper


def toy_scenes(count=600, split=500):
    """One user a scene, whose best of 8 beams is the eighth of the picture that it is in."""
    best = np.random.default_rng(0).integers(8, size=count)
    inputs = np.zeros((count, 2, FEATURES), np.float32)
    inputs[:, 0, 0], inputs[:, 0, 4] = 0.5 + best / 16, (best + 0.5) / 8
    rates = 1 / (1 + abs(np.arange(8) - best[split:, None]))
    users = np.arange(count - split)
    earlier = np.arange(split), 1 / (1 + abs(np.arange(8) - best[:split, None]))
    targets = np.eye(8, dtype=bool)[best]
    return Scenes(inputs, targets, split, *earlier, users, rates, rates, (1, 8), inputs)


def test_accuracy_and_recall_are_averaged_over_images():
    wanted = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0]], bool)
    predicted = np.array([[1, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 0]], bool)
    assert set_scores(predicted, wanted) == pytest.approx(
        {"accuracy": (1 / 3 + 1) / 3, "recall": (1 / 2 + 1) / 3, "empty": 1 / 3}
    )


@pytest.mark.parametrize(
    ("variant", "same"), [("summed", True), ("joined", False), ("plain", False)]
)
def test_only_the_sum_ignores_the_order_of_the_boxes(variant, same):
    boxes = torch.rand(4, 5, FEATURES, generator=torch.Generator().manual_seed(0))
    network = BeamSetNetwork(variant, boxes, 16).eval()
    assert torch.allclose(network(boxes), network(boxes.flip(1)), atol=1e-5) == same


def test_every_method_learns_the_beams_and_the_loop_feeds_a_network_as_it_was_taught(tmp_path):
    scenes = toy_scenes()
    methods, networks = score_methods(scenes, 15, 0, lambda *_: lambda: None)
    first = {name: found["rate"][0] for name, found in methods.items()}
    assert first.pop("most frequent beams") < 0.6
    del first["local search"], first["hierarchical sweep"]
    assert first == pytest.approx(dict.fromkeys(first, 1))
    summed = methods["shared layers and sum"]
    assert summed["curves"]["test"][-1] < summed["curves"]["test"][0] / 5
    box = np.array([[*scenes.inputs[500, 0, 4:], scenes.inputs[500, 0, 0], 0]])
    for variant in "summed", "soft":
        network, taught = networks[variant]
        write_network(network, taught, tmp_path / "m.onnx", taught is scenes)
        found = OnnxFile(tmp_path / "m.onnx")(PredictorSetup(0, None)).predict_picture(None, box)
        assert found[0] == pytest.approx(scores_of(network, taught)[0], abs=1e-4)


def test_the_class_tells_how_far_outside_the_picture_a_cut_off_vehicle_has_its_antenna():
    rng, count, split = np.random.default_rng(0), 700, 600
    cx, long = rng.uniform(0.1, 0.99, count), rng.random(count) < 0.3
    inputs = np.zeros((count, 1, FEATURES), np.float32)
    inputs[np.arange(count), 0, 2 * long] = 1
    inputs[:, 0, 4:] = np.column_stack([cx, np.tile([0.5, 0.2, 0.1], (count, 1))])
    overhangs = long & (cx > 0.87)
    column = 40 * cx + 8 * overhangs
    rates = np.exp(-((np.arange(64) - column[:, None]) ** 2) / 2)
    earlier, later = (np.arange(split), rates[:split]), (np.arange(count - split), rates[split:])
    scenes = Scenes(inputs, rates > 0.9, split, *earlier, *later, later[1], (1, 64), inputs)
    misses = abs(regression_demand(scenes, by_class=True).argmax(axis=1) - column[split:])
    assert overhangs[split:].sum() > 2 and misses.max() < 2


def test_a_set_spends_no_second_probe_on_a_user_who_is_served():
    serves = np.exp(-((np.arange(16)[:, None] - np.arange(16)) ** 2) / 8)
    demand = np.zeros((1, 16))
    demand[0, [2, 3, 4, 12]] = 0.5, 0.6, 0.5, 0.4
    assert covering_order(demand, serves, 0)[0, :2].tolist() == [3, 2]
    order = covering_order(demand, serves, 8)[0].tolist()
    assert order[:2] == [3, 12] and sorted(order) == list(range(16))


def test_one_command_gives_the_table_with_every_baseline(tmp_path, capsys):
    paper(tmp_path, scenes=20, epochs=2, as_json=True)
    table = json.loads(capsys.readouterr().out)["table"]
    assert len(table) == 28
    assert [row["paper_recall"] for row in table[14:]] == [0.255, 0.713, 0.864] + [None] * 11
    methods = json.loads((tmp_path / "results.json").read_text())["cameras"]["camera 5"]["methods"]
    rates = methods["shared layers and sum"]["rate"]
    assert rates == sorted(rates) and rates[0] < rates[-1] == pytest.approx(1)
    assert "Learning curves" in (tmp_path / "report.html").read_text(encoding="utf-8")
