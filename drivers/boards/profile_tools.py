"""For whoever writes a profile: see what it means, start from a copy, and get a sketch to match."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from hil.devices import Context
from hil.drivers.boards import create_surface
from hil.drivers.boards.profile import SHIPPED, Profile, load_profile, shipped_profiles
from hil.drivers.boards.protocols import ReferenceSettings
from hil.errors import InputError
from hil.files.output import check_new, new_file
from hil.files.patterns import read_patterns

SKETCH = SHIPPED / "shift_register" / "shift_register.ino"
SHOWN_STATES = 16


def list_profiles() -> dict[str, str]:
    return {name: load_profile(name).settings.description for name in shipped_profiles()}


def explain_profile(name: str, pattern: str | None = None) -> dict[str, Any]:
    """The wiring, and the bytes for a pattern: the first in a file, or "ROW,COLUMN[,STATE]" for
    one element alone. By default that is the top left element, in the highest state."""
    profile = load_profile(name)
    model, settings = profile.model, profile.settings
    states = (
        model.beams.patterns[0]
        if model.beams and not pattern
        else _chosen_pattern(profile, pattern or "0,0")
    )
    if pattern and (problem := model.first_problem(states)):
        raise InputError(f"{pattern}: {problem[1]}.")
    board: Any = create_surface({"profile": name, "port": "unused"}, Context())
    codes = model.states.spread(SHOWN_STATES, model.frequency_hz or 0.0)
    reflections = model.states.at(model.frequency_hz or 0.0, codes)[:, 0]
    diodes = profile.wiring.diodes
    return {
        "name": profile.name,
        "description": settings.description,
        "unconfirmed": settings.unconfirmed,
        "rows": settings.rows,
        "columns": settings.columns,
        "polarisations": model.layers,
        "state_count": model.state_count,
        "pitch_m": model.pitch_m,
        "frequency_hz": model.frequency_hz,
        "protocol": profile.protocol.kind,
        "switch_time_s": board.switch_time_s,
        "states": [
            {
                "state": code,
                "diodes": diodes[code] if diodes else f"{code:0{settings.bits}b}",
                "gain_db": 20 * np.log10(abs(value)),
                "phase_deg": np.angle(value, True),
            }
            for code, value in zip(codes.tolist(), reflections, strict=True)
        ],
        "beams": len(model.beams.patterns) if model.beams else None,
        "wiring": None if profile.codec or model.beams else (profile.wiring.places + 1).tolist(),
        "library": bool(profile.codec and profile.codec.connection),
        "pattern": states.tolist(),
        "frames": [{"send": a.hex(), "reply": b.hex()} for a, b in board.frames(states)],
    }


def _chosen_pattern(profile: Profile, pattern: str) -> np.ndarray:
    model = profile.model
    if not re.fullmatch(r"\d{1,9}(, *\d{1,9}){1,2}", pattern):
        return read_patterns(Path(pattern), model.pattern_shape, model.state_count)[:1][0]
    row, column, state, *_ = *map(int, pattern.split(",")), model.state_count - 1
    if row >= model.shape[0] or column >= model.shape[1] or state >= model.state_count:
        raise InputError(
            f"{pattern}: {profile.name} has {model.shape[0]} rows, {model.shape[1]} columns and "
            f"{model.state_count} states, each counted from 0."
        )
    lines = model.group_of.reshape(model.shape)
    return model.patterns((lines == lines[row, column]) * state)[0]


def copy_profile(name: str, folder: Path, overwrite: bool = False) -> list[str]:
    """Copy a shipped profile, with its codec, or its measured table and that table's licence."""
    if name.lower() not in shipped_profiles():
        raise InputError(f"{name} is not shipped. Choose from: {', '.join(shipped_profiles())}.")
    sources = [*SHIPPED.glob(f"{name.lower()}.*"), *SHIPPED.glob(f"{name.lower()}-LICENSE*")]
    if codec := load_profile(name).codec:
        sources.append(codec.path)
    for source in sources:
        check_new(folder / source.name, overwrite)
    for source in sources:
        with new_file(folder / source.name, overwrite) as scratch:
            scratch.write_bytes(source.read_bytes())
    return [str(folder / source.name) for source in sources]


def write_sketch(name: str, folder: Path, overwrite: bool = False) -> Path:
    """The reference sketch, set up for this profile and named for its folder as Arduino asks."""
    profile = load_profile(name)
    protocol = profile.protocol
    if not isinstance(protocol, ReferenceSettings):
        raise InputError(f'{name} has its own firmware. The sketch is for kind = "reference".')
    values = {
        "PATTERN_BYTES": profile.wiring.byte_count,
        "TABLE_ENTRIES": protocol.table_size,
        "BAUD": protocol.baud,
        "IDLE_BYTE": "0xFF" if profile.settings.wiring.active_low else "0x00",
    }
    text = SKETCH.read_text(encoding="utf-8")
    for constant, value in values.items():
        text = re.sub(rf"(?<= {constant} = )\w+", str(value), text, count=1)
    path = folder / f"{folder.resolve().name}.ino"
    with new_file(path, overwrite) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path
