"""Put the emulator that suits a board's profile behind its table."""

from typing import Any

from hil.devices import Context
from hil.drivers.serial.board import read_board_table
from hil.sim.emulators.base import Rig
from hil.sim.emulators.board_base import BoardEmulator
from hil.sim.emulators.board_open_source_ris import OpenSourceRis
from hil.sim.emulators.board_reference import ReferenceFirmware

# By the emulator that a profile names, or else by its kind of protocol.
EMULATORS: dict[str, type[BoardEmulator]] = {
    "open-source-ris": OpenSourceRis,
    "reference": ReferenceFirmware,
}


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    profile = read_board_table(table, context)[1]
    name = getattr(profile.protocol, "emulator", None) or profile.protocol.kind
    emulator = EMULATORS[name](context.name, profile, rig)
    port = rig.route.offer(context.name, emulator, "tcp" if name == "openris" else "serial")
    return {key: value for key, value in table.items() if key != "usb_serial"} | {"port": port}
