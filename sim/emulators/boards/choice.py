"""Put the emulator that suits a board's profile behind its table."""

from typing import Any

from hil.devices import Context
from hil.drivers.boards.board import read_board_table
from hil.drivers.boards.profile import Profile, load_profile
from hil.drivers.boards.protocols import ProtocolSettings
from hil.sim.emulators.base import Rig
from hil.sim.emulators.boards.base import BoardEmulator
from hil.sim.emulators.boards.framed import FramedFirmware
from hil.sim.emulators.boards.open_source_ris import OpenSourceRis
from hil.sim.emulators.boards.openris import OpenRisServer
from hil.sim.emulators.boards.reference import ReferenceFirmware
from hil.sim.emulators.boards.teensy import TeensyController

BY_KIND = {"framed": FramedFirmware, "reference": ReferenceFirmware, "teensy": TeensyController}
# Framed boards with an emulator of their own, which also serves a profile that talks just like one.
BY_PROFILE = {"open-source-ris": OpenSourceRis, "openris": OpenRisServer}


def _bytes_on_the_wire(profile: Profile) -> tuple[int, dict[str, Any]]:
    unseen = {*ProtocolSettings.model_fields, "chatter", "refusal"}
    return profile.wiring.output_count, profile.protocol.model_dump(exclude=unseen)


def emulator_for(profile: Profile) -> type[BoardEmulator]:
    if profile.protocol.kind == "framed":
        for name, emulator in BY_PROFILE.items():
            if _bytes_on_the_wire(profile) == _bytes_on_the_wire(load_profile(name)):
                return emulator
    return BY_KIND[profile.protocol.kind]


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    profile = read_board_table(table, context)[1]
    protocol = profile.protocol
    if profile.framing and (lack := profile.framing.lack_for_emulator()):
        raise context.place.error(f"{profile.name} cannot be simulated: {lack}.")
    emulator = emulator_for(profile)(context.name, profile, rig)
    port = rig.route.offer(
        context.name, emulator, "udp" if protocol.udp else "tcp" if protocol.tcp else "serial"
    )
    table = {key: value for key, value in table.items() if key != "usb_serial"} | {"port": port}
    if protocol.line != "8N1" and not rig.route.in_memory_only:
        table["line"] = "8N1"  # a pty refuses parity
    if protocol.reply_port:
        table["reply_port"] = 0  # so that several benches can be emulated at once
    if profile.codec and profile.codec.connection:
        table["emulated"] = True
    return table
