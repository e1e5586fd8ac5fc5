"""A Python function that takes nothing and returns one number."""

from numbers import Real
from typing import Any

from pydantic import Field

from hil.devices import Context
from hil.drivers.scalar.background import BackgroundMeter
from hil.drivers.scalar.base import ScalarSettings
from hil.files.plugins import find_plugin
from hil.files.settings import validate


class FunctionSettings(ScalarSettings):
    function: str = Field(min_length=1)


class FunctionMeter(BackgroundMeter):
    def __init__(self, settings: FunctionSettings, context: Context) -> None:
        super().__init__(settings, settings.function, context)
        self._described["function"] = self._function_name = settings.function
        self._place = context.place.within("function")

    def open(self) -> None:
        self._function = find_plugin("meters", self._function_name, self._place)
        if not callable(self._function):
            raise self._place.error("this is no function.")
        super().open()

    def _take(self) -> float:
        try:
            value = self._function()
        except (Exception, SystemExit) as error:
            raise self.fault(f"it raised {error!r:.200}.") from None
        if isinstance(value, bool) or not isinstance(value, Real):
            raise self.fault(f"it returned {value!r:.80}, where one real number was due.")
        return float(value)


def create_receiver(table: dict[str, Any], context: Context) -> FunctionMeter:
    return FunctionMeter(validate(FunctionSettings, table, context.place), context)
