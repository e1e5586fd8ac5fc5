"""Run the beam loop with several predictors under the same conditions.

In each round every predictor runs once. A model belongs to one site, so a simulated bench keeps its
seed, and each round is the traffic of another hour. On a real bench the predictors take turns to go
first.
"""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hil.beam.select import SelectBeams
from hil.bench.bench import Bench, opened
from hil.bench.file import BenchFile
from hil.campaign.job import Campaign
from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.output import check_new
from hil.files.settings import FileOrDict, Place, parse_toml
from hil.sim.clock import VirtualClock
from hil.studies.beam.truth import has_truth, truth_of
from hil.studies.tuning.compare import CONFIDENCE, interval, with_keys

MEASURES = {
    "power_percent": "True share of the best beam's power (%)",
    "level_db": "Held beam's level, as the probes tell it (dB)",
    "probes": "Probes a user and frame",
    "by_camera_percent": "Frames in which a track led (%)",
}
_ROUND_S = 3600.0
# A few rounds give an interval that reaches past what is possible.
_POSSIBLE = {"power_percent": (0, 100), "probes": (0, np.inf), "by_camera_percent": (0, 100)}
_ANY = (-np.inf, np.inf)


@dataclass(frozen=True)
class PredictorComparison:
    methods: list[str]
    simulated: bool
    measures: dict[str, np.ndarray]  # each (methods, rounds), under a key of MEASURES

    def summary(self) -> dict[str, Any]:
        def mean(values: np.ndarray, possible: tuple[float, float] = _ANY) -> dict[str, float]:
            found = interval(values).clip(*possible).tolist()
            return dict(zip(("mean", "low", "high"), found, strict=True))

        methods: dict[str, dict[str, Any]] = {name: {} for name in self.methods}
        for key, values in self.measures.items():
            for n, method in enumerate(methods.values()):
                method[key] = mean(values[n], _POSSIBLE.get(key, _ANY))
                method[f"{key}_against_first"] = mean(values[n] - values[0]) if n else None
        about = {"rounds": self.measures["probes"].shape[1], "simulated": self.simulated}
        return about | {"confidence": CONFIDENCE, "methods": methods}


def compare_predictors(
    campaign: str | os.PathLike[str],
    bench: FileOrDict,
    methods: Sequence[str | type],
    out: str | os.PathLike[str],
    rounds: int = 10,
    overwrite: bool = False,
) -> PredictorComparison:
    """Run a [beam] campaign file with each of `methods` as its predictor, in each round."""
    loaded, file = Campaign.load(campaign), BenchFile.load(bench)
    if not isinstance(job := loaded.job, SelectBeams) or not (job.frames or job.duration):
        raise loaded.place.error("predictors are compared on a [beam] with `frames` or `duration`.")
    named = Place.of({"methods": list(methods)}, "methods")
    names = parse_toml(named)["methods"]
    if rounds < 2 or not names or len(set(names)) < len(names):
        raise InputError("A comparison needs at least 2 rounds, and each method once.")
    paths = {
        (n, number): Path(out) / f"round-{number}-method-{n}.h5"
        for number in range(rounds)
        for n in np.roll(np.arange(len(names)), -number).tolist()
    }
    for path in paths.values():
        check_new(path, overwrite)
    variants = [with_keys(loaded, {"predictor": name}, named.objects) for name in names]
    simulated, found = file.tables.simulation is not None, {}
    with nullcontext() if simulated else opened(Bench(file)) as real:
        with opened(real or Bench(file)) as first:  # so that a wrong name is refused at once
            if not first.has_receiver:
                raise InputError("Predictors are compared by their probes: add a [receiver].")
            for each in variants:
                each.job.prepare(first, each.place)
        for (n, number), path in paths.items():
            with opened(real or Bench(file)) as site:
                if isinstance(site.clock, VirtualClock):
                    site.clock.sleep(_ROUND_S * (number + 1))
                run_campaign(variants[n], site, path, overwrite=overwrite)
                found[n, number] = _measures(path, Path(campaign), site)
    measures = {
        key: np.array([[found[n, r][key] for r in range(rounds)] for n in range(len(names))])
        for key in MEASURES
        if all(key in each for each in found.values())
    }
    return PredictorComparison(names, simulated, measures)


def _measures(path: Path, campaign: Path, bench: Bench) -> dict[str, float]:
    """One that a run cannot give is left out: a level, say, where no radio was ever heard."""
    with open_run(path) as run:
        users = [user for decision in run.notes("decision") for user in decision["users"]]
        found = {"probes": len(run) / max(len(users), 1)}
    led = sum(user["state"] == "camera" for user in users)
    found["by_camera_percent"] = 100 * led / max(len(users), 1)
    heard = [user["power_db"] for user in users if user["state"] in ("camera", "coast")]
    if power := sum(10 ** (level_db / 10) for level_db in heard if level_db is not None):
        found["level_db"] = 10 * np.log10(power / len(users))
    if has_truth(bench) and (truth := truth_of(path, campaign, bench)).active.any():
        found["power_percent"] = 100 * truth.power_share
    return found
