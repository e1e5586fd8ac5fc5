"""Boards that take only a beam's number or angle. Each beam is known by a pattern."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from hil.drivers.boards.framing import Exchange, Framing
from hil.drivers.boards.protocols import BEAM_FIELDS, FramedSettings
from hil.drivers.boards.wiring import Wiring
from hil.files.patterns import read_patterns
from hil.files.settings import Settings
from hil.files.units import Degrees, Position
from hil.rf.codebooks import FAR_M, focusing
from hil.rf.propagation import direction
from hil.rf.surface import StoredBeams, SurfaceModel

MAX_BEAMS = 4096


def _listed(given: Any) -> Any:
    """`{ start, stop, step }` stands for every value from start to stop, both included."""
    if not isinstance(given, dict):
        return given
    span = {"step": 1} | given
    if span.keys() != {"start", "stop", "step"} or not all(
        isinstance(value, int | float) for value in span.values()
    ):
        raise ValueError("give a list, or { start = -60, stop = 60, step = 5 }")
    steps = (span["stop"] - span["start"]) / (span["step"] or float("nan"))
    if not 0 <= steps < MAX_BEAMS:
        raise ValueError(f"the step must lead from start to stop, in {MAX_BEAMS} beams at most")
    return [round(span["start"] + n * span["step"], 6) for n in range(int(steps + 1e-6) + 1)]


_Angle = Annotated[Degrees, Field(ge=-90, le=90)]
_Number = Annotated[int, Field(ge=0, le=65535)]
_EACH = BeforeValidator(_listed), Field(min_length=2, max_length=MAX_BEAMS)


class BeamSettings(Settings):
    azimuths: Annotated[list[_Angle], *_EACH] | None = None
    elevations: Annotated[list[_Angle], *_EACH] | None = None
    numbers: Annotated[list[_Number], *_EACH] | None = None  # from 0 if left out
    patterns: str | None = None  # a file with the board's own, where they are known
    feed: Position = (0.0, 0.0, FAR_M)  # that the board's own beams were worked out for

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not (self.azimuths or self.numbers or self.patterns):
            raise ValueError("give the beams' azimuths, their numbers, or a file of their patterns")
        if self.elevations and not self.azimuths:
            raise ValueError("elevations need azimuths")
        if len({len(each) for each in (self.azimuths, self.elevations, self.numbers) if each}) > 1:
            raise ValueError("azimuths, elevations and numbers need a value for each beam")
        if self.numbers and len(set(self.numbers)) < len(self.numbers):
            raise ValueError("two beams have the same number")
        return self


def stored_beams(settings: BeamSettings, model: SurfaceModel, file: Path | None) -> StoredBeams:
    angles_deg = None
    if settings.azimuths:
        angles_deg = np.column_stack(
            np.broadcast_arrays(settings.azimuths, settings.elevations or 0.0)
        )
    if file:
        patterns = read_patterns(file, model.pattern_shape, model.state_count)[: MAX_BEAMS + 1]
        count = len(settings.azimuths or settings.numbers or patterns[:MAX_BEAMS])
        if len(patterns) != count:
            raise ValueError(f"{file} must hold a pattern for each of {count} beams")
    elif angles_deg is not None:
        if not model.frequency_hz:
            raise ValueError("give the profile a frequency, to work out the beams' patterns at")
        targets_m = FAR_M * direction(*angles_deg.T)
        patterns = focusing(model, model.frequency_hz, settings.feed, targets_m)
    elif model.element_count > 1 or max(settings.numbers or ()) >= model.state_count:
        raise ValueError(
            "with only their numbers known, a pattern is a beam's number. Set rows and columns to "
            "1, and bits to hold the highest"
        )
    else:
        patterns = model.patterns(np.array(settings.numbers))
    # The same pattern under two angles could not say which of them was meant.
    distinct = len(np.unique(patterns.reshape(len(patterns), -1), axis=0))
    if angles_deg is not None and distinct < len(patterns):
        raise ValueError("two beams have the same pattern. Give the profile more bits, such as 8")
    return StoredBeams(patterns, angles_deg)


def beam_fields(settings: BeamSettings, count: int) -> list[dict[str, Any]]:
    """For each beam, its number and angles as far as they are known."""
    known: dict[str, Any] = {"beam": settings.numbers or range(count)}
    if settings.azimuths:
        known |= {"azimuth": settings.azimuths, "elevation": settings.elevations or [0.0] * count}
    return [dict(zip(known, values, strict=True)) for values in zip(*known.values(), strict=True)]


class BeamFraming(Framing):
    def __init__(
        self, settings: FramedSettings, wiring: Wiring, model: SurfaceModel, beams: BeamSettings
    ) -> None:
        super().__init__(settings, wiring)
        assert model.beams
        self._model, self._patterns = model, model.beams.patterns
        self._fields: list[dict[str, Any]] = [
            {name: v if name == "beam" else format(v, "zg").encode() for name, v in beam.items()}
            for beam in beam_fields(beams, len(self._patterns))
        ]
        self._named = [name for name in BEAM_FIELDS if name in self.frame.parts]

    def _check_fields(self) -> None:
        used = {part for part in (*self.frame.parts, *self.ack.parts) if isinstance(part, str)}
        known = {*self._fields[0], "checksum", "sequence"}
        if not self._named or used - known or self.settings.read_query:
            fields = ", ".join(f"{{{name}}}" for name in sorted(known))
            raise ValueError(f"a beam's frame names it, with these fields alone: {fields}")
        if len(self._beam_of) < len(self._fields):
            raise ValueError("frame does not tell every beam from the others")
        number = self.frame.numbers.get("beam")
        if number and (highest := max(int(beam["beam"]) for beam in self._fields)) >= number.limit:
            raise ValueError(f"{{beam:{number.form}}} cannot hold {highest}. Widen it")

    @cached_property
    def _beam_of(self) -> dict[tuple[Any, ...], int]:
        return {tuple(beam[name] for name in self._named): n for n, beam in enumerate(self._fields)}

    def exchanges(self, pattern: np.ndarray, sequence: int) -> list[Exchange]:
        beam = self._model.beam_number(pattern)
        assert beam is not None
        return [self.exchange(np.zeros(0), 0, sequence, b"", **self._fields[beam]), *self.closing]

    def obey(self, request: bytes, held: np.ndarray) -> tuple[np.ndarray, bytes] | None:
        frame = self.request_form.match(request)
        assert frame
        fields: dict[str, Any] = frame.groupdict()
        fields |= {name: number.read(frame[name]) for name, number in self.frame.numbers.items()}
        if (beam := self._beam_of.get(tuple(fields[name] for name in self._named))) is None:
            return None
        exchange = self.exchanges(self._patterns[beam], fields.get("sequence", 0))[0]
        return (self._patterns[beam], exchange.reply) if exchange.request == request else None
