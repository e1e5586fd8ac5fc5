"""A board is data: its geometry, states, wiring and protocol, from a TOML profile."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hil import firmware_profiles
from hil.drivers.boards.framing import Framing
from hil.drivers.boards.protocols import KINDS, FramedSettings, LinkSettings, Settling
from hil.drivers.boards.wiring import Wiring, WiringSettings
from hil.errors import InputError
from hil.files.settings import Place, Settings, fold_keys, read_toml, suggest, validate
from hil.files.tables import read_table
from hil.files.units import Decibels, Degrees, Metres, RadioHertz
from hil.rf.propagation import LIGHT_M_S
from hil.rf.surface import StateTable, SurfaceModel, grid_positions

SHIPPED = Path(firmware_profiles.__file__).parent
MAX_SIDE = 256

Length = Annotated[Metres, Field(gt=0, le=1)]
Pitch = Annotated[
    tuple[Length, Length], BeforeValidator(lambda v: v if isinstance(v, list) else (v, v))
]


class StateSettings(Settings):
    # For each state, the outputs of one element in the order they are sent; 1 conducts.
    diodes: list[Annotated[str, Field(pattern="^[01]{1,8}$")]] | None = None
    phases: list[Degrees] | None = None
    gains: list[Annotated[Decibels, Field(ge=-200, le=60)]] | None = None
    table: str | None = None  # measured reflection against frequency
    max_diodes_on: int | None = Field(default=None, ge=0)


class ProfileSettings(Settings):
    version: int = Field(1, ge=1, le=1)
    description: str = ""
    unconfirmed: list[str] = []
    rows: int = Field(ge=1, le=MAX_SIDE)
    columns: int = Field(ge=1, le=MAX_SIDE)
    bits: int = Field(1, ge=1, le=4)
    frequency: Annotated[RadioHertz, Field(ge=1e6)] | None = None
    pitch: Pitch | None = None  # along x and y; half a wavelength if left out
    settling: Settling = 10e-6
    states: StateSettings = StateSettings()
    wiring: WiringSettings = WiringSettings()
    protocol: dict[str, Any] = {}


@dataclass(frozen=True)
class Profile:
    name: str
    text: str
    settings: ProfileSettings
    model: SurfaceModel
    wiring: Wiring
    protocol: LinkSettings


def shipped_profiles() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_profile(name: str, named_at: Place | None = None) -> Profile:
    """A shipped profile by name, or a TOML file relative to the file that names it."""
    refuse = named_at.error if named_at else InputError
    named_at = named_at or Place(Path("bench.toml"))
    if shipped := name.lower() in shipped_profiles():
        path = SHIPPED / f"{name.lower()}.toml"
    else:
        path = named_at.inputs.setdefault(name, named_at.resolve(name))
    if not path.is_file():
        if name.lower().endswith(".toml"):
            raise refuse(f"{path} does not exist. Check the path.")
        raise refuse(f'unknown profile "{name}". {suggest(name, shipped_profiles())}')
    table, place = read_toml(path)
    settings = validate(ProfileSettings, table, place)
    measured = None
    if written := settings.states.table:
        measured = place.resolve(written)
        if not shipped:
            measured = named_at.inputs.setdefault(f"{name}/{written}", measured)
    with _blaming(place.within("states")):
        diodes = _diodes(settings)
        states = _measured_states(measured, len(diodes)) if measured else _states(settings, diodes)
    with _blaming(place.within("wiring")):
        wiring = Wiring(settings.wiring, (settings.rows, settings.columns), diodes)
    with _blaming(place.within("protocol")):
        protocol = _protocol(fold_keys(settings.protocol), wiring, place.within("protocol"))
    stem = Path(name.replace("\\", "/")).stem.lower()
    with _blaming(place):
        model = _model(stem, settings, states, wiring, diodes)
    return Profile(stem, place.text, settings, model, wiring, protocol)


@contextmanager
def _blaming(place: Place) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise place.error(f"{str(error).rstrip('.')}.") from None


def _protocol(table: dict[str, Any], wiring: Wiring, place: Place) -> LinkSettings:
    framed = table.keys() & (FramedSettings.model_fields.keys() - LinkSettings.model_fields.keys())
    kind = str(table.get("kind", "framed" if framed else "reference")).lower()
    if kind not in KINDS:
        raise ValueError(f"unknown kind. {suggest(kind, KINDS)}")
    protocol = validate(KINDS[kind], table | {"kind": kind}, place)
    if isinstance(protocol, FramedSettings):
        Framing(protocol, wiring)
    return protocol


def _diodes(settings: ProfileSettings) -> list[str]:
    bits, states = settings.bits, settings.states
    diodes = states.diodes or [f"{state:0{bits}b}" for state in range(2**bits)]
    if not 2 ** (bits - 1) < len(diodes) <= 2**bits:
        raise ValueError(f"diodes lists {len(diodes)} states, but bits = {bits} means {2**bits}")
    if len(set(diodes)) < len(diodes) or len(set(map(len, diodes))) > 1:
        raise ValueError("the entries of diodes must differ, and be equally long")
    if states.table and (states.phases or states.gains):
        raise ValueError("table replaces phases and gains. Remove one or the other")
    return diodes


def _states(settings: ProfileSettings, diodes: list[str]) -> StateTable:
    phases, gains = settings.states.phases, settings.states.gains
    if any(given is not None and len(given) != len(diodes) for given in (phases, gains)):
        raise ValueError(f"phases and gains need a value for each of the {len(diodes)} states")
    values = StateTable.ideal(len(diodes)).values[:, 0]
    if phases:
        if 0 < np.ptp(phases) <= 2 * np.pi and not gains:
            raise ValueError("these phases look like radians. Give them in degrees")
        values = np.exp(1j * np.radians(phases))
    return StateTable(np.zeros(1), (values * 10 ** (np.array(gains or 0) / 20))[:, None])


def _measured_states(path: Path, count: int) -> StateTable:
    columns = [f"{quantity}_{state}" for state in range(count) for quantity in ("db", "deg")]
    table = read_table(path, ["mhz", *columns])
    frequencies_hz = table.numbers("mhz") * 1e6
    order = np.argsort(frequencies_hz)
    if not len(order) or not np.diff(frequencies_hz[order]).all():
        raise ValueError(f"{path} needs one row for each frequency")
    numbers = np.array([table.numbers(name)[order] for name in columns])
    values = 10 ** (numbers[::2] / 20) * np.exp(1j * np.radians(numbers[1::2]))
    return StateTable(frequencies_hz[order], values)


def _model(
    name: str, settings: ProfileSettings, states: StateTable, wiring: Wiring, diodes: list[str]
) -> SurfaceModel:
    if settings.pitch:
        pitch = settings.pitch
    elif settings.frequency:
        pitch = (LIGHT_M_S / settings.frequency / 2,) * 2
    else:
        raise ValueError("give the pitch of the elements, or a frequency for half-wave pitch")
    diodes_on = tuple(code.count("1") for code in diodes)
    limit = settings.states.max_diodes_on
    if limit is not None and min(diodes_on) * settings.rows * settings.columns > limit:
        raise ValueError(f"no pattern keeps to max_diodes_on = {limit}")
    return SurfaceModel(
        name=name,
        shape=wiring.shape,
        positions_m=grid_positions(*wiring.shape, pitch),
        pitch_m=pitch,
        states=states,
        frequency_hz=settings.frequency,
        groups=None if settings.wiring.control == "element" else wiring.line_of,
        diodes_on=diodes_on,
        max_diodes_on=limit,
    )
