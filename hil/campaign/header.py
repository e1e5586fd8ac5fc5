"""What a run says about itself, and whether a bench still matches it."""

import hashlib
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.job import Campaign
from hil.campaign.recovery import matching_part
from hil.campaign.schema import with_fields
from hil.files.jsontext import from_json, to_json
from hil.files.secrets import redact
from hil.rf.surface import SurfaceModel, model_to_arrays

_LISTS = ("surfaces", "readings", "axes")
_NO_READING: dict[str, Any] = {
    "frequencies_hz": [],
    "sample_rate_hz": None,
    "phase": "none",
    "unit": "1",
}


def _describe_model(model: SurfaceModel) -> dict[str, Any]:
    parts = [model.positions_m, model.states.values.real, model.states.values.imag]
    parts += [
        p for p in (model.states.codes, model.beams and model.beams.patterns) if p is not None
    ]
    # Rounded, so that another machine's last bit does not count as a change.
    digest = hashlib.sha256(b"".join((p.round(6) + 0.0).tobytes() for p in parts)).hexdigest()[:16]
    layout = {"pattern_shape": model.pattern_shape, "code_type": np.dtype(model.code_dtype).str}
    return model_to_arrays(model)[0] | layout | {"digest": digest}


def _describe_layout(bench: Bench) -> dict[str, Any]:
    """What is known of a bench without opening it."""
    surfaces = {name: _describe_model(model) for name, model in bench.models.items()}
    return {
        "bench_path": bench.file.place.path.resolve(),
        "bench": redact(bench.file.place.text),
        "geometry": bench.geometry.model_dump(),
        "shape": bench.model.shape,
        "surface": next(iter(surfaces.values())),
        "surfaces": surfaces,
        "poses": {name: vars(pose) for name, pose in bench.poses.items()},
        "antennas": {name: bench.file.antennas_m(name) for name in bench.receivers},
        "mounts": {name: vars(mount) for name, mount in bench.mounts.items()},
        "cable_delay_s": bench.calibration.cable_delay_s if bench.calibration else None,
    }


def _describe_readings(readings: Mapping[str, Reading]) -> dict[str, Any]:
    """The first one's frequencies, which may be many, stand only at the top of the header."""
    described = {name: dict(vars(reading)) for name, reading in readings.items()}
    for name, reading in described.items():
        reading["parameter"] = name.removeprefix(reading["receiver"])[1:] or None
        del reading["name"]
    first = next(iter(described.values()), dict(_NO_READING))
    top = {key: first[key] for key in _NO_READING}
    del first["frequencies_hz"]
    return top | {"readings": described}


def describe_bench(bench: Bench) -> dict[str, Any]:
    description = _describe_layout(bench) | _describe_readings(bench.readings)
    description |= {
        "devices": {name: device.describe() for name, device in bench.devices.items()},
        "roles": bench.roles,
        "stand_in": bench.stand_in.describe() if bench.stand_in else None,
        "axes": {
            name: {"unit": getattr(axis, "unit", "degree")} for name, axis in bench.axes.items()
        },
    }
    return from_json(to_json(with_fields(description)))


def describe_import(
    bench: Bench, receiver: dict[str, Any], frequencies_hz: np.ndarray
) -> dict[str, Any]:
    """The header of traces that an instrument saved, for the bench's first surface."""
    reading = Reading("receiver", "receiver", "1", frequencies_hz, phase="coherent")
    header = _describe_layout(bench) | _describe_readings({"receiver": reading})
    header |= {
        "surfaces": {next(iter(bench.models)): header["surface"]},
        "devices": {"receiver": receiver},
        "roles": {"receiver": "receiver"},
        "stand_in": None,
        "axes": {},
    }
    return with_fields(header | describe_job(None, None) | {"job": "import"})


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
    then, now = comparable(header), comparable(describe_bench(bench))
    return [
        f"{key} was {str(then.get(key))[:80]}, and is now {str(now.get(key))[:80]}"
        # Only what was recorded: a later release may read more settings back.
        for key in sorted(then)
        if then[key] != now.get(key)
    ]


def comparable(description: dict[str, Any]) -> dict[str, Any]:
    """Whatever about a bench could change a reading, each under a name that a user can read."""
    groups = {name: matching_part(device) for name, device in description["devices"].items()}
    groups |= {"geometry": description["geometry"], "stand-in": description["stand_in"] or {}}
    flat = {
        f"{group} {key}": value for group, part in groups.items() for key, value in part.items()
    }
    for name, surface in description["surfaces"].items():
        flat[f"the layout and calibration of {name}"] = surface["digest"]
    for kind in ("poses", "antennas", "mounts"):
        flat |= {f"the placing of {n}": where for n, where in description.get(kind, {}).items()}
    flat["the list of devices"] = sorted(description["devices"])
    flat["the stand-in"] = (description["stand_in"] or {}).get("kind")
    # In order, since that is how a point holds them.
    flat |= {f"the list of {kind}": list(description[kind]) for kind in _LISTS}
    return flat | {"the list of frequencies": description["frequencies_hz"]}
