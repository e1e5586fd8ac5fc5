"""Carries out each request through a session, and says what came of it."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any, get_args

import msgspec
import numpy as np

from hil.campaign.outside import requests
from hil.campaign.patterns import PatternSource
from hil.campaign.points import resting_pattern
from hil.campaign.session import Session
from hil.errors import DeviceError, DeviceFault, InputError
from hil.files.pattern_codec import Codec
from hil.files.patterns import parse_pattern
from hil.files.settings import suggest
from hil.rf import codebooks
from hil.rf.decibels import power_db
from hil.rf.propagation import direction

Reply = dict[str, Any]
_KINDS = [kind.__struct_config__.tag for kind in get_args(requests.AnyRequest)]
_MAX_NOTE_DEPTH = 32  # so that reading one back never runs out of stack
_REMEMBERED_BEAMS = 4096  # working one out takes longer than all the rest of a request


class Responder:
    def __init__(
        self,
        session: Session,
        frequency_hz: Callable[[str], float],
        codebook: tuple[str, PatternSource] | None = None,
    ) -> None:
        """`frequency_hz` is that of a surface's beams. A codebook comes with its surface's name."""
        self.ended = False
        self._session, self._bench = session, session.bench
        self._frequency_hz, self._codebook = frequency_hz, codebook
        self._models, self._readings = session.bench.models, session.bench.readings
        self._codecs = {n: Codec(m.pattern_shape, m.state_count) for n, m in self._models.items()}
        self._first = next(iter(self._models))
        self._patterns = {name: resting_pattern(model) for name, model in self._models.items()}
        # In hex. What a board holds is not known until something has been sent to it.
        self._shown: dict[str, str | None] = dict.fromkeys(self._models)
        self._labels: dict[str, Any] = {}  # of the latest beam
        self._focused = lru_cache(_REMEMBERED_BEAMS)(self._focused_anew)
        self._feed_m = cache(partial(session.bench.file.need_position, "tx", "steering"))
        self._listed = lru_cache(_REMEMBERED_BEAMS)(self._listed_anew)
        self._actions: dict[type, Callable[[Any], Reply | None]] = {
            requests.Set: lambda r: self._hold(*self._parsed(r.surface, r.pattern), {}),
            requests.Steer: self._steer,
            requests.Focus: self._focus,
            requests.PickBeam: lambda r: self._hold(*self._listed(r.beam)),
            requests.MoveAxis: self._move,
            requests.SetPower: self._set_power,
            requests.Measure: self._measure,
            requests.ReadBack: self._read_back,
            requests.AddNote: self._note,
            requests.RfOff: lambda _: session.rf_off(),
            requests.End: self._end,
        }

    def answer(self, given: Any) -> Reply:
        """A request that cannot be carried out is refused in the reply, and changes nothing."""
        try:
            reply = {"ok": True, **self.carry_out(given)}
        except InputError as error:
            reply = {"ok": False, "error": str(error)}
        if isinstance(given, dict) and isinstance(given.get("id"), int | str):
            reply["id"] = given["id"]
        return reply

    def carry_out(self, given: Any) -> Reply:
        try:
            request = msgspec.convert(given, requests.AnyRequest)
        except msgspec.ValidationError as error:
            known = isinstance(given, dict) and given.get("do") in _KINDS
            hint = "" if known else f' A request is an object whose "do" is: {", ".join(_KINDS)}.'
            raise InputError(f"{str(error)[:200]}.{hint}") from None
        return self._actions[type(request)](request) or {}

    def assume(self, patterns: dict[str, str]) -> None:
        """What each surface is to show when it is next sent anything, unless told otherwise."""
        for surface, text in patterns.items():
            with suppress(InputError):  # the bench has another board now
                name, pattern, _ = self._parsed(surface, text)
                if not self._models[name].first_problem(pattern[None]):
                    self._patterns[name] = pattern

    def _surface(self, name: str | None) -> str:
        if name is not None and name not in self._models:
            raise InputError(f'There is no surface "{name[:80]}". {suggest(name, self._models)}')
        return name or self._first

    def _parsed(self, surface: str | None, given: requests.Pattern) -> tuple[str, np.ndarray, str]:
        codec = self._codecs[name := self._surface(surface)]
        if isinstance(given, str):
            pattern = parse_pattern(given, codec)
        else:
            try:
                values = np.array(given, float)
                if values.shape not in (codec.shape, (codec.elements,)):
                    raise ValueError(f"its shape is {values.shape}, not {codec.shape}")
                pattern = codec.checked(values).astype(codec.dtype).reshape(codec.shape)
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(f"That is no pattern: {str(error)[:200]}.") from None
        return name, pattern, codec.to_hex(pattern)[0]

    def _hold(self, surface: str, pattern: np.ndarray, text: str, labels: Reply) -> Reply:
        self._session.hold(self._with(surface, pattern))
        self._now_shows(surface, pattern, text, labels)
        return {"pattern": text}

    def _with(self, surface: str, pattern: np.ndarray) -> dict[str, np.ndarray]:
        return {surface: pattern} if self._shown[surface] else self._patterns | {surface: pattern}

    def _now_shows(self, surface: str, pattern: np.ndarray, text: str, labels: Reply) -> None:
        self._patterns[surface], self._shown[surface], self._labels = pattern, text, labels
        for name, shown in self._shown.items():  # a session sets every board at once
            self._shown[name] = shown or self._codecs[name].to_hex(self._patterns[name])[0]

    def _steer(self, request: requests.Steer) -> Reply:
        name, angles = self._surface(request.surface), (request.azimuth, request.elevation)
        labels = dict(zip(("beam_azimuth_deg", "beam_elevation_deg"), angles, strict=True))
        return self._hold(name, *self._focused(name, *angles, request.distance), labels)

    def _focus(self, request: requests.Focus) -> Reply:
        name = self._surface(request.surface)
        x, y, z = self._bench.poses[name].to_surface(request.at).tolist()
        if not (z > 0 and (distance_m := math.hypot(x, y, z)) < 1e9):
            raise InputError("A focus must be in front of the surface.")
        azimuth, elevation = np.degrees(np.arctan2([x, y], [z, math.hypot(x, z)])).tolist()
        return self._steer(
            requests.Steer(azimuth=azimuth, elevation=elevation, distance=distance_m, surface=name)
        )

    def _focused_anew(
        self, surface: str, azimuth_deg: float, elevation_deg: float, distance_m: float
    ) -> tuple[np.ndarray, str]:
        feed_m = self._feed_m(surface)
        target_m = distance_m * direction(np.array([azimuth_deg]), np.array([elevation_deg]))
        model, frequency_hz = self._models[surface], self._frequency_hz(surface)
        pattern = codebooks.focusing(model, frequency_hz, feed_m, target_m)[0]
        return pattern, self._codecs[surface].to_hex(pattern)[0]

    def _listed_anew(self, beam: int) -> tuple[str, np.ndarray, str, Reply]:
        if self._codebook is None:
            raise InputError("Picking a beam needs a codebook, under [control.codebook].")
        surface, source = self._codebook
        if beam >= source.count:
            raise InputError(f"The codebook's beams are numbered from 0 to {source.count - 1}.")
        pattern = source.pattern(beam)
        labels = {name: each[0].item() for name, each in source.labels(beam, beam + 1).items()}
        return surface, pattern, self._codecs[surface].to_hex(pattern)[0], {"beam": beam, **labels}

    def _move(self, request: requests.MoveAxis) -> Reply:
        self._session.move(request.position, request.axis)
        return {"positions": self._session.positions}

    def _set_power(self, request: requests.SetPower) -> Reply:
        self._bench.check_power(request.dbm)
        before_dbm = (source := self._bench.sources[0]).power_dbm
        try:
            self._session.set_power(request.dbm)
        except DeviceError as error:
            if isinstance(error, DeviceFault) or before_dbm is None:
                raise
            self._session.rf_off()  # the instrument may have clamped the level that it refused
            self._session.set_power(before_dbm)
            raise InputError(str(error)) from None
        return {"power_dbm": source.power_dbm}

    def _measure(self, request: requests.Measure) -> Reply:
        if request.pattern is None:
            name, labels = self._surface(request.surface), self._labels
            pattern = self._patterns[name]
            text = self._shown[name] or self._codecs[name].to_hex(pattern)[0]
        else:
            (name, pattern, text), labels = self._parsed(request.surface, request.pattern), {}
        own = {**labels, "label": request.label} if request.label else labels
        values = self._session.read(self._with(name, pattern), labels=own)
        self._now_shows(name, pattern, text, labels)
        readings = {reading: self._described(reading, value) for reading, value in values.items()}
        reply = {"point": self._session.count - 1, "pattern": text, **next(iter(readings.values()))}
        return reply | {"readings": readings} if len(readings) > 1 else reply

    def _described(self, name: str, value: np.ndarray) -> Reply:
        if (reading := self._readings[name]).scalar:
            return {"value": float(value), "unit": reading.unit}
        level_db = float(power_db(np.vdot(value, value).real / len(value)))
        parts = {"re": value.real.tolist(), "im": value.imag.tolist()}
        return parts | {"level_db": level_db, "unit": reading.unit}

    def _read_back(self, request: requests.ReadBack) -> Reply:
        source, first = self._bench.source, self._models[self._first]
        frequencies = {name: reading.frequencies_hz for name, reading in self._readings.items()}
        return {
            "pattern": self._shown[self._first],
            "patterns": self._shown,
            "shape": first.pattern_shape,
            "states": first.state_count,
            "positions": self._session.positions,
            "power_dbm": source and source.power_dbm,
            "rf_on": self._session.control.rf_on,
            "points": self._session.count,
            "frequencies": next(iter(frequencies.values()), []),
            "readings": {name: {"frequencies": each} for name, each in frequencies.items()},
            "beams": self._codebook[1].count if self._codebook else 0,
        }

    def _note(self, request: requests.AddNote) -> None:
        level: list[Any] = [request.values]
        for _ in range(_MAX_NOTE_DEPTH):
            nested = [each for each in level if isinstance(each, dict | list)]
            level = [
                v for each in nested for v in (each.values() if isinstance(each, dict) else each)
            ]
        if level:
            raise InputError(f"A note's values are nested at most {_MAX_NOTE_DEPTH} deep.")
        body = request.values | ({"text": request.text} if request.text else {})
        self._session.note(request.kind, body | {"points": self._session.count})

    def _end(self, request: requests.End) -> None:
        self._session.rf_off()
        self.ended = True
