"""Measure an object in the simulated room, through the drivers, and score the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from hil.bench.bench import load_bench
from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.output import check_new, new_file
from hil.files.settings import suggest
from hil.sensing.inputs import region_of
from hil.sensing.reconstruct import Reconstruction
from hil.sim.scenes.room.scene import Room
from hil.sim.simulation import Simulation
from hil.studies.sensing.scores import f_score, iou, shape_error

Tables = dict[str, dict[str, Any]]
_ANALYSER = {"profile": "keysight-pna", "power": "0 dBm", "if_bandwidth": "10 kHz"}
_FLAWS = {"cable_delay": "12 ns", "cable_gain": "-4 dB", "drift": "2 deg", "dead_share": 0.01}
TURNING = 0.85  # of the region, for an object whose corners must stay in it as it turns
# For each surface: its bench, and the region that it is asked to image.
BENCHES: dict[str, tuple[Tables, dict[str, Any]]] = {
    "pin-32x32-2bit": (
        {
            "receiver": _ANALYSER | {"start": "2.7 GHz", "stop": "3.3 GHz", "points": 16},
            "geometry": {"tx": [-2.12, 0.0, 2.12], "rx": [2.0, 0.0, 0.0]},
        },
        {"roi_center": [0.0, 0.0, 2.5], "roi_size": 3.0, "grid": 20},
    ),
    "open-source-ris": (
        {
            "receiver": _ANALYSER | {"start": "5.15 GHz", "stop": "5.875 GHz", "points": 21},
            "geometry": {"tx": [-0.5, 0.0, 0.5], "rx": [0.6, 0.0, 0.0]},
        },
        {"roi_center": [0.0, 0.0, 1.0], "roi_size": 1.0, "grid": 10, "cable_delay": "12 ns"},
    ),
}


@dataclass(frozen=True, eq=False)
class Trial:
    run: Path
    shape: Reconstruction
    room: Room

    @property
    def scores(self) -> dict[str, float]:
        assert self.room.body is not None
        region, arrays = self.shape.region, self.shape.arrays
        truth = self.room.body.occupancy(region)
        skin_m = self.room.surface_m
        if self.shape.summary["views"] > 1:
            skin_m = self.room.body.triangles_m.mean(axis=1)
        return {
            "f_score": f_score(region, arrays["visible"], skin_m, min(region.size_m) / 10),
            "iou": iou(arrays["complete"], truth),
            "error": shape_error(arrays["complete"], truth),
            "error_of_visible_alone": shape_error(arrays["visible"], truth),
        }


def trial_tables(
    scene: dict[str, Any],
    surface: str = "pin-32x32-2bit",
    patterns: int = 200,
    seed: int = 0,
    views: int = 1,
) -> tuple[Tables, Tables]:
    """The bench's and the campaign's."""
    if surface not in BENCHES:
        raise InputError(
            f"No simulated room is laid out for this surface. {suggest(surface, BENCHES)}"
        )
    tables, region = BENCHES[surface]
    sense, size_m = region | {"patterns": patterns}, region["roi_size"]
    if views > 1:
        sense["angles"] = [360 * view / views for view in range(views)]
        tables = tables | {
            "positioner": {"profile": "scpi", "carries": "object", "limits": [0, 360]}
        }
        size_m *= TURNING
    room = {"kind": "room", "center": region["roi_center"], "size": size_m} | scene
    simulation = {"seed": seed, **_FLAWS, "scene": room}
    return {"surface": {"profile": surface}, **tables, "simulation": simulation}, {"sense": sense}


def run_trial(
    folder: Path,
    scene: dict[str, Any],
    surface: str = "pin-32x32-2bit",
    patterns: int = 200,
    seed: int = 0,
    overwrite: bool = False,
    views: int = 1,
) -> Trial:
    """Leaves sense-bench.toml, sense.toml and sense.h5. `scene` has the simulated room's keys."""
    bench_path, campaign_path, out = (
        folder / n for n in ("sense-bench.toml", "sense.toml", "sense.h5")
    )
    bench_tables, campaign_tables = trial_tables(scene, surface, patterns, seed, views)
    files = {bench_path: bench_tables, campaign_path: campaign_tables}
    for path in (*files, out):
        check_new(path, overwrite)
    for path, contents in files.items():
        with new_file(path, overwrite) as scratch:
            scratch.write_text(tomli_w.dumps(contents), encoding="utf-8")
    with load_bench(bench_path) as bench:
        run_campaign(campaign_path, bench, out, overwrite=overwrite)
    assert isinstance(bench.stand_in, Simulation)
    with open_run(out) as run:
        summary, arrays = run.need_result("shape")
    return Trial(out, Reconstruction(region_of(summary), summary, arrays), bench.stand_in.scene)
