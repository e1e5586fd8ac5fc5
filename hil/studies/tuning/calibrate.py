"""`hil study calibrate`: what [calibrate] finds in seeded rooms whose faults are known."""

import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.file import Geometry
from hil.campaign.runner import run_campaign
from hil.rf.calibration import load_calibration
from hil.rf.orders import shuffles, turns
from hil.rf.surface import SurfaceModel
from hil.sim.scenes.link import LinkScene
from hil.sim.simulation import Simulation
from hil.sim.world import World
from hil.studies.tuning.rooms import CABLE_DELAY_S, FREQUENCY_HZ, Rooms

_ORDERS = turns(16, 16) | shuffles(16, 16)
_FLAWS = {"dead_share": 0.02, "drift": 30, "noise_figure": 20}
_POSITION_ERROR_M = 0.03
_NEIGHBOURS = {"x": [0.05, 0.0], "y": [0.15, -0.1]}  # not the profile's, so that it must be found


def score_calibrations(seeds: range) -> dict[str, Any]:
    """Each room twice: wired as drawn, and in one of the wrong orders with `check_order`."""
    sound = [_calibrated(seed, None) for seed in seeds]
    miswired = [_calibrated(seed, list(_ORDERS)[seed % len(_ORDERS)]) for seed in seeds]
    counts = ("dead", "dead_missed", "falsely_dead", "false_findings")
    levels = (
        "held_out_error_db",
        "delay_error_ns",
        "drawn_state_error",
        "state_error",
        "neighbour_error",
    )
    return {
        **{key: sum(room[key] for room in sound) for key in counts},
        "median": {key: np.median([room[key] for room in sound]) for key in levels},
        "worst": {key: max(room[key] for room in sound) for key in levels},
        "wrong_orders": Counter(room["order"] for room in miswired),
    }


def state_error(world: World, model: SurfaceModel, frequency_hz: float = FREQUENCY_HZ) -> float:
    """Rms by which `model` misses the changes between each element's true states, as a share."""
    at_hz = np.array([frequency_hz])
    codes = world.model.states.spread(32, frequency_hz)[:, None].repeat(model.element_count, axis=1)
    tables = world.flaws.alone(codes, at_hz), model.states.reflect(codes, at_hz)
    truth, known = (table - table.mean(axis=0) for table in tables)
    return float(np.linalg.norm(truth - known) / np.linalg.norm(truth))


def _calibrated(seed: int, order: str | None) -> dict[str, Any]:
    rooms = Rooms(
        flaws=_FLAWS | {"neighbours": _NEIGHBOURS} | ({"miswired": order} if order else {})
    )
    with tempfile.TemporaryDirectory() as name, rooms.bench(seed, Path(name)) as bench:
        assert isinstance(bench.stand_in, Simulation)
        world, link = bench.stand_in.world, bench.stand_in.scene
        assert isinstance(link, LinkScene)
        tx, rx = np.random.default_rng(seed).normal(link.antennas_m, _POSITION_ERROR_M).tolist()
        typed = bench.file.tables.model_copy(update={"geometry": Geometry(tx=tx, rx=rx)})
        bench.file = replace(bench.file, tables=typed)
        out = Path(name) / "run.h5"
        results = run_campaign({"calibrate": {"check_order": bool(order)}}, bench, out)["results"]
        calibration = load_calibration(out)
    verdict, dead = results["verdict"], calibration.acts_as.max(axis=1) == 0
    if order is None:
        return {
            "dead": world.flaws.dead.sum(),
            "dead_missed": (world.flaws.dead & ~dead).sum(),
            "falsely_dead": (dead & ~world.flaws.dead).sum(),
            "false_findings": sum(
                not text.startswith(("Dead", "Check those")) for text in verdict["findings"]
            ),
            "held_out_error_db": results["fit"]["error_db"],
            "delay_error_ns": 1e9 * abs(calibration.cable_delay_s - CABLE_DELAY_S),
            "neighbour_error": np.linalg.norm(
                np.subtract(
                    [*results["calibration"]["neighbours"].values()], [*_NEIGHBOURS.values()]
                )
            ),
            "drawn_state_error": state_error(world, world.model),
            "state_error": state_error(world, calibration.apply(world.model)),
        }
    if calibration.order_is_open:
        named = any(order in text for text in verdict["findings"])
        return {"order": "left_open" if named else "missed"}
    if np.allclose(calibration.positions_m, world.model.positions_m[_ORDERS[order]]):
        return {"order": "put_right"}
    if not np.allclose(calibration.positions_m, calibration.drawn_m):
        return {"order": "wrongly_corrected"}
    named = any(order in text for text in verdict["not_checked"])
    return {"order": "named_as_not_checked" if named else "missed"}
