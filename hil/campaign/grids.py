"""Lists of angles and positions, as campaigns write them, and the grid that several axes span."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, RootModel

from hil.bench.bench import Bench
from hil.campaign.session import Session
from hil.files.settings import Place, Settings, suggest, validate
from hil.files.units import Degrees, Metres

_MAX_STEPS = 100_000
Unit = TypeVar("Unit", bound=float)


class Span(Settings, Generic[Unit]):
    start: Unit
    stop: Unit
    step: Unit


def listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _spelt_out(kind: type[Span], given: Any) -> Any:
    if not isinstance(given, dict):
        return listed(given)
    span = kind.model_validate(given)
    if not span.step or (steps := abs((span.stop - span.start) / span.step)) > _MAX_STEPS:
        raise ValueError(f"step must lead from start to stop in at most {_MAX_STEPS} steps")
    step = math.copysign(span.step, span.stop - span.start)
    # Rounded, so that three steps of 0.1 end at a limit of 0.3 and not past it.
    return [round(span.start + step * count, 10) for count in range(int(steps + 1e-9) + 1)]


Angles = Annotated[
    list[Degrees], BeforeValidator(partial(_spelt_out, Span[Degrees])), Field(min_length=1)
]
Lengths = Annotated[
    list[Metres], BeforeValidator(partial(_spelt_out, Span[Metres])), Field(min_length=1)
]


@dataclass(frozen=True)
class AxisGrid:
    """Every combination of some axes' positions, the first axis outermost."""

    positions: dict[str, list[float]]

    @classmethod
    def of(
        cls, bench: Bench, place: Place, angles: list[float] | None, axes: dict[str, Any] | None
    ) -> "AxisGrid":
        """From a job's keys `angles`, for the first axis, and `axes`."""
        positions = {}
        if angles:
            if axes:
                raise place.within("angles").error("give the first axis under `axes` too.")
            bench.check_angle(angles[0])
            positions[next(iter(bench.axes))] = angles
        known = {name.casefold(): name for name in bench.axes}
        for given, values in (axes or {}).items():
            here = place.within("axes", given)
            if (name := known.get(given.casefold())) is None:
                raise here.error(
                    f"the bench has no such [[positioner]]. {suggest(given, bench.axes)}"
                )
            linear = getattr(bench.axes[name], "unit", None) == "m"
            kind: Any = RootModel[Lengths] if linear else RootModel[Angles]
            positions[name] = validate(kind, values, here).root
        for name, values in positions.items():
            bench.check_position(name, min(values))
            bench.check_position(name, max(values))
        return cls(positions)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.positions.values()))

    def visit(self, session: Session) -> Iterator[tuple[float, ...]]:
        """Move to each stop in turn."""
        at: dict[str, float] = {}
        for stop in product(*self.positions.values()):
            for name, position in zip(self.positions, stop, strict=True):
                if at.get(name) != position:
                    session.move(position, name)
                    at[name] = position
            yield stop

    def travel_s(self, bench: Bench, visits: int) -> float:
        total_s = 0.0
        for name, values in self.positions.items():
            there, back = np.abs(np.diff(values)).sum(), abs(values[-1] - values[0])
            travel = abs(values[0]) + visits * there + (visits - 1) * back
            total_s += float(travel / bench.axes[name].speed_deg_s)
            visits *= len(values)
        return total_s
