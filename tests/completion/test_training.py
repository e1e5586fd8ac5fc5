import numpy as np
import pytest
import torch
import trimesh
from scipy.ndimage import label
from support.completion import bench, crate, seen

from hil.completion.complete import complete
from hil.completion.model import KINDS, load_model
from hil.errors import InputError
from hil.files.shapes import Shape
from hil.sim.scenes.room_objects import Body
from hil.studies import completion_examples, completion_train
from hil.studies.completion_examples import mimic
from hil.studies.completion_export import export
from hil.studies.completion_learner import Learner
from hil.studies.completion_losses import lesson
from hil.studies.completion_poses import pose
from hil.studies.completion_procedural import procedural_shapes
from hil.studies.completion_shapes import gather_shapes
from hil.studies.completion_train import train


@pytest.fixture(autouse=True)
def small(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(completion_train, "BATCH", 2)
    monkeypatch.setattr(completion_train, "SAVE_STEPS", 2)
    monkeypatch.setattr(completion_train, "PROCEDURAL", 7)
    monkeypatch.setattr(completion_examples, "PAPER_SHARE", {False: 1, True: 1})


@pytest.fixture
def folder(tmp_path):
    """Laid out like ModelNet, with +z up."""
    for name in ("post/train", "slab"):
        (tmp_path / "shapes" / name).mkdir(parents=True)
    trimesh.creation.box((1, 1, 4)).export(tmp_path / "shapes/post/train/a.off")
    np.save(tmp_path / "shapes/slab/b.npy", np.ones((16, 16, 4), bool))
    (tmp_path / "shapes/README.txt").write_text("not a shape")
    (tmp_path / "shapes/slab/._b.npy").write_bytes(b"left by macOS")
    return tmp_path / "shapes"


def test_a_folder_gives_upright_solids_by_category(folder):
    post, slab = gather_shapes(folder)
    assert (post.category, slab.category) == ("post", "slab")
    assert np.ptp(np.argwhere(post.solid), axis=0) + 1 == pytest.approx([8, 32, 8], abs=1)
    assert slab.solid.sum() == 32 * 8 * 32 and slab.solid[:, 16].all()


def test_procedural_shapes_fill_the_cube_and_are_mostly_one_piece():
    solids = procedural_shapes(70)
    assert all(np.ptp(np.argwhere(solid), axis=0).max() >= 27 for solid in solids)
    assert np.mean([label(solid, np.ones((3, 3, 3)))[1] == 1 for solid in solids]) > 0.9


def test_poses_have_the_volume_of_the_simulators_bodies():
    solid, region, random = procedural_shapes(3)[2], bench().region, np.random.default_rng(0)
    posed = np.median([pose(solid, region, random, False).mean() for _ in range(40)])
    fine = region.with_grid(16)
    bodies = [Body.filling(Shape(solid), fine, turn).occupancy(fine) for turn in (0, 20, 40)]
    assert 0.6 * np.mean(bodies) < posed < np.mean(bodies)  # a quarter filled counts as occupied


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_learns_and_its_onnx_file_agrees(kind, tmp_path):
    random = np.random.default_rng(0)
    examples = [mimic(bench(), procedural_shapes(1)[0], random, w, False) for w in (False, True)]
    learner = Learner(kind, 0, tmp_path / "checkpoint.pt", {})
    losses = [learner.learn(examples, np.random.default_rng(0), 100, False) for _ in range(6)]
    assert losses[-1] < 0.97 * losses[0]
    export(learner.network, tmp_path / "model.onnx", {})
    told = lesson(learner.network, examples[0], random)
    inputs = {k: np.float32(v)[None] for k, v in told.items() if k not in ("target", "weight")}
    exported = load_model(tmp_path / "model.onnx").run(**inputs)
    with torch.no_grad():
        odds = learner.network.eval()(**{k: torch.from_numpy(v) for k, v in inputs.items()})
    assert abs(exported - odds[..., : exported.shape[-1]].sigmoid().numpy()).max() < 0.01


def test_a_stopped_run_resumes_to_the_same_model(folder, tmp_path):
    def stop(line):
        if line.startswith("step 2"):
            raise KeyboardInterrupt

    settings = {"steps": 4, "solved": 0}
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped.onnx", folder, progress=stop, **settings)
    assert not (tmp_path / "stopped.onnx").exists()
    with pytest.raises(InputError, match="differs in shapes"):
        train(tmp_path / "stopped.onnx", folder, without="slab", **settings)
    assert train(tmp_path / "stopped.onnx", folder, **settings)["resumed_at"] == 2
    train(tmp_path / "whole.onnx", folder, **settings)
    evidence = seen(bench(), crate(bench()))
    stopped, whole = (complete(evidence, tmp_path / f"{n}.onnx") for n in ("stopped", "whole"))
    assert stopped.probability == pytest.approx(whole.probability, abs=1e-3)


def test_procedural_shapes_alone_go_through_the_real_solvers(tmp_path):
    summary = train(tmp_path / "own.onnx", steps=1, solved=1, workers=1)
    assert summary["shape_count"] == 0 and load_model(summary["model"]).kind == "one-pass"
    assert len(list((tmp_path / "own.work" / "solved").iterdir())) == 4


def test_mistakes_are_refused_before_any_training(folder, tmp_path):
    out = tmp_path / "model.onnx"
    with pytest.raises(InputError, match="slab"):
        train(out, folder, without="slabs")
    with pytest.raises(InputError, match="diffusion"):
        train(out, folder, network="difusion")
    (tmp_path / "none").mkdir()
    with pytest.raises(InputError, match="no shape files"):
        train(out, tmp_path / "none")
    (tmp_path / "model.work").mkdir()
    (tmp_path / "model.work" / "checkpoint.pt").write_bytes(b"cut short")
    with pytest.raises(InputError, match="not a readable checkpoint"):
        train(out, folder)
    out.write_bytes(b"")
    with pytest.raises(InputError, match="already exists"):
        train(out, folder)
