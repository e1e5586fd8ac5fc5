"""The optimiser on channels that Sionna RT traced, against the best pattern of the true link."""

import sys
from importlib.util import find_spec

import numpy as np
from common import scratch, table

import hil
from hil.rf.propagation import direction
from hil.sim.world import THERMAL_DBM_HZ
from hil.studies.tuning.optimum import best_level, true_terms

BUDGETS = (24, 48, 300)
PLACEMENTS = int(sys.argv[1]) if sys.argv[1:] else 6
HZ, SNR_DB, BANDWIDTH_HZ = 5.55e9, 30, 1e3
VNA = {"profile": "keysight-pna", "start": 5.5e9, "stop": 5.6e9, "points": 11, "power": 0}
ROOM = """<scene version="2.1.0">
<bsdf type="itu-radio-material" id="walls">
<string name="type" value="concrete"/><float name="thickness" value="0.2"/></bsdf>
<shape type="obj" id="room"><string name="filename" value="room.obj"/>
<boolean name="face_normals" value="true"/><ref id="walls" name="bsdf"/></shape></scene>"""
# The surface stands 5 cm off a wall. The last figures are the antennas' distances from it.
SCENES = {
    "Street canyon": ("simple_street_canyon", [0, 9.52, 5], [0, -1, 0], (4, 15)),
    "Concrete room, 10 x 10 x 3 m": ("room.xml", [0, -4.95, 1.5], [0, 1, 0], (1, 5)),
    "Metal box, 10 x 10 x 5 m": ("box", [0, -4.95, 1.5], [0, 1, 0], (1, 5)),
}


def shortfall_db(bench, folder, keys):
    """Rays that miss the surface are blocked: they would hide a poor search behind their level."""
    world, at_hz = bench.stand_in.world, np.array([HZ])
    world.scene.static = lambda pair, wavenumbers: np.zeros(len(wavenumbers))
    world.scene.changed()
    terms, best = true_terms(world, HZ)[1], best_level(world, HZ)
    floor_db = THERMAL_DBM_HZ + 10 * np.log10(BANDWIDTH_HZ)
    world.noise_figure_db = 10 * np.log10(terms.var(axis=1).sum()) - SNR_DB - floor_db
    campaign = {"optimise": {"frequency": HZ} | keys}
    hil.run_campaign(campaign, bench, folder / "run.h5", overwrite=True)
    reached = abs(world.s21_of(world.pattern(np.inf), at_hz, 0.0)[0])
    random = np.sqrt(abs(terms.mean(axis=1).sum()) ** 2 + terms.var(axis=1).sum())
    return 20 * np.log10(best / reached), 20 * np.log10(best / random)


def main():
    import trimesh

    rows = []
    with scratch() as folder:
        (folder / "room.xml").write_text(ROOM)
        trimesh.creation.box(bounds=[[-5, -5, 0], [5, 5, 3]]).export(folder / "room.obj")
        for name, (file, origin, facing, range_m) in SCENES.items():
            scene = {"kind": "raytrace", "origin": origin, "facing": facing, "antenna_gain": 10}
            scene["samples"] = 10_000  # enough for so few faces
            scene["file"] = folder / file if file.endswith(".xml") else file
            scores = []
            for seed in range(PLACEMENTS):
                rng = np.random.default_rng(seed)
                towards = direction(rng.uniform(-60, 60, 2), rng.uniform(-15, 15, 2))
                tx_m, rx_m = rng.uniform(*range_m, (2, 1)) * towards
                tables = {
                    "surface": {"profile": "open-source-ris"},
                    "receiver": VNA | {"if_bandwidth": BANDWIDTH_HZ},
                    "geometry": {"tx": tx_m, "rx": rx_m},
                    "simulation": {"seed": seed, "scene": scene | {"cache": folder / "rays"}},
                }
                scores.append(
                    [shortfall_db(hil.load_bench(tables), folder, {"budget": n}) for n in BUDGETS]
                )
            short_db, possible_db = np.transpose(scores)
            spreads = [f"{np.median(db):.2f} ({db.max():.2f})" for db in short_db]
            rows.append([name, f"{np.median(possible_db):.1f}", *spreads])
    header = ["Scene", "Best pattern over a random one (dB)"]
    table([*header, *(f"Short of the best after {count} (dB)" for count in BUDGETS)], rows)


if __name__ == "__main__":
    if find_spec("sionna") is None:
        print("Not run: this needs the raytrace extra.")
        sys.exit()
    main()
