"""`hil study chamber`: repeat the Bochum chamber measurements on simulated benches.

S. Tewes, M. Heinrichs, K. Weinberger, R. Kronberger, A. Sezgin, "A comprehensive dataset of
RIS-based channel measurements in the 5GHz band", VTC2023-Spring.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.bench.bench import Bench, load_bench
from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.output import new_file
from hil.files.tables import read_table
from hil.rf.propagation import direction
from hil.tuning.spectrum import NoSignal

MHZ = 5375
HORN_DBI = float(np.interp(MHZ, [5000, 6000], [16.35, 17.61]))
AMPLIFIER_DB = 16.8
_PLACE = ("ant1_deg", "ant1_m", "ant2_deg", "ant2_m")
_TURNTABLE_PLACE = (0.0, 3.0, 45.0, 3.0)
# All off, each element once, and two checks.
_CAMPAIGN = {"frequency": f"{MHZ} MHz", "budget": 259, "method": "elements"}

Place = tuple[float, ...]


def compare_with_chamber(data: Path, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Write a bench file for each geometry into `out`, and run the search on each.

    `data` holds s21_magnitude.csv and turntable_5375mhz.csv.
    """
    levels = read_levels(data / "s21_magnitude.csv")
    turned = read_table(
        data / "turntable_5375mhz.csv", ["surface_deg", "all_off", "max_elementwise"]
    )
    constants = _constants(levels)

    def write(name: str, tables: dict[str, Any]) -> Path:
        with new_file(out / name, overwrite) as scratch:
            scratch.write_text(tomli_w.dumps(tables), encoding="utf-8")
        return out / name

    def search(bench: Bench | Path, name: str, best_db: float, off_db: float) -> dict[str, float]:
        path = out / "runs" / f"{name}.h5"
        with suppress(NoSignal):  # the turntable takes the antennas behind the surface
            run_campaign(campaign, bench, path, overwrite=overwrite)
        with open_run(path) as run:
            found = run.need_result("optimise").summary
        return {
            "measured_db": best_db,
            "simulated_db": found["level_db"],
            "all_off_measured_db": off_db,
            "all_off_simulated_db": found["start_db"],
        }

    # Only magnitudes were published, so the states are taken to be opposite in phase.
    states = {"gains": [constants["off_db"], constants["on_db"]], "phases": [0, 180]}
    write("bochum.toml", {"rows": 16, "columns": 16, "pitch": ["25 mm", "20 mm"], "states": states})
    campaign = write("elements.toml", {"optimise": _CAMPAIGN})
    geometries = []
    for place, traces in levels.items():
        if "max_elementwise" in traces:
            name = "{:g}deg-{:g}m-to-{:g}deg-{:g}m".format(*place)
            path = write(f"{name}.toml", _bench(place, constants["leakage_db"]))
            found = search(path, name, traces["max_elementwise"], traces["all_off"])
            geometries.append({"place": place, "specular": _is_specular(place), **found})
    tables = _bench(_TURNTABLE_PLACE, constants["leakage_db"]) | {"positioner": {"profile": "scpi"}}
    turntable = []
    with load_bench(write("turntable.toml", tables)) as bench:
        columns = (turned.numbers(name) for name in ("surface_deg", "max_elementwise", "all_off"))
        for angle_deg, best_db, off_db in zip(*columns, strict=True):
            bench.home_deg = angle_deg
            found = search(bench, f"turntable{angle_deg:+g}deg", best_db, off_db)
            turntable.append({"angle_deg": angle_deg, **found})
    return {"constants": constants, "geometries": geometries, "turntable": turntable}


def errors(rows: list[dict[str, Any]], prefix: str = "") -> dict[str, float]:
    """Simulated less measured, over some of the comparison's rows."""
    error = np.array([row[f"{prefix}simulated_db"] - row[f"{prefix}measured_db"] for row in rows])
    return {
        "count": len(error),
        "mean_db": error.mean(),
        "rms_db": np.sqrt(np.mean(error**2)),
        "worst_db": error[abs(error).argmax()],
    }


def summarise(comparison: dict[str, Any]) -> dict[str, Any]:
    geometries, turntable = comparison["geometries"], comparison["turntable"]
    aside = [row for row in geometries if not row["specular"]]
    # Beyond this, one antenna sees the surface at more than 60 degrees from its normal.
    facing = [row for row in turntable if -15 <= row["angle_deg"] <= 60]
    return {
        "constants": comparison["constants"],
        "optimised": errors(aside),
        "optimised_specular": errors([row for row in geometries if row["specular"]]),
        "all_off": errors(aside, "all_off_"),
        "turntable_within_60_degrees": errors(facing),
        "turntable_beyond": errors([row for row in turntable if row not in facing]),
    }


def read_levels(path: Path) -> dict[Place, dict[str, float]]:
    table = read_table(path, [*_PLACE, "trace", str(MHZ)])
    levels: dict[Place, dict[str, float]] = {}
    places = np.array([table.numbers(name) for name in _PLACE]).T.tolist()
    for place, trace, level_db in zip(
        places, table.texts("trace"), table.numbers(str(MHZ)), strict=True
    ):
        levels.setdefault(tuple(place), {})[trace] = float(level_db)
    needed = {"all_off", "all_on", "metal_plate", "no_surface"}
    if any(needed - traces.keys() for traces in levels.values()):
        raise InputError(f"{path}: each geometry needs the traces {', '.join(sorted(needed))}.")
    searched = {_is_specular(p) for p, traces in levels.items() if "max_elementwise" in traces}
    if len(searched) < 2:
        raise InputError(f"{path}: max_elementwise is needed at specular and other geometries.")
    return levels


def _is_specular(place: Place) -> bool:
    return place[0] == -place[2]


def _constants(levels: dict[Place, dict[str, float]]) -> dict[str, float]:
    """The three numbers taken from the data, for all geometries. None is a search's result."""
    specular = [traces for place, traces in levels.items() if _is_specular(place)]
    found = {
        f"{state}_db": [traces[f"all_{state}"] - traces["metal_plate"] for traces in specular]
        for state in ("off", "on")
    }
    found["leakage_db"] = [traces["no_surface"] - AMPLIFIER_DB for traces in levels.values()]
    return {name: round(float(np.median(values)), 2) for name, values in found.items()}


def _bench(place: Place, leakage_db: float) -> dict[str, Any]:
    tx, rx = ((place[i + 1] * direction(place[i])).round(4).tolist() for i in (0, 2))
    scene = {"antenna_gain": round(HORN_DBI, 2), "echoes": 0, "leakage": leakage_db}
    return {
        "surface": {"profile": "bochum.toml"},
        "receiver": {"profile": "keysight-pna", "frequency": f"{MHZ} MHz", "if_bandwidth": "1 kHz"},
        "geometry": {"tx": tx, "rx": rx},
        "simulation": {"cable_gain": AMPLIFIER_DB, "scene": scene},
    }
