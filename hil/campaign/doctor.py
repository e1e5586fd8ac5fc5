"""Check every device of a bench, and say what to fix."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.campaign.dry_run import time_receivers
from hil.campaign.link_check import check_link
from hil.devices import RecordedReceiver
from hil.errors import HilError
from hil.files.settings import FileOrDict

_SHOWN = ("identity", "settings", "adjusted", "status", "unconfirmed")


@dataclass
class Finding:
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def attempt(self, check: Callable[[], dict[str, Any]]) -> None:
        try:
            self.facts |= check()
        except HilError as error:
            self.problems.append(str(error))


def doctor(bench_file: FileOrDict | Bench) -> dict[str, Any]:
    """Facts and problems by device. RF is on for the link's check, at the bench's own level."""
    bench = bench_file
    if not isinstance(bench, Bench):
        bench = Bench(BenchFile.load(bench).impatient())
    with closing(bench):
        failures = bench.open_each()
        findings = {name: Finding() for name in bench.devices}
        for name, device in bench.devices.items():
            if name in failures:
                findings[name].problems.append(str(failures[name]))
                continue
            description = device.describe()
            findings[name].facts = {key: description[key] for key in _SHOWN if description.get(key)}
            if check := _CHECKS.get(bench.roles[name]):
                findings[name].attempt(partial(check, bench, device))
        needed = [name for name in findings if bench.roles[name] not in ("camera", "positioner")]
        live = bench.has_receiver and not isinstance(bench.receiver, RecordedReceiver)
        if live and not any(findings[name].problems for name in needed):
            link = findings["link"] = Finding()
            link.attempt(partial(check_link, bench, link.problems))
    return {
        "ok": not any(finding.problems for finding in findings.values()),
        "data": bench.stand_in.describe()["kind"] if bench.stand_in else "devices",
        "devices": {
            name: finding.facts | {"problems": list(dict.fromkeys(finding.problems))}
            for name, finding in findings.items()
        },
    }


def _surface(bench: Bench, surface: Any) -> dict[str, Any]:
    times_s = []
    for pattern in surface.model.random_patterns(5, np.random.default_rng(0)):
        start_s = bench.clock.now()
        surface.send(pattern)
        surface.wait()
        times_s.append(bench.clock.now() - start_s)
    surface.confirm()
    return {"round_trip_ms": 1e3 * float(np.median(times_s))}


def _receiver(bench: Bench, receiver: Any) -> dict[str, Any]:
    taking_s, reading_s = time_receivers(bench, [receiver])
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
