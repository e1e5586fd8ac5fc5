"""A board is data: its geometry, states, wiring and protocol, from a TOML profile."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from hil import firmware_profiles
from hil.drivers.boards.beams import BeamFraming, BeamSettings, stored_beams
from hil.drivers.boards.codec import CodecFraming, PythonCodec, load_codec
from hil.drivers.boards.framing import Framing
from hil.drivers.boards.library import library_protocol
from hil.drivers.boards.protocols import KINDS, FramedSettings, ProtocolSettings, Settling
from hil.drivers.boards.states import StateSettings, diodes_of, read_states
from hil.drivers.boards.wiring import Wiring, WiringSettings
from hil.errors import InputError
from hil.files.settings import Place, Settings, fold_keys, read_toml, suggest, validate
from hil.files.units import Metres, RadioHertz
from hil.rf.elements import MAX_BITS, StateTable
from hil.rf.propagation import LIGHT_M_S
from hil.rf.surface import SurfaceModel, grid_positions

SHIPPED = Path(firmware_profiles.__file__).parent
MAX_SIDE = 256
PITCH_WAVELENGTHS = 0.01, 10.0  # no surface is finer or coarser, so a unit must be wrong

Length = Annotated[Metres, Field(gt=0, le=1)]
Pitch = Annotated[
    tuple[Length, Length], BeforeValidator(lambda v: v if isinstance(v, list) else (v, v))
]
Part = Annotated[float, Field(ge=-2, le=2)]


class NeighbourSettings(Settings):
    """The neighbour term along each axis, as its real and imaginary parts."""

    x: tuple[Part, Part] = (0, 0)
    y: tuple[Part, Part] = (0, 0)

    @property
    def terms(self) -> tuple[complex, complex] | None:
        return (complex(*self.x), complex(*self.y)) if any(self.x + self.y) else None


class ProfileSettings(Settings):
    version: int = Field(1, ge=1, le=1)
    description: str = ""
    unconfirmed: list[str] = []
    rows: int = Field(ge=1, le=MAX_SIDE)
    columns: int = Field(ge=1, le=MAX_SIDE)
    bits: int = Field(1, ge=1, le=MAX_BITS)
    polarisations: int = Field(1, ge=1, le=2)  # that are switched on their own
    frequency: Annotated[RadioHertz, Field(ge=1e6)] | None = None
    pitch: Pitch | None = None  # along x and y; half a wavelength if left out
    settling: Settling = 10e-6
    states: StateSettings = StateSettings()
    neighbours: NeighbourSettings = NeighbourSettings()
    wiring: WiringSettings = WiringSettings()
    beams: BeamSettings | None = None
    protocol: dict[str, Any] = {}


@dataclass(frozen=True)
class Profile:
    name: str
    text: str
    settings: ProfileSettings
    model: SurfaceModel
    wiring: Wiring
    protocol: ProtocolSettings
    framing: Framing | None  # of a framed protocol
    codec: PythonCodec | None

    @property
    def blank(self) -> np.ndarray:
        """What a board shows when it starts."""
        return np.zeros(self.model.pattern_shape, self.model.code_dtype)

    @cached_property
    def example(self) -> np.ndarray:
        return _example(self.model)


def _example(model: SurfaceModel) -> np.ndarray:
    """A pattern that the board can take, and whose text is as long as most."""
    return model.random_patterns(1, np.random.default_rng(0))[0]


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

    def beside(written: str | None) -> Path | None:
        if written is None or shipped:
            return None if written is None else place.resolve(written)
        return named_at.inputs.setdefault(f"{name}/{written}", place.resolve(written))

    with _blaming(place.within("states")):
        diodes = diodes_of(settings.states, settings.bits)
        measured = beside(settings.states.table or settings.states.curve)
        states = read_states(settings.states, len(diodes or ()) or 2**settings.bits, measured)
        offsets = _offsets(settings)
    with _blaming(place.within("wiring")):
        shape = (settings.polarisations, settings.rows, settings.columns)
        highest = states.count - 1 if settings.states.curve else None
        wiring = Wiring(
            settings.wiring, shape[shape[0] == 1 :], diodes, settings.bits, offsets, highest
        )
    stem = Path(name.replace("\\", "/")).stem.lower()
    with _blaming(place):
        model = _model(stem, settings, states, wiring)
        _check_frequencies(model)
    if settings.beams:
        with _blaming(place.within("beams")):
            beams = stored_beams(settings.beams, model, beside(settings.beams.patterns))
        model = replace(model, beams=beams)
    with _blaming(place := place.within("protocol")):
        table, codec = fold_keys(settings.protocol), None
        if isinstance(table.get("codec"), str):
            # Code is run from beside the user's own profile, never from a copy in a run.
            folder = (path if shipped else named_at.resolve(name)).parent
            codec = load_codec(Place(folder / path.name).resolve(table["codec"]), place)
        protocol = _protocol(table, codec, place)
        framing = _framing(settings, protocol, wiring, model, codec)
    return Profile(stem, place.text, settings, model, wiring, protocol, framing, codec)


@contextmanager
def _blaming(place: Place) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise place.error(f"{str(error).rstrip('.')}.") from None


def _protocol(table: dict[str, Any], codec: PythonCodec | None, place: Place) -> ProtocolSettings:
    if codec and codec.connection:
        table = library_protocol(table, codec)
    framed = table.keys() & (
        FramedSettings.model_fields.keys() - ProtocolSettings.model_fields.keys()
    )
    kind = str(table.get("kind", "framed" if framed else "reference")).lower()
    if kind not in KINDS:
        raise ValueError(f"unknown kind. {suggest(kind, KINDS)}")
    return validate(KINDS[kind], table | {"kind": kind}, place)


def _framing(
    settings: ProfileSettings,
    protocol: ProtocolSettings,
    wiring: Wiring,
    model: SurfaceModel,
    codec: PythonCodec | None,
) -> Framing | None:
    if not isinstance(protocol, FramedSettings):
        if settings.beams:
            raise ValueError("a board that takes only beams needs a frame or a codec")
        return None
    if codec and (settings.states.diodes or settings.wiring.model_fields_set - {"control"}):
        raise ValueError("a codec is given the codes row by row. Remove diodes and the wiring")
    framing: Framing
    if codec and not codec.connection:
        framing = CodecFraming(protocol, wiring, model, codec)
    elif settings.beams and not codec:
        framing = BeamFraming(protocol, wiring, model, settings.beams)
    else:
        framing = Framing(protocol, wiring)
    framing.check(_example(model))
    return framing


def _offsets(settings: ProfileSettings) -> np.ndarray | None:
    count = settings.polarisations * settings.rows * settings.columns
    if (offsets := settings.states.offsets) is None:
        return None
    if len(offsets) != count:
        raise ValueError(f"offsets has {len(offsets)} values, for {count} codes in a pattern")
    if settings.wiring.control != "element":
        raise ValueError("offsets need a control line for each element")
    return np.array(offsets)


def _check_frequencies(model: SurfaceModel) -> None:
    if model.frequency_hz:
        try:
            model.check_band(model.frequency_hz)
        except InputError as error:
            raise ValueError(str(error)) from None
    low_hz, high_hz = (
        [model.frequency_hz] * 2 if model.frequency_hz else model.states.frequencies_hz[[0, -1]]
    )
    finest, coarsest = PITCH_WAVELENGTHS
    pitch_s = min(model.pitch_m) / LIGHT_M_S
    if high_hz and not (pitch_s * high_hz >= finest and pitch_s * low_hz <= coarsest):
        source = "the frequency" if model.frequency_hz else "the column mhz of the table"
        raise ValueError(
            f"at {high_hz / 1e6:g} MHz the pitch is {pitch_s * high_hz:.2g} wavelengths, which no "
            f"surface's is. Check the units of the pitch and of {source}"
        )


def _model(
    name: str, settings: ProfileSettings, states: StateTable, wiring: Wiring
) -> SurfaceModel:
    if settings.pitch:
        pitch = settings.pitch
    elif settings.frequency:
        pitch = (LIGHT_M_S / settings.frequency / 2,) * 2
    else:
        raise ValueError("give the pitch of the elements, or a frequency for half-wave pitch")
    shape = settings.rows, settings.columns
    diodes_on = tuple(code.count("1") for code in wiring.diodes or ())
    limit = settings.states.max_diodes_on
    if limit is not None and min(diodes_on) * np.prod(wiring.shape) > limit:
        raise ValueError(f"no pattern keeps to max_diodes_on = {limit}")
    return SurfaceModel(
        name=name,
        shape=shape,
        positions_m=grid_positions(*shape, pitch),
        pitch_m=pitch,
        states=states,
        frequency_hz=settings.frequency,
        groups=None if settings.wiring.control == "element" else wiring.line_of,
        diodes_on=diodes_on or None,
        max_diodes_on=limit,
        layers=settings.polarisations,
        neighbour_terms=settings.neighbours.terms,
    )
