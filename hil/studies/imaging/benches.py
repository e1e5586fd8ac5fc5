"""Random benches, rooms and finishes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hil.rf.antennas import horn
from hil.rf.propagation import LIGHT_M_S, direction
from hil.rf.scattering import Layout
from hil.rf.surface import SurfaceModel
from hil.rf.voxels import Region, triple
from hil.sensing.limits import path_span_m
from hil.sensing.wideband.lattice import rough_count
from hil.sim.scenes.room.optics import Material, Wall
from hil.studies.sensing_setting import WIDEBAND_HZ, paper_layout

Random = np.random.Generator
MAX_FREQUENCIES, MAX_ENTRIES = 32, 16e6  # of a random bench, and of its matrix: both for speed


class SweptBench(NamedTuple):
    layout: Layout
    frequencies_hz: np.ndarray
    reflection: np.ndarray  # (K, M), of random patterns


def draw_bench(kind: str, random: Random) -> SweptBench:
    """`kind` is "paper", "small" for one Open Source RIS, or "other"."""
    layout, frequencies_hz, patterns, bits = paper_layout(grid=20), WIDEBAND_HZ, 200, 2
    while kind != "paper":
        layout, centre_hz, band_hz, bits = _layout(kind == "small", random)
        count = (
            int(np.ceil(band_hz * path_span_m(layout) / LIGHT_M_S * random.uniform(1.05, 1.7))) + 1
        )
        frequencies_hz = centre_hz + band_hz * np.linspace(-0.5, 0.5, count)
        patterns = int(random.choice([48, 64, 100, 130, 200, 200, 200, 200, 300]))
        entries = rough_count(layout, frequencies_hz) * count * patterns
        outside = layout.region.index_of(layout.rx_m) < 0
        if outside and count <= MAX_FREQUENCIES and entries < MAX_ENTRIES:
            break
    turns = random.integers(2**bits, size=(patterns, len(layout.elements_m))) / 2**bits
    return SweptBench(layout, frequencies_hz, np.exp(2j * np.pi * turns).astype(np.complex64))


def _layout(small: bool, random: Random) -> tuple[Layout, float, float, int]:
    """Also the band's centre and width, and the elements' bits."""
    if small:
        elements_m = SurfaceModel.ideal(16, 16, 0.02, 1, 5.5e9).positions_m * [1, 0.65, 1]
        side_m, bits = random.choice([1, 1, random.uniform(0.6, 1.4)]), 1
        range_m = side_m * random.uniform(0.9, 1.4) if random.random() < 0.6 else 1.0
        range_m, centre_hz, band_hz = max(range_m, side_m / 2 + 0.3), 5.5125e9, 0.725e9
    else:
        rows = int(random.choice([12, 16, 20, 24, 28, 32]))
        columns = rows if random.random() < 0.7 else int(random.choice([16, 24, 32]))
        elements_m = SurfaceModel.ideal(rows, columns, 0.05, 2, 3e9).positions_m
        side_m, bits = random.uniform(1.2, 3.2), int(random.choice([1, 2, 2]))
        range_m = max(side_m * random.uniform(0.8, 1.4), side_m / 2 + 0.5)
        centre_hz, band_hz = 3e9, random.choice([0.6e9, random.uniform(0.3e9, 1.2e9)])
    shares = np.ones(3) if random.random() < 0.7 else random.uniform(0.5, 1, 3)
    size_m = side_m * shares / shares.max()
    aside_deg = random.normal(0, [12, 7]) * (0.4 if small else 1) * (random.random() < 0.6)
    center_m = range_m * direction(*aside_deg)
    center_m[2] = max(center_m[2], size_m[2] / 2 + side_m / 4)
    beside = [random.uniform(0.15, 1), random.normal(0, 0.12), max(0, random.normal(0, 0.15))]
    rx_m = range_m * np.array(beside) + [center_m[0], 0, 0]
    tx_m = (
        direction(random.uniform(-55, 30), random.normal(0, 10))
        * range_m
        * random.uniform(0.6, 1.3)
    )
    region = Region(triple(center_m), triple(size_m), (20, 20, 20))
    return Layout(elements_m, tx_m, rx_m, region), centre_hz, band_hz, bits


def draw_walls(layout: Layout, random: Random) -> list[Wall]:
    """None, a floor, or most of a room."""
    kind, region = random.random(), layout.region
    if kind < 0.42:
        return []
    ends_m = np.vstack(
        [region.low_m, region.high_m, layout.rx_m - 0.1, layout.rx_m + 0.1, layout.elements_m]
    )
    low_m, high_m = ends_m.min(axis=0), ends_m.max(axis=0)
    material = Material(permittivity=random.uniform(2.5, 8) if random.random() < 0.95 else None)
    scale_m = max(region.size_m) if random.random() < 0.5 else 3.0
    floor = Wall(1, low_m[1] - scale_m * random.choice([0, random.uniform(0, 0.3)]), material)
    gaps_m = scale_m * random.uniform((0.05, 0.1, 0.2, 0.1), (0.5, 1, 1.2, 1.2))
    places_m = np.array([high_m[1], high_m[0], low_m[0], high_m[2]]) + gaps_m * [1, 1, -1, 1]
    others = [Wall(a, at_m, material) for a, at_m in zip((1, 0, 0, 2), places_m, strict=True)]
    return [floor, *(wall for wall in others if kind > 0.55 and random.random() < 0.9)]


def draw_material(random: Random) -> Material:
    kind = random.choice(4, p=[0.47, 0.35, 0.06, 0.12])
    slight = float(np.exp(random.uniform(np.log(0.003), np.log(0.3))))
    roughness = (0.0, slight, random.uniform(0.3, 1), 1.0)[kind]
    metal = kind == 3 or random.random() < 0.6
    return Material(roughness, None if metal else random.uniform(1.8, 10), even=bool(kind == 3))


def draw_flaws(bench: SweptBench, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Where the receiver truly is, and the true (M, F) wave that the elements pass on."""
    layout, frequencies_hz, _ = bench
    if random.random() > 0.4:
        return layout.rx_m, layout.feed(frequencies_hz)
    error_m, count = (
        0.1 * LIGHT_M_S / frequencies_hz.mean() * random.random(),
        len(layout.elements_m),
    )
    tx_m, rx_m = np.array([layout.tx_m, layout.rx_m]) + random.normal(0, error_m, (2, 3))
    gains = horn(layout.elements_m, tx_m, random.uniform(3, 14))
    gains = gains * (random.random(count) > random.uniform(0, 0.04))
    gains = gains * np.exp(1j * random.normal(0, random.uniform(0, 0.15), count))
    return rx_m, replace(layout, tx_m=tx_m).feed(frequencies_hz) * gains[:, None].astype("c8")
