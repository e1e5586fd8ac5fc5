import numpy as np
import pytest

import hil


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize(
    "flaws", [{}, {"dead_share": 0.2, "miswired": "transposed", "neighbours": {"x": [0.1, -0.2]}}]
)
def test_it_is_the_sum_of_every_element(flaws, rotation):
    tables = {
        "surface": {"profile": "open-source-ris", "rotation": rotation},
        "receiver": {"profile": "keysight-pna", "start": 5.3e9, "stop": 5.8e9, "points": 5},
        "simulation": flaws,
    }
    with hil.load_bench(tables) as bench:
        world, frequencies_hz = bench.stand_in.world, bench.receiver.frequencies_hz
        static, paths = world.scene.channel(frequencies_hz, 0.0, 0.0)
        assert not paths.flags.writeable
        for pattern in np.random.default_rng(0).integers(2, size=(5, 16, 16), dtype="u1"):
            each = paths * world.flaws.reflection(pattern.ravel(), frequencies_hz)
            error = world.s21_of(pattern, frequencies_hz, 0.0) - static - each.sum(axis=0)
            assert abs(error).max() < 1e-4 * abs(each).max()
