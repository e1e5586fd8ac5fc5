"""How well each solver finds the visible part, on simulated measurements of real shapes.

python benchmarks/sensing_accuracy.py [--objects N] [--only voxel|wideband|drivers|trust]
"""

import argparse
from dataclasses import replace

import numpy as np
from common import DATA, scratch, table

from hil.files.shapes import read_shape_set
from hil.sensing.reconstruct import reconstruct
from hil.sensing.solve import find_visible
from hil.sim.scenes.room.objects import Body
from hil.studies import sensing_setting as setting
from hil.studies.sensing.no_surface import sense_without_surface
from hil.studies.sensing.scores import f_score, iou
from hil.studies.sensing.trial import run_trial

SHAPES = DATA / "shapes" / "test.npz"
SEED = 2000


def spread(count):
    shapes = read_shape_set(SHAPES)
    return [
        shapes[i] for i in np.sort(np.random.default_rng(SEED).permutation(len(shapes))[:count])
    ]


def random_reflection(count, rng):
    model = setting.paper_surface()
    return model.reflection(model.random_patterns(count, rng), setting.PAPER_HZ)[..., 0]


def mean(values):
    return f"{np.mean(values):.3f} ± {1.96 * np.std(values) / np.sqrt(len(values)):.3f}"


def calibration(confidence, right):
    """Rows: of the voxels given each range of confidence, how many were right."""
    confidence, right = np.concatenate(confidence, axis=None), np.concatenate(right, axis=None)
    band = np.digitize(confidence, [0.1, 0.5, 0.9])
    shares = [f"{right[band == b].mean():.3f}" if (band == b).any() else "-" for b in range(4)]
    table(["Confidence", "under 0.1", "0.1 to 0.5", "0.5 to 0.9", "over 0.9"], [["True", *shares]])


def voxel(count):
    layout, rng = setting.paper_layout(), np.random.default_rng(SEED)
    objects = list(setting.paper_objects(spread(count), layout.region, SEED))
    truths = [layout.shadows.visible(occupied) for _, occupied in objects]
    kinds = np.array([body.shape.category for body, _ in objects])
    rows, by_kind, confidence = [], [], []
    for patterns in (100, 200):
        reflection = random_reflection(patterns, rng)
        measured = [setting.measure_voxels(layout, o, reflection, rng) for _, o in objects]
        found = [find_visible(m) for m in measured]
        scores = np.array([iou(f.visible, t) for f, t in zip(found, truths, strict=True)])
        refused = sum(not f.check.trusted for f in found)
        rows.append([patterns, "voxel", len(scores), mean(scores), refused])
        by_kind.append([patterns, *(f"{scores[kinds == k].mean():.2f}" for k in np.unique(kinds))])
        confidence += [f.confidence for f in found]
        some = range(0, len(objects), 4)
        for method in ("gamp", "metasketch"):
            scores = [iou(find_visible(measured[i], method).visible, truths[i]) for i in some]
            rows.append([patterns, method, len(scores), mean(scores), "-"])
        bare = [sense_without_surface(layout, objects[i][1], patterns, rng) for i in some]
        scores = [iou(b, truths[i]) for b, i in zip(bare, some, strict=True)]
        rows.append([patterns, "no surface", len(scores), mean(scores), "-"])
    table(["K", "Method", "Objects", "Visible IoU", "Refused"], rows)
    table(["K", *np.unique(kinds)], by_kind)
    calibration(confidence, truths * 2)


def bodies(count, region, rng):
    return [Body.inside(s, region, rng.uniform(0, 360), rng=rng) for s in spread(count)]


def wideband(count):
    from scipy.spatial import KDTree

    rng = np.random.default_rng(SEED)
    reflection, rows, confidence, near = random_reflection(200, rng), [], [], []
    cases = (
        ("rough", 20, 1, {}),
        ("rough", 10, 6, {}),
        ("rough, 1 cm errors, 5% dead", 20, 3, {"position_error_m": 0.01, "dead_share": 0.05}),
    )
    for name, grid, fewer, flaws in cases:
        layout, ours, plain, refused = setting.paper_layout(grid=grid), [], [], 0
        for body in bodies(max(count // fewer, 2), layout.region, rng):
            measurement, surface_m = setting.measure_body(layout, body, reflection, rng, **flaws)
            found, back = reconstruct(measurement), find_visible(measurement, "backprojection")
            ours.append(f_score(layout.region, found.arrays["visible"], surface_m))
            plain.append(f_score(layout.region, back.visible, surface_m))
            refused += not found.summary["trusted"]
            if fewer == 1:
                confidence.append(found.arrays["confidence"])
                near.append(
                    KDTree(surface_m).query(layout.region.centres_m, distance_upper_bound=0.3)[0]
                    < 1
                )
        rows.append([name, grid, len(ours), mean(ours), mean(plain), refused])
    table(["Surface", "Grid", "Objects", "F-score", "Back-projection", "Refused"], rows)
    calibration(confidence, near)


def drivers(count):
    rng, rows = np.random.default_rng(SEED), []
    for surface in ("pin-32x32-2bit", "open-source-ris"):
        scores = []
        for seed, shape in enumerate(spread(max(count // 16, 2)), SEED):
            scene = {
                "file": str(SHAPES.resolve()),
                "pick": shape.name,
                "heading": rng.uniform(0, 360),
            }
            with scratch() as folder:
                trial = run_trial(folder, scene, surface, seed=seed)
            region, visible = trial.shape.region, trial.shape.arrays["visible"]
            scores.append(
                [f_score(region, visible, trial.room.surface_m, d) for d in (0.1, 0.2, 0.3)]
            )
        rows.append([surface, len(scores), *map(mean, np.transpose(scores))])
    table(["Through the drivers", "Objects", "F within 0.1 m", "0.2 m", "0.3 m"], rows)


def trust(count):
    layout, rng = setting.paper_layout(), np.random.default_rng(SEED)
    reflection, passed = random_reflection(200, rng), {}
    for body in bodies(max(count // 16, 2), layout.region, rng):
        narrow = setting.measure_voxels(layout, body.occupancy(layout.region), reflection, rng)
        wide = setting.measure_body(layout, body, reflection, rng)[0]
        cases = {"rough object at one frequency": wide.at_centre_frequency()}
        few = replace(wide, reflection=wide.reflection[:24], response=wide.response[:24])
        for name, m in (("one frequency", narrow), ("wideband", wide), ("24 patterns", few)):
            noise = rng.normal(size=(*m.response.shape, 2)) @ [1, 1j]
            cases[f"shuffled, {name}"] = replace(m, response=rng.permutation(m.response))
            cases[f"noise, {name}"] = replace(m, response=noise)
        for name, measurement in cases.items():
            passed.setdefault(name, []).append(find_visible(measurement).check.trusted)
    table(["Bad data", "Cases", "Gave a shape"], [[n, len(p), sum(p)] for n, p in passed.items()])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (voxel, wideband, drivers, trust)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=16, help="377 is the whole test set")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.objects)
