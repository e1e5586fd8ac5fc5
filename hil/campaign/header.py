"""What a run says about itself, and whether a bench still matches it."""

import hashlib
import time
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from hil.bench.bench import Bench
from hil.campaign.engine import matching_part
from hil.campaign.job import Campaign
from hil.files.jsontext import from_json, to_json
from hil.files.secrets import redact


def _model_digest(bench: Bench) -> str:
    model = bench.model
    parts = (model.positions_m, model.states.values.real, model.states.values.imag)
    # Rounded, so that another machine's last bit does not count as a change.
    return hashlib.sha256(b"".join((p.round(6) + 0.0).tobytes() for p in parts)).hexdigest()[:16]


def describe_layout(bench: Bench) -> dict[str, Any]:
    """What is known of a bench without opening it."""
    model = bench.model
    return {
        "bench_path": bench.file.place.path.resolve(),
        "bench": redact(bench.file.place.text),
        "geometry": bench.geometry.model_dump(),
        "shape": model.shape,
        "surface": {
            "name": model.name,
            "pitch_m": model.pitch_m,
            "frequency_hz": model.frequency_hz,
            "diodes_on": model.diodes_on,
            "max_diodes_on": model.max_diodes_on,
            "digest": _model_digest(bench),
        },
        "cable_delay_s": bench.calibration.cable_delay_s if bench.calibration else None,
        "devices": {},
        "stand_in": None,
        "frequencies_hz": [],
        "sample_rate_hz": None,
        "phase": "none",
        "unit": "1",
    }


def describe_bench(bench: Bench) -> dict[str, Any]:
    description = describe_layout(bench) | {
        "devices": {name: device.describe() for name, device in bench.devices.items()},
        "stand_in": bench.stand_in.describe() if bench.stand_in else None,
    }
    if bench.has_receiver:
        for name in ("frequencies_hz", "sample_rate_hz", "phase", "unit"):
            description[name] = getattr(bench.receiver, name)
    return from_json(to_json(description))


def describe_job(campaign: Campaign | None, total: int | None) -> dict[str, Any]:
    started_s = time.time()
    return {
        "software": f"ris-hil {version('ris-hil')}",
        "started": datetime.fromtimestamp(started_s, UTC).isoformat(timespec="milliseconds"),
        "started_unix_s": started_s,
        "total": total,
        "job": campaign.name if campaign else "script",
        "settings": campaign.job.model_dump(mode="json") if campaign else {},
        "campaign_path": str(campaign.place.path.resolve()) if campaign else None,
        "campaign": redact(campaign.place.text) if campaign else "",
    }


def differences(header: dict[str, Any], bench: Bench) -> list[str]:
    """How the bench differs from the one that began the run. A new port or address is no change."""
    then, now = _comparable(header), _comparable(describe_bench(bench))
    return [
        f"{key} was {str(then.get(key))[:80]}, and is now {str(now.get(key))[:80]}"
        for key in sorted(then.keys() | now.keys())
        if then.get(key) != now.get(key)
    ]


def _comparable(description: dict[str, Any]) -> dict[str, Any]:
    groups = {name: matching_part(device) for name, device in description["devices"].items()}
    groups |= {"geometry": description["geometry"], "stand-in": description["stand_in"] or {}}
    flat = {
        f"{group} {key}": value for group, part in groups.items() for key, value in part.items()
    }
    return flat | {
        "the list of frequencies": description["frequencies_hz"],
        "the surface's layout and calibration": description["surface"]["digest"],
    }
