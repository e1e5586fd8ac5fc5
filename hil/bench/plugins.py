"""Drivers, stand-ins and jobs are found by entry point, so other packages can add their own."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hil.devices import Context
from hil.files.settings import fold_keys


@cache
def plugins(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"hil.{group}")}


def create_device(role: str, table: dict[str, Any], context: Context) -> Any:
    try:
        table = fold_keys(table)
    except ValueError as error:
        raise context.place.error(str(error)) from None
    drivers = plugins("drivers")
    if "remote" in table:
        return drivers["remote"].load()(role, table, context)
    driver = drivers.get(f"{role}.{str(table.get('profile')).lower()}", drivers[role])
    return driver.load()(table, context)
