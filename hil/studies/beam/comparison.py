"""The loop beside itself with its cameras covered, over several seeds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from hil.studies.beam.trial import COVERED, LoopTrial, merged, modem
from hil.studies.beam.truth import LoopTruth


def with_interval(values: Sequence[float]) -> str:
    """The mean and, for several seeds, half of Student's 95% interval for it."""
    mean, count = np.mean(values), len(values)
    if count == 1:
        return f"{mean:.2f}"
    return f"{mean:.2f} +- {stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / count**0.5:.2f}"


def compare_with_covered(
    trials: Iterable[LoopTrial],
    lags_ms: Sequence[int],
    variants: Mapping[str, dict[str, Any]] = {},
    **keys: Any,
) -> dict[str, Any]:
    """Each trial has been calibrated. It runs with the analyser, and with a modem for each lag.

    `variants` are further runs with the analyser: each one's name, and its own campaign keys.
    """
    receivers: dict[str, dict[str, Any]] = {"analyser": {}}
    receivers |= {f"modem_{lag}_ms": modem(lag / 1e3) for lag in lags_ms}
    runs: dict[str, list[dict[str, float]]] = {}
    for trial in trials:
        for receiver, changes in receivers.items():
            for name, light in ((receiver, {}), (f"{receiver}_covered", COVERED)):
                truth = trial.run(name=name, changes=merged(changes, light), **keys)
                runs.setdefault(name, []).append(_figures(truth))
        for name, own in variants.items():
            runs.setdefault(name, []).append(_figures(trial.run(name=name, **keys, **own)))
    return {
        name: {key: with_interval([run[key] for run in each]) for key in each[0]}
        for name, each in runs.items()
    }


def _figures(truth: LoopTruth) -> dict[str, float]:
    return {
        "rate_percent": 100 * truth.share,
        "power_percent": 100 * truth.power_share,
        **({} if truth.on_air is None else {"power_percent_on_air": 100 * truth.on_air}),
        **({} if truth.outage_s is None else {"outage_s": truth.outage_s}),
        **({} if truth.shut_s is None else {"outage_s_of_the_best_beam": truth.shut_s}),
        "probes_over_frames_with_a_radio": truth.probes_while_on,
        "knocks_reported": truth.knocks,
    }
