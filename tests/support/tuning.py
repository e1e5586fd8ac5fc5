"""Benches and campaigns for the tuning tests."""

import numpy as np
import tomli_w

from hil.bench.bench import load_bench
from hil.campaign.runner import run_campaign

SWEEP = {"profile": "keysight-pna", "start": "5.5 GHz", "stop": "5.6 GHz", "points": 11}
GEOMETRY = {"tx": [-0.3, 0.5, 1.6], "rx": [1.6, 0.1, 2.0]}
CENTRE_HZ = np.array([5.55e9])


def write_bench(folder, profile=None, name="bench.toml", **tables):
    """A simulated bench with the Open Source RIS, or with `profile` at 5.55 GHz."""
    if profile:
        (folder / "surface.toml").write_text(tomli_w.dumps({"frequency": 5.55e9} | profile))
    surface = {"profile": "surface.toml" if profile else "open-source-ris"}
    path = folder / name
    path.write_text(
        tomli_w.dumps({"surface": surface, "receiver": SWEEP, "simulation": {}} | tables)
    )
    return path


def write_campaign(folder, job, **keys):
    path = folder / f"{job}.toml"
    path.write_text(tomli_w.dumps({job: keys}))
    return path


def calibrate(folder, keys=None, **tables):
    """The run's summaries, and the world in which it ran."""
    campaign = write_campaign(folder, "calibrate", **keys or {})
    with load_bench(write_bench(folder, **tables)) as bench:
        summary = run_campaign(campaign, bench, folder / "calibration.h5", overwrite=True)
    return summary["results"], bench.stand_in.world


def state_error(world, model, frequencies_hz=CENTRE_HZ):
    """Rms by which `model` misses the changes between each element's true states, as a share."""
    count = model.element_count
    truth = [
        world.flaws.reflection(np.full(count, state), frequencies_hz)
        for state in range(model.state_count)
    ]
    truth, known = np.stack(truth, axis=1), model.state_reflections(frequencies_hz)
    truth, known = (table - table.mean(axis=1, keepdims=True) for table in (truth, known))
    return np.linalg.norm(truth - known) / np.linalg.norm(truth)
