from functools import partial

import numpy as np
import pytest
import torch
import trimesh
from scipy.ndimage import label
from scipy.spatial.transform import Rotation
from support.completion import bench, crate, seen

from hil.completion.complete import complete
from hil.completion.grids import FILLED, regrid
from hil.completion.model import KINDS, load_model
from hil.errors import InputError
from hil.files.shapes import Shape
from hil.sim.scenes.room.objects import Body
from hil.studies.completion import examples as completion_examples
from hil.studies.completion import schedule as completion_course
from hil.studies.completion import train as completion_train
from hil.studies.completion.batches import batch_from, supply
from hil.studies.completion.examples import Examples, imitate
from hil.studies.completion.export import export
from hil.studies.completion.networks import NETWORKS
from hil.studies.completion.poses import Stance, random_stance
from hil.studies.completion.procedural import procedural_shapes
from hil.studies.completion.shapes import gather_shapes
from hil.studies.completion.surrogates import VoxelSurrogate
from hil.studies.completion.train import train
from hil.studies.completion.trainer import Trainer


@pytest.fixture(autouse=True)
def small(monkeypatch):
    torch.set_num_threads(1)
    monkeypatch.setattr(completion_course, "ROUND_BATCHES", 1)
    monkeypatch.setattr(completion_train, "PROCEDURAL", 7)
    monkeypatch.setattr(completion_examples, "PAPER_SHARE", 1)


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


def turned(solid, heading_deg):
    """Filling the paper's region, as `Body.filling` does."""
    return Stance(solid, 3 * Rotation.from_euler("y", heading_deg, True).as_matrix(), np.zeros(3))


def test_a_pose_fills_the_voxels_that_the_simulators_body_does():
    solid, region = procedural_shapes(3)[2], bench().region
    posed = regrid(turned(solid, 25).sampled(region, 50), region.grid) >= FILLED
    assert np.array_equal(posed, Body.filling(Shape(solid), region, 25).occupancy(region))


def test_a_loose_pose_lies_inside_the_region():
    solid, region, random = procedural_shapes(3)[2], bench().region, np.random.default_rng(0)
    for _ in range(20):
        pose = random_stance(solid, region, random, loose=True)
        inside_m = ((np.argwhere(pose.solid) + 0.5) / 32 - 0.5) @ pose.matrix.T + pose.offset_m
        assert 0.5 < abs(inside_m).max() < 1.6


def test_other_processes_make_the_same_examples(monkeypatch):
    monkeypatch.undo()  # they would not see the patches
    examples, orders = Examples(procedural_shapes(3), np.ones(3)), [([0], 3), ([1], 2)]
    here, there = (
        list(supply(examples, "one-pass", orders, n, torch.device("cpu"))) for n in (0, 2)
    )
    assert [len(part["view"]) for part in there] == [3, 2]
    torch.testing.assert_close(here, there, atol=1, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_learns_and_its_onnx_file_agrees(kind, tmp_path):
    random = np.random.default_rng(0)
    solvers = [VoxelSurrogate(bench())] * 2
    batch = batch_from([imitate(s, procedural_shapes(1)[0], random) for s in solvers], kind)
    trainer = Trainer(NETWORKS[kind], 0, tmp_path / "checkpoint.pt", {})
    losses = [
        trainer.learn(partial(completion_course._losses, batch), 100, False) for _ in range(16)
    ]
    assert sum(losses[-4:]) < 0.95 * sum(losses[:4])
    export(trainer.network, tmp_path / "model.onnx", {})
    inputs = {"fields": batch["fields"][:1] / 255, "view": batch["view"][:1]}
    if kind == "diffusion":
        inputs |= {"noisy": torch.randn(2, 10, 10, 10, 8), "step": torch.tensor([700.0, 900])}
    exported = load_model(tmp_path / "model.onnx").run(**{k: v.numpy() for k, v in inputs.items()})
    with torch.no_grad():
        odds = trainer.network.eval()(**inputs)
    assert abs(exported - odds[..., : exported.shape[-1]].sigmoid().numpy()).max() < 0.01


def test_a_stopped_run_resumes_to_the_same_model(folder, tmp_path):
    def stop(line):
        if line.startswith("step 2"):
            raise KeyboardInterrupt

    settings = {"steps": 4, "batch": 2, "repeats": 2, "solved": 0, "solver": "voxel"}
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
    summary = train(tmp_path / "own.onnx", solver="both", steps=1, batch=2, solved=1, workers=1)
    assert summary["shape_count"] == 0 and load_model(summary["model"]).kind == "one-pass"
    assert len(list((tmp_path / "own.work" / "solved").iterdir())) == 5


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
