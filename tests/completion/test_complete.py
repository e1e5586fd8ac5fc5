"""The shipped models."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.completion import bench, crate, seen

from hil.completion.complete import complete
from hil.completion.diffusion import SIGNAL, add_noise, sample
from hil.completion.evidence import Evidence
from hil.completion.model import KINDS, SHIPPED
from hil.errors import InputError
from hil.studies.completion.score import score
from hil.studies.sensing.scores import shape_error

BENCHES = {
    "paper": bench(),
    "fine": bench((16, 16, 16)),
    "low region": bench((10, 7, 9), (3, 2.1, 2.7)),
    "long voxels": bench((12, 8, 10)),
    "receiver left and high": bench(rx=(-1.5, 1, 0)),
    "region off to one side": bench(center=(3.5, 0, 2.5), rx=(1, 0, 0)),
}


@pytest.mark.parametrize("name", BENCHES)
@pytest.mark.parametrize("model", KINDS)
def test_a_crate_is_filled_in_and_the_measurement_is_kept(model, name):
    truth = crate(BENCHES[name])
    evidence = seen(BENCHES[name], truth)
    shape = complete(evidence, model, samples=3)
    assert shape_error(shape.complete, truth) < 0.75 * shape_error(evidence.visible, truth)
    assert shape.complete[evidence.visible].all()
    assert shape.seen_empty.sum() > 50 and not shape.complete[shape.seen_empty].any()
    assert shape.probability.min() == 0 and shape.probability.max() == 1


def test_a_mirrored_bench_gives_the_mirrored_shape():
    right, left = bench(), bench(rx=(-2, 0, 0))
    visible = right.shadows.visible(crate(right))
    one, other = complete(Evidence.of(right, visible)), complete(Evidence.of(left, visible[::-1]))
    assert other.probability[::-1] == pytest.approx(one.probability, abs=0.02)


@pytest.mark.parametrize("grid", [(1, 1, 1), (3, 40, 1), (48, 48, 48)])
def test_any_grid_works(grid):
    visible = np.zeros(grid, bool)
    visible[tuple(n // 2 for n in grid)] = True
    shape = complete(Evidence.of(bench(grid), visible))
    assert shape.complete[visible].all() and np.isfinite(shape.probability).all()


def test_nothing_is_invented_where_nothing_was_seen():
    assert not complete(Evidence.of(bench(), np.zeros((10, 10, 10), bool))).probability.any()


def test_diffusion_samples_differ_but_repeat_with_the_seed():
    evidence = seen(bench(), crate(bench()))
    first, again, other = (complete(evidence, "diffusion", 4, s).probability for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_sampling_with_the_exact_denoiser_draws_from_the_prior():
    """Two shapes, all empty or all full, and full three times in four."""
    points = 200

    def denoise(noisy, step):
        odds = np.log(3) + 2 * np.sqrt(SIGNAL[step]) / (1 - SIGNAL[step]) * noisy.sum(axis=1)
        return np.repeat((1 + np.tanh(odds / 2))[:, None] / 2, points, axis=1)

    random = np.random.default_rng(0)
    drawn = sample(denoise, random.standard_normal((2000, points)))[:, 0]
    assert np.mean(drawn > 0.5) == pytest.approx(0.75, abs=0.05)
    assert np.mean(abs(drawn - 0.5) > 0.45) > 0.95
    assert SIGNAL[-1] == pytest.approx(4.04e-5, rel=0.01)  # as in Ho, Jain and Abbeel (2020)
    noisy = add_noise(np.ones(9999), random.standard_normal(9999), SIGNAL[-1])
    assert noisy.std() == pytest.approx(1, 0.05)


def test_unusable_models_are_refused(tmp_path):
    evidence = seen(bench(), crate(bench()))
    with pytest.raises(InputError, match="one-pass, diffusion"):
        complete(evidence, "onepass")
    with pytest.raises(InputError, match="samples"):
        complete(evidence, samples=0)
    with pytest.raises(InputError, match="--solver voxel"):
        complete(evidence, SHIPPED / "one-pass-wideband.onnx")
    (tmp_path / "cut.onnx").write_bytes((SHIPPED / "one-pass-voxel.onnx").read_bytes()[:9999])
    with pytest.raises(InputError, match=r"cut\.onnx is not a readable"):
        complete(evidence, tmp_path / "cut.onnx")
    newer = onnx.load(SHIPPED / "one-pass-voxel.onnx")
    onnx.helper.set_model_props(newer, {"format": "ris-hil completion 3"})
    onnx.save(newer, tmp_path / "newer.onnx")
    with pytest.raises(InputError, match="completion 3"):
        complete(evidence, tmp_path / "newer.onnx")


def test_completion_imports_nothing_heavy():
    code = (
        "import sys, hil.completion.complete as c; c.load_model('one-pass');"
        "print(*{'torch', 'scipy', 'numba', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_real_shapes_from_measurements(data, tmp_path):
    found = score(data / "shapes" / "test.npz", tmp_path, every=32, workers=1)
    assert found["objects"] >= 5 and found["lower_by"] > 0.5
