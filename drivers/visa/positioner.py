"""A turntable or positioner with one axis, whose commands the bench file gives."""

import re
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from hil.devices import Context
from hil.drivers.visa.instrument import Command, InstrumentSettings, Query
from hil.drivers.visa.scpi import Scpi
from hil.errors import DeviceFault
from hil.files.settings import validate
from hil.files.units import Degrees, Seconds

POLL_S = 0.05
ANGLE_FIELD = re.compile(r"\{angle(?::(\+?\.\df))?\}")
# "12.5", "+1.25E+01" or "12.5 DEGREES", perhaps after the query's own name.
_READING = re.compile(
    r"(?:[A-Za-z]\w*[ =:]+)?([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?\d?)?) *[A-Za-z]*"
)


def _has_angle(text: str) -> str:
    if not ANGLE_FIELD.search(text):
        raise ValueError('show where the angle goes, as in "SK {angle}" or "SK {angle:.1f}"')
    return text


class PositionerSettings(InstrumentSettings):
    move: Annotated[Command, AfterValidator(_has_angle)]
    position: Query = Field(min_length=1)
    done: Query = ""
    done_reply: Query = "1"
    stop: Command = ""
    identify: Query = "*IDN?"
    limits: tuple[Degrees, Degrees] = (-180.0, 180.0)
    speed: float = Field(6.0, gt=0)  # degrees a second, for estimates and timeouts
    tolerance: Degrees = Field(0.1, gt=0)
    settling: Seconds = Field(0.0, le=600)

    @model_validator(mode="after")
    def _rising_limits(self) -> Self:
        if self.limits[0] >= self.limits[1]:
            raise ValueError("limits are the lowest angle and then the highest")
        return self


class ScpiPositioner:
    """Many controllers have no error queue, so only the angle read back is trusted."""

    def __init__(self, settings: PositionerSettings, context: Context) -> None:
        self.name, self.clock, self.settings = context.name, context.clock, settings
        self.limits_deg, self.speed_deg_s = settings.limits, settings.speed
        self.scpi = Scpi(settings.resource, settings.timeout, context)
        self._identity = ""

    def open(self) -> None:
        settings = self.settings
        self.scpi.open()
        try:
            for command in filter(None, [settings.stop, *settings.setup]):
                self.scpi.write(command)
            self._identity = (
                self.scpi.text(settings.identify) if settings.identify else "positioner"
            )
            self._angle_deg()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.scpi.close()

    def describe(self) -> dict[str, Any]:
        commands = self.settings.model_dump(include={"move", "position", "setup"})
        return {"identity": self._identity, "settings": commands}

    def move(self, angle_deg: float) -> float:
        settings, (low, high) = self.settings, self.limits_deg
        if not low <= angle_deg <= high:
            raise self.scpi.refusal(
                f"{angle_deg:g}° is outside its limits of {low:g}° to {high:g}°."
            )
        plain = f"{angle_deg:.4f}".rstrip("0").rstrip(".")
        command = ANGLE_FIELD.sub(
            lambda m: format(angle_deg, m[1]) if m[1] else plain, settings.move
        )
        start_deg = self._angle_deg()
        try:
            self.scpi.write(command)
            reached_deg = self._await_rest(start_deg, angle_deg)
        except BaseException:
            if settings.stop:  # Ctrl-C must not leave it winding up the cables
                with suppress(DeviceFault):
                    self.scpi.write(settings.stop)
            raise
        self.clock.sleep(settings.settling)
        return reached_deg

    def _await_rest(self, start_deg: float, target_deg: float) -> float:
        settings, last_deg = self.settings, start_deg
        allowed_s = 2 * abs(target_deg - start_deg) / settings.speed + settings.timeout
        deadline_s = self.clock.now() + allowed_s
        while True:
            self.clock.sleep(POLL_S)
            # On some controllers *OPC? is answered only at the end of the move.
            left_s = max(deadline_s - self.clock.now(), 0.0)
            reply = self.scpi.query(settings.done, left_s) if settings.done else settings.done_reply
            done = reply.lstrip("+").lower() == settings.done_reply.lstrip("+").lower()
            now_deg = self._angle_deg()
            still = abs(now_deg - last_deg) <= settings.tolerance / 10
            if done and still and abs(now_deg - target_deg) <= settings.tolerance:
                return now_deg
            if not left_s:
                raise self.scpi.fault(
                    f"at {now_deg:g}° and not at rest on {target_deg:g}° after {allowed_s:.3g} s. "
                    "Check that it is free to turn, and its commands, speed and tolerance."
                )
            last_deg = now_deg

    def _angle_deg(self) -> float:
        reply = self.scpi.query(self.settings.position)
        if not (reading := _READING.fullmatch(reply)) or abs(float(reading[1])) > 1e6:
            raise self.scpi.unexpected(self.settings.position, reply)
        angle_deg, margin = float(reading[1]), self.settings.tolerance
        low, high = self.limits_deg
        # A controller that counts from 0 to 360 reports -10 as 350.
        turns = (angle_deg, angle_deg - 360, angle_deg + 360)
        return next((a for a in turns if low - margin <= a <= high + margin), angle_deg)


def create(table: dict[str, Any], context: Context) -> ScpiPositioner:
    return ScpiPositioner(validate(PositionerSettings, table, context.place), context)
