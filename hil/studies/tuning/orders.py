"""`hil study orders`: how often calibration changes an order that was right, or mends a wrong one.

To afford hundreds of benches, each one's fit is taken from the simulator's truth with noise added,
and not measured. The inspection of that fit is the job's own.
"""

import tempfile
from collections import Counter
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.bench.bench import load_bench
from hil.rf.decibels import amplitude_of
from hil.rf.orders import shuffles, turns
from hil.sim.simulation import Simulation
from hil.sim.world import World
from hil.studies.executor import open_executor
from hil.studies.tuning.rooms import FREQUENCY_HZ
from hil.tuning.calibrate import moves
from hil.tuning.calibrate.affine import Affine
from hil.tuning.calibrate.inspection import Inspection

TYPED_ERROR_M = 0.3  # each typed position is off by up to this much, in any direction
_SHIFT, _SHIFT_ERROR = 0.2, 0.06  # of the antenna's distance: as asked, and the operator's error
_FIT_ERROR_DB = -20.0
# Rows, columns and tiles.
_BOARDS = ((16, 16, 1), (8, 8, 1), (8, 12, 1), (8, 8, 3), (4, 4, 1), (4, 8, 1), (4, 4, 3))


def score_orders(seeds: range, workers: int | None = None) -> dict[str, Any]:
    with open_executor(workers=workers) as executor:
        sound = list(executor.map(outcomes, seeds, repeat(False)))
        miswired = list(executor.map(outcomes, seeds[: len(seeds) // 5], repeat(True)))
    return {
        f"{name}, {evidence}": Counter(both[n] for both in group)
        for name, group in (("sound", sound), ("miswired", miswired))
        for n, evidence in enumerate(("typed positions", "antenna moved"))
    }


def outcomes(seed: int, miswired: bool) -> list[str]:
    """Of one bench: from typed positions alone, and with the antenna moved."""
    rng, (rows, columns, tiles) = np.random.default_rng([seed, 9]), _BOARDS[seed % len(_BOARDS)]
    orders = turns(rows, columns) | shuffles(rows, columns)
    order = str(rng.choice(list(orders))) if miswired else None
    flaws = {"miswired": order, "miswired_board": seed % tiles} if order else {}
    with tempfile.TemporaryDirectory() as folder:
        profile = Path(folder) / "board.toml"
        profile.write_text(
            tomli_w.dumps({"rows": rows, "columns": columns, "frequency": FREQUENCY_HZ})
        )
        surface = [{"profile": "open-source-ris" if rows == 16 else profile}] * tiles
        scene = {"distance": [1, 5], "static": 0.0}
        simulation = {"seed": seed, "dead_share": 0.02, "scene": scene} | flaws
        bench = load_bench({"surface": surface, "simulation": simulation})
    assert isinstance(bench.stand_in, Simulation)
    world, link, model = bench.stand_in.world, bench.stand_in.scene, bench.model
    sites = np.arange(model.element_count)
    if order:
        board = np.flatnonzero(model.board_of == seed % tiles)
        sites[board] = board[orders[order]]
    typed_m = link.antennas_m + [_within(rng, TYPED_ERROR_M) for _ in range(2)]
    fit, moved = _fit(world, sites, rng), {}
    for move in moves.moves_for(model):
        shift = _SHIFT * np.eye(3)[move.axis] + _within(rng, _SHIFT_ERROR)
        first_m = link.antennas_m[1]
        link.places_m[link.receivers[0], 0] = first_m + shift * np.linalg.norm(first_m)
        link.changed()
        choices = model.random_patterns(moves.PATTERNS * tiles, rng).reshape(-1, len(sites))
        values = [world.s21_of(choice, np.array([FREQUENCY_HZ]), 0.0) for choice in choices]
        moved[move.axis] = choices, np.array(values)
    seen = (Inspection(model, np.array([FREQUENCY_HZ]), fit, True, typed_m, m) for m in ({}, moved))
    return [_outcome(each, sites, order) for each in seen]


def _within(rng: np.random.Generator, radius: float) -> np.ndarray:
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction) * radius * rng.random() ** (1 / 3)


def _fit(world: World, sites: np.ndarray, rng: np.random.Generator) -> Affine:
    at_hz = np.array([FREQUENCY_HZ])
    static, waves = world.scene.channel(at_hz, 0.0, 0.0)
    states = world.flaws.alone(np.arange(2)[:, None].repeat(len(sites), axis=1), at_hz)
    step = (waves * (states[1] - states[0]))[sites, 0] / 2
    noise = amplitude_of(_FIT_ERROR_DB) * np.sqrt(np.mean(abs(step) ** 2))
    step = step + noise * rng.normal(size=(len(step), 2)) @ [1, 1j] / np.sqrt(2)
    return Affine(
        static, (step[None, :, None] * [-1, 1]).astype(np.complex64), np.array([noise**2])
    )


def _outcome(seen: Inspection, sites: np.ndarray, order: str | None) -> str:
    found = seen.order
    if found.is_open:
        return "left_open"
    if found.is_changed:
        return "put_right" if np.array_equal(found.sites, sites) else "wrongly_corrected"
    if order:
        return "named_as_not_checked" if order in found.unchecked else "missed"
    return "left_as_it_is" if found.fits_geometry else "left_with_a_doubt_of_geometry"
