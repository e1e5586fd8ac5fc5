"""RIS boards: their profiles, and a driver for each kind of protocol."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hil.devices import Context, Surface


def create_surface(table: dict[str, Any], context: "Context") -> "Surface":
    """The board that a [surface] table describes, not yet opened."""
    from hil.drivers.boards.board import read_board_table

    settings, profile = read_board_table(table, context)
    # Each kind of protocol has a module of its name.
    driver = import_module(f"hil.drivers.boards.{profile.protocol.kind}")
    return driver.create(settings, profile, context)
