"""Check every device of a bench, and say what to fix."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.campaign.dry_run import time_receiver
from hil.campaign.engine import Engine
from hil.control import Control
from hil.errors import HilError

_SHOWN = ("identity", "settings", "adjusted", "status")
_REPEATS = 6
_MIN_EFFECT_DB = 9.0  # as a ratio of variances, chance passes this about once in ten thousand


@dataclass
class Finding:
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def attempt(self, check: Callable[[], dict[str, Any]]) -> None:
        try:
            self.facts |= check()
        except HilError as error:
            self.problems.append(str(error))


def examine(bench_file: str | os.PathLike[str]) -> dict[str, Any]:
    """Facts and problems by device. RF is on for a few dozen sweeps, at the bench's own level."""
    with closing(Bench(_impatient(BenchFile.load(Path(bench_file))))) as bench:
        failures = bench.open_each()
        findings = {name: Finding() for name in bench.devices}
        for name, device in bench.devices.items():
            if name in failures:
                findings[name].problems.append(str(failures[name]))
                continue
            description = device.describe()
            findings[name].facts = {key: description[key] for key in _SHOWN if description.get(key)}
            if check := _CHECKS.get(name.rstrip("0123456789")):
                findings[name].attempt(partial(check, bench, device))
        needed = [name for name in findings if name.startswith(("surface", "receiver", "source"))]
        if bench.has_receiver and not any(findings[name].problems for name in needed):
            link = findings["link"] = Finding()
            link.attempt(partial(_link, bench, link.problems))
    return {
        "ok": not any(finding.problems for finding in findings.values()),
        "devices": {name: f.facts | {"problems": f.problems} for name, f in findings.items()},
    }


def _impatient(file: BenchFile) -> BenchFile:
    """The operator is watching, and would rather hear of a missing device than wait for it."""
    limits = file.tables.limits.model_copy(update={"patience": 0.0})
    return replace(file, tables=file.tables.model_copy(update={"limits": limits}))


def _surface(bench: Bench, surface: Any) -> dict[str, Any]:
    times_s = []
    for _ in range(5):
        start_s = bench.clock.now()
        surface.send(surface.model.random_patterns(1, np.random.default_rng(0))[0])
        surface.wait()
        times_s.append(bench.clock.now() - start_s)
    surface.confirm()
    return {"round_trip_ms": 1e3 * float(np.median(times_s))}


def _receiver(bench: Bench, receiver: Any) -> dict[str, Any]:
    taking_s, reading_s = time_receiver(bench)
    return {"sweep_ms": 1e3 * taking_s, "read_out_ms": 1e3 * reading_s, "phase": receiver.phase}


def _camera(bench: Bench, camera: Any) -> dict[str, Any]:
    frames = [frame for _ in range(3) if (frame := camera.read())]
    if not frames:
        raise HilError(f"{camera.name}: the video holds no frame.")
    image = frames[-1].image
    if image.max() < 8:
        raise HilError(f"{camera.name}: the picture is black. Check the lens cap and the exposure.")
    return {
        "picture": f"{image.shape[1]} x {image.shape[0]}",
        "frame_rate_hz": camera.frame_rate_hz,
    }


_CHECKS = {"surface": _surface, "receiver": _receiver, "camera": _camera}


def _link(bench: Bench, problems: list[str]) -> dict[str, Any]:
    """Unlike patterns take turns, so that drift counts as noise and not as their effect."""
    model = bench.model
    patterns = model.random_patterns(_REPEATS, np.random.default_rng(1))
    for uniform in (0, 1):
        merit = np.zeros((1, model.element_count, model.state_count))
        merit[..., uniform * model.state_count // 2] = 1
        patterns[uniform] = model.best_patterns(merit)[0]
    rounds = _REPEATS if bench.receiver.sweep_time_s < 1 else 3
    engine = Engine(bench, Control(), lambda kind, text: problems.append(text))
    traces = np.array([trace for _, trace in engine.traces(np.tile(patterns, (rounds, 1, 1)))])
    engine.hold(patterns[0])
    if bench.receiver.sample_rate_hz:
        traces = np.sqrt((np.abs(traces) ** 2).mean(axis=1, keepdims=True))
    elif bench.receiver.phase != "coherent":
        traces = np.abs(traces)
    traces = traces.astype(complex).reshape(rounds, len(patterns), -1)
    noise = traces.var(axis=0, ddof=1).mean()
    effect = traces.mean(axis=0).var(axis=0, ddof=1).mean()
    level_db, noise_db, effect_db = 10 * np.log10(
        np.maximum([(np.abs(traces) ** 2).mean(), noise, effect], 1e-30)
    )
    if effect_db - noise_db + 10 * np.log10(rounds) < _MIN_EFFECT_DB:
        problems.append(
            "Switching the surface does not change the signal. Check that the board has power, "
            "that both antennas face it, that the sweep covers its band, and the RF cables. "
            "If the signal is weak, narrow the IF bandwidth. A distant link that is heard only "
            "through an aimed beam also fails this check."
        )
    return {"level_db": level_db, "noise_db": noise_db, "effect_of_switching_db": effect_db}
