"""One axis of a turntable or scanner, whose commands the bench file gives."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self
from weakref import WeakValueDictionary

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hil.devices import Context
from hil.drivers.visa.instrument import Command, InstrumentSettings, Query
from hil.drivers.visa.scpi import Scpi
from hil.errors import DeviceError, DeviceFault
from hil.files.settings import fold_keys, validate
from hil.files.units import Degrees, Metres, Seconds

POLL_S = 0.05
START_S = 0.5  # by when a controller has begun any move that it is going to make
PLACEHOLDER = re.compile(r"\{(?:angle|position)(?::(\+?\.\df))?\}")
# The controller's own units, for each degree or metre.
SCALES = {"degree": 1.0, "m": 1.0, "cm": 1e2, "mm": 1e3}
# "12.5", "+1.25E+01" or "12.5 DEGREES", perhaps after the query's own name.
_READING = re.compile(
    r"(?:[A-Za-z]\w*[ =:]+)?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?\d?)?) *[A-Za-z]*"
)
_PER_SECOND = BeforeValidator(lambda speed: str(speed).removesuffix("/s"))


def _has_placeholder(text: str) -> str:
    if not PLACEHOLDER.search(text):
        raise ValueError('show where the angle goes, as in "SK {angle}" or "X {position:.1f}"')
    return text


def _unit(given: Any) -> str:
    word = str(given).lower()
    return "degree" if word in ("deg", "degrees", "°") else word


class AxisSettings(InstrumentSettings):
    move: Annotated[Command, AfterValidator(_has_placeholder)]
    position: Query = Field(min_length=1)
    field: int | None = Field(None, ge=1)  # where that reply lists several axes
    done: Query = ""
    done_reply: Query = "1"
    stop: Command = ""
    identify: Query = "*IDN?"
    unit: Annotated[Literal["degree", "m", "cm", "mm"], BeforeValidator(_unit)] = "degree"
    limits: tuple[Degrees, Degrees] = (-180.0, 180.0)
    speed: Annotated[Degrees, _PER_SECOND] = Field(6.0, gt=0)  # for estimates and timeouts
    tolerance: Degrees = Field(0.1, gt=0)
    settling: Seconds = Field(0.0, le=600)

    @model_validator(mode="after")
    def _rising_limits(self) -> Self:
        if self.limits[0] >= self.limits[1]:
            raise ValueError("limits are the lowest position and then the highest")
        return self


class LinearAxisSettings(AxisSettings):
    limits: tuple[Metres, Metres]
    speed: Annotated[Metres, _PER_SECOND] = Field(0.01, gt=0)
    tolerance: Metres = Field(1e-4, gt=0)


def axis_settings(table: dict[str, Any], context: Context) -> AxisSettings:
    table = fold_keys(table)
    unit = _unit(table.get("unit", "degree"))
    settings = validate(
        AxisSettings if unit == "degree" else LinearAxisSettings, table, context.place
    )
    for key in ("limits", "speed", "tolerance") if SCALES[settings.unit] != 1 else ():
        given = table.get(key, [])
        for value in given if isinstance(given, list | tuple) else [given]:
            if re.fullmatch(r".*[1-9][0.]*", str(value).strip()):
                raise context.place.within(key).error(
                    f'a bare number could be in m or {unit}. Write it as in "{value} {unit}".'
                )
    return settings


@dataclass
class _Controller:
    """Most take one connection at a time, so their axes share it."""

    scpi: Scpi
    axes: dict[str, AxisSettings] = field(default_factory=dict)


_open_controllers: WeakValueDictionary[object, _Controller] = WeakValueDictionary()


class Axis:
    """Many controllers have no error queue, so only the position read back is trusted."""

    def __init__(self, settings: AxisSettings, context: Context) -> None:
        self.name, self.clock, self.settings = context.name, context.clock, settings
        self.unit = "degree" if settings.unit == "degree" else "m"
        self.limits_deg, self.speed_deg_s = settings.limits, settings.speed
        self._controller = _Controller(Scpi(settings.resource, settings.timeout, context))
        self._address = context.in_memory.get(settings.resource, settings.resource.upper())
        self._identity = ""
        self._reached: tuple[float, float] | None = None  # the last target, and its reading

    @property
    def scpi(self) -> Scpi:
        return self._controller.scpi

    def open(self) -> None:
        settings, shared = self.settings, _open_controllers.get(self._address)
        if shared is not None and shared.axes:
            self._controller = shared
        _open_controllers[self._address] = self._controller
        for name, other in self._controller.axes.items():
            if name != self.name and (other.position, other.field) == (
                settings.position,
                settings.field,
            ):
                raise DeviceError(
                    f"{self._about('it has the same position query as')} {name}, on the same "
                    "controller. Give each axis its own, or its own field of the reply."
                )
        self._controller.axes[self.name] = settings
        try:
            self.scpi.open()
            for command in filter(None, [settings.stop, *settings.setup]):
                self.scpi.write(command)
            self._identity = (
                self.scpi.text(settings.identify) if settings.identify else "positioner"
            )
            self._position()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._controller.axes.pop(self.name, None) and not self._controller.axes:
            self.scpi.close()

    def describe(self) -> dict[str, Any]:
        kept = self.settings.model_dump(include={"move", "position", "setup"})
        rarer = self.settings.model_dump(include={"unit", "field"}, exclude_defaults=True)
        return {"identity": self._identity, "settings": kept | rarer}

    def move(self, position: float) -> float:
        settings, (low, high), shown = self.settings, self.limits_deg, self._shown
        if not low <= position <= high:
            raise DeviceError(
                self._about(
                    f"{shown(position)} is outside its limits of {shown(low)} to {shown(high)}."
                )
            )
        number = position * SCALES[settings.unit]
        plain = f"{number:.{6 if settings.unit == 'm' else 4}f}".rstrip("0").rstrip(".")
        command = PLACEHOLDER.sub(lambda m: format(number, m[1]) if m[1] else plain, settings.move)
        start = self._position()
        try:
            self.scpi.write(command)
            reached = self._await_rest(start, position)
        except BaseException:
            if settings.stop:  # Ctrl-C must not leave it winding up the cables
                with suppress(DeviceFault):
                    self.scpi.write(settings.stop)
            raise
        self._reached = position, reached
        self.clock.sleep(settings.settling)
        return reached

    def _await_rest(self, start: float, target: float) -> float:
        settings, last, began_s = self.settings, start, self.clock.now()
        allowed_s = 2 * abs(target - start) / settings.speed + max(settings.timeout, START_S)
        # A step within the tolerance looks finished before it has begun.
        stays = start == target or self._reached == (target, start)
        close = min(settings.tolerance, abs(target - start) or settings.tolerance) / 10
        while True:
            self.clock.sleep(POLL_S)
            # On some controllers *OPC? is answered only at the end of the move.
            left_s = max(began_s + allowed_s - self.clock.now(), 0.0)
            reply = self.scpi.query(settings.done, left_s) if settings.done else settings.done_reply
            done = reply.lstrip("+").lower() == settings.done_reply.lstrip("+").lower()
            now = self._position()
            if stays or self.clock.now() - began_s >= START_S:
                still = abs(now - last) <= settings.tolerance / 10
            else:
                still = abs(now - last) <= close and abs(now - target) < abs(now - start)
            if done and still and abs(now - target) <= settings.tolerance:
                return now
            if not left_s:
                raise DeviceFault(
                    self._about(f"at {self._shown(now)} and not at rest on {self._shown(target)} ")
                    + f"after {allowed_s:.3g} s. Check that it is free to move, and its commands, "
                    "unit, speed and tolerance."
                )
            last = now

    def _position(self) -> float:
        settings = self.settings
        text = reply = self.scpi.query(settings.position)
        if settings.field:
            text = "".join(re.split("[,;]", reply)[settings.field - 1 : settings.field]).strip()
        if not (reading := _READING.fullmatch(text)) or abs(float(reading[1])) > 1e6:
            raise self.scpi.unexpected(settings.position, reply)
        position, (low, high) = float(reading[1]) / SCALES[settings.unit], self.limits_deg
        # A controller that counts from 0 to 360 reports -10 as 350.
        turns = (position, position - 360, position + 360) if self.unit == "degree" else ()
        margin = settings.tolerance
        return next((each for each in turns if low - margin <= each <= high + margin), position)

    def _shown(self, position: float) -> str:
        return f"{position:g}{'°' if self.unit == 'degree' else ' m'}"

    def _about(self, cause: str) -> str:
        return f"{self.name} ({self.settings.resource}): {cause}"


def create(table: dict[str, Any], context: Context) -> Axis:
    return Axis(axis_settings(table, context), context)
