"""Run several searches under the same conditions, and give their differences with intervals.

In each round every method runs once. A simulated bench is a new seeded room in each round, the same
for all methods. On a real bench the methods take turns to go first, so that drift favours none.
Differences are taken within a round, and their intervals are Student's.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hil.bench.bench import Bench, opened
from hil.bench.file import BenchFile
from hil.campaign.job import Campaign
from hil.campaign.runner import resume, run_campaign
from hil.campaign.store.journal import journal_path
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.secrets import redact
from hil.files.settings import FileOrDict, Place, parse_toml
from hil.tuning.optimise.job import Optimise
from hil.tuning.spectrum import NoSignal

CONFIDENCE = 0.95
Method = str | Callable[..., Any]


@dataclass(frozen=True)
class Comparison:
    """Scores are the campaign's: higher is better, in dB unless a user's function gives them."""

    methods: list[str]
    simulated: bool
    unit: str
    final: np.ndarray  # (methods, rounds) score of the check
    start: np.ndarray  # (methods, rounds) score with every element off
    best_so_far: np.ndarray  # (methods, rounds, budget)
    measurements: np.ndarray  # (methods, rounds)
    above_noise: np.ndarray  # (methods, rounds)

    def summary(self) -> dict[str, Any]:
        def mean(values: np.ndarray) -> dict[str, float]:
            return dict(zip(("mean", "low", "high"), map(float, interval(values)), strict=True))

        return {
            "rounds": self.final.shape[1],
            "simulated": self.simulated,
            "confidence": CONFIDENCE,
            "methods": {
                name: {
                    "score": mean(self.final[n]),
                    "over_all_off": mean(self.final[n] - self.start[n]),
                    "against_first": mean(self.final[n] - self.final[0]) if n else None,
                    "measurements": self.measurements[n].mean(),
                    "rounds_in_noise": int((~self.above_noise[n]).sum()),
                }
                for n, name in enumerate(self.methods)
            },
        }


def interval(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis, and the low and high ends of its interval."""
    count, mean = len(values), values.mean(axis=0)
    half = stdtrit(count - 1, (1 + CONFIDENCE) / 2) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return np.array([mean, mean - half, mean + half])


def compare(
    campaign: FileOrDict,
    bench: FileOrDict,
    methods: Sequence[Method],
    out: str | os.PathLike[str],
    rounds: int = 10,
) -> Comparison:
    """Run an [optimise] campaign with each method in each round.

    Args:
        campaign: Its file, or its table as a dict. Its own `method` is not used.
        bench: Its file, or its tables as a dict.
        methods: Each as the key `method` takes it, or a function `search(session, budget)`.
        out: The folder for the runs. Those already there are kept, and unfinished ones resumed.
        rounds: At least 2.
    """
    loaded, file = Campaign.load(campaign), BenchFile.load(bench)
    if not isinstance(job := loaded.job, Optimise) or job.keep:
        raise loaded.place.error("methods are compared on an [optimise] campaign, without `keep`.")
    named = Place.of({"methods": list(methods)}, "methods")
    names = parse_toml(named)["methods"]
    if rounds < 2 or not names or len(set(names)) < len(names):
        raise InputError("A comparison needs at least 2 rounds, and each method once.")
    simulation = file.tables.simulation
    results: dict[tuple[int, int], dict[str, Any]] = {}
    with opened(Bench(file)) if simulation is None else nullcontext() as real:

        def room(number: int) -> Bench:
            seed = int((simulation or {}).get("seed", 0)) + number
            return real or Bench(file.simulated_with({"seed": seed}))

        def variant(name: str, number: int) -> Campaign:
            return with_keys(loaded, {"method": name, "seed": job.seed + number}, named.objects)

        with opened(
            room(0)
        ) as first:  # so that a wrong name is refused before anything is measured
            for each in (variant(name, 0) for name in names):
                each.job.prepare(first, each.place)
        for number in range(rounds):
            for n in np.roll(np.arange(len(names)), -number).tolist():
                path = Path(out) / f"round-{number}-method-{n}.h5"
                results[n, number] = _result(
                    variant(names[n], number), room(number), path, job.budget
                )

    def gathered(key: str) -> np.ndarray:
        return np.array([[results[n, r][key] for r in range(rounds)] for n in range(len(names))])

    unit = "dB" if job.combine in (None, "min", "sum") else ""
    keys = ("final", "start", "best_so_far", "measurements", "above_noise")
    return Comparison(names, simulation is not None, unit, *map(gathered, keys))


def with_keys(campaign: Campaign, keys: dict[str, Any], objects: Mapping[str, Any]) -> Campaign:
    table = {
        k: v for k, v in parse_toml(campaign.place)[campaign.name].items() if k.lower() not in keys
    }
    changed = Place.of({campaign.name: table | keys}, "campaign")
    objects = {**campaign.place.objects, **objects}
    return Campaign.parse(replace(changed, path=campaign.place.path, objects=objects))


def _result(campaign: Campaign, bench: Bench, path: Path, budget: int) -> dict[str, Any]:
    with suppress(NoSignal):  # which the result says too
        if not path.exists() and not journal_path(path).exists():
            run_campaign(campaign, bench, path)
        elif not _is_complete(campaign, bench, path):
            objects = list(campaign.place.objects.values())
            resume(path, bench, campaign={"objects": objects})
    with open_run(path) as run:
        summary, arrays = run.need_result("optimise")
    scores = arrays["scores"]
    best = np.maximum.accumulate(scores)
    return {
        "final": scores[-1],
        "start": scores[int(arrays["baseline"])],
        "best_so_far": np.pad(best, (0, budget - len(best)), "edge"),
        "measurements": len(scores),
        "above_noise": summary["above_noise"],
    }


def _is_complete(campaign: Campaign, bench: Bench, path: Path) -> bool:
    with open_run(path) as run:
        texts = redact(campaign.place.text), redact(bench.file.place.text)
        if (run.campaign_text, run.bench_text) != texts:
            raise InputError(
                f"{path} is of another campaign, bench or method. Choose another folder."
            )
        return run.result("optimise") is not None
