"""The ray-traced scene against the method of images, over a metal floor."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import hil
from hil.errors import InputError

HZ = np.array([5.45e9, 5.55e9])
K = 2 * np.pi * HZ / 299_792_458
HEIGHT_M = 1.2


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("floor"), tmp_path / "floor")


def two_rays(antenna_m, points_m, exponent):
    """A vertical antenna's image in a conductor has the antenna's own sign."""
    image_m = np.array(antenna_m) * [1, -1, 1] - [0, 2 * HEIGHT_M, 0]
    rays_m = np.array([antenna_m, image_m])[:, None] - points_m
    length_m = np.linalg.norm(rays_m, axis=-1, keepdims=True)
    pattern = abs(rays_m[..., 2:] / length_m) ** (exponent / 2)
    return (pattern * np.exp(-1j * K * length_m) / length_m).sum(axis=0)


@pytest.mark.parametrize("traced", [False, True], ids=["from the cache", "by Sionna"])
def test_each_leg_is_a_direct_ray_and_the_floors(folder, monkeypatch, traced):
    if traced:
        pytest.importorskip("sionna.rt", reason="needs the raytrace extra")
        shutil.rmtree(folder / "raytrace-cache")
    else:
        monkeypatch.setitem(sys.modules, "sionna", None)
    bench = hil.load_bench(folder / "bench.toml")
    static, elements = bench.stand_in.scene.channel(HZ, 0, 0)
    tx_m, rx_m, points_m = bench.geometry.tx, bench.geometry.rx, bench.model.positions_m
    cascade = 0.025**2 / (4 * np.pi) * two_rays(tx_m, points_m, 1) * two_rays(rx_m, points_m, 1)
    np.testing.assert_allclose(elements, cascade, atol=0.005 * abs(cascade).max())
    np.testing.assert_allclose(static, two_rays(tx_m, [rx_m], 0)[0] / (2 * K), rtol=0.005)


@pytest.mark.parametrize(
    ("file", "old", "new"), [("floor.obj", "50 0", "50 0.5"), ("bench.toml", "3.0]", "3.001]")]
)
def test_the_cache_never_answers_for_another_room(folder, monkeypatch, file, old, new):
    monkeypatch.setitem(sys.modules, "sionna", None)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=r"not in the cache .* ris-hil\[raytrace\]"):
        hil.load_bench(folder / "bench.toml")
