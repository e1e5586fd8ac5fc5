"""Devices on serial ports: the boards, and the NanoVNA."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hil.devices import Context, Surface


def create_surface(table: dict[str, Any], context: "Context") -> "Surface":
    """The board that a [surface] table describes, not yet opened."""
    from hil.drivers.serial.board import read_board_table

    settings, profile = read_board_table(table, context)
    # Each kind of protocol has a module of its name.
    driver = import_module(f"hil.drivers.serial.{profile.protocol.kind}")
    return driver.create(settings, profile, context)
