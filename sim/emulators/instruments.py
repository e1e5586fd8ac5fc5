"""Put the right SCPI emulator behind a [receiver] table."""

from typing import Any

from hil.devices import Context
from hil.drivers.visa.profiles import choose_profile
from hil.sim.emulators.base import Rig
from hil.sim.emulators.vna_dialects import CopperMountain, Ena, Pna, RohdeSchwarz

MODELS = {
    "keysight-pna": (Pna, "Keysight Technologies,N5242A,SIMULATED,A.10.65.01"),
    "keysight-ena": (Ena, "Agilent Technologies,E5071C,SIMULATED,B.13.10"),
    "rs-znb": (RohdeSchwarz, "Rohde-Schwarz,ZNB8-2Port,SIMULATED,2.82"),
    "rs-zva": (RohdeSchwarz, "Rohde&Schwarz,ZVA50-2Port,SIMULATED,3.60"),
    "rs-znl": (RohdeSchwarz, "Rohde-Schwarz,ZNL6-2Port,SIMULATED,1.30"),
    "copper-mountain": (CopperMountain, "CMT, M5180, SIMULATED, 25.3.1/2"),
}


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    model, identity = MODELS[choose_profile("receiver", table, MODELS, context)]
    emulator = model(context.name, rig, identity)
    return table | {"resource": rig.route.offer(context.name, emulator, "visa")}
