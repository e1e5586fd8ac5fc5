"""Setting types that take a bare number in the base unit, or text such as "5.5 GHz"."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([^\d\s,.]*)")


def _in_units(example: str, exponents: dict[str, int]) -> BeforeValidator:
    # Letter case is free because the units are a closed list: nobody means millihertz by "mhz".
    exponents = {"": 0} | {unit.casefold(): exponent for unit, exponent in exponents.items()}

    def parse(value: Any) -> float:
        match = _QUANTITY.fullmatch(str(value).strip().casefold().replace("−", "-"))
        if match and match[2] in exponents:
            mantissa, _, power = match[1].partition("e")
            # Scaling in decimal keeps "5.53 GHz" exactly 5530000000.
            number = float(f"{mantissa}e{int(power or 0) + exponents[match[2]]}")
            if math.isfinite(number):
                return number
        raise ValueError(f'write a number with a decimal point and a unit, such as "{example}"')

    return BeforeValidator(parse)


def _radio_frequency(frequency_hz: float) -> float:
    if frequency_hz < 9e3:  # where the lowest instruments begin
        raise ValueError(f'a bare number is in hertz. Write the unit, as in "{frequency_hz:g} GHz"')
    return frequency_hz


def _from_hours(value: Any) -> Any:
    match = _QUANTITY.fullmatch(str(value).strip().casefold())
    each_s = {"min": 60, "h": 3600}.get(match[2]) if match else None
    return float(match[1]) * each_s if match and each_s else value


_HERTZ = _in_units("5.5 GHz", {"Hz": 0, "kHz": 3, "MHz": 6, "GHz": 9, "THz": 12})

Hertz = Annotated[float, _HERTZ, Field(gt=0)]
OffsetHertz = Annotated[float, _HERTZ]
RadioHertz = Annotated[Hertz, AfterValidator(_radio_frequency)]
Seconds = Annotated[
    float, _in_units("2 ms", {"s": 0, "ms": -3, "us": -6, "µs": -6, "ns": -9}), Field(ge=0)
]
Duration = Annotated[Seconds, BeforeValidator(_from_hours)]  # also in minutes and hours
Metres = Annotated[float, _in_units("20 mm", {"m": 0, "cm": -2, "mm": -3})]
Dbm = Annotated[float, _in_units("-10 dBm", {"dBm": 0})]
Decibels = Annotated[float, _in_units("20 dB", {"dB": 0, "dBi": 0})]
Degrees = Annotated[float, _in_units("45 deg", {"deg": 0, "degrees": 0, "°": 0})]
Position = tuple[Metres, Metres, Metres]
