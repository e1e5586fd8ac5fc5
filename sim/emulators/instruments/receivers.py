"""Put the right SCPI emulator behind a [receiver] table."""

import re
from typing import Any

from hil.devices import Context
from hil.drivers.visa.profiles import choose_profile
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.analyser import Fsv, Fsw, XSeries
from hil.sim.emulators.instruments.librevna import LibreVnaEmulator
from hil.sim.emulators.instruments.scpi import ScpiEmulator
from hil.sim.emulators.instruments.tuner import Tuner
from hil.sim.emulators.instruments.vna import VnaEmulator
from hil.sim.emulators.instruments.vna_dialects import CopperMountain, Ena, Pna, RohdeSchwarz

VNAS = {
    "keysight-pna": (Pna, "Keysight Technologies,N5242A,SIMULATED,A.10.65.01"),
    "keysight-ena": (Ena, "Agilent Technologies,E5071C,SIMULATED,B.13.10"),
    "rs-znb": (RohdeSchwarz, "Rohde-Schwarz,ZNB8-2Port,SIMULATED,2.82"),
    "rs-zva": (RohdeSchwarz, "Rohde&Schwarz,ZVA50-2Port,SIMULATED,3.60"),
    "rs-znl": (RohdeSchwarz, "Rohde-Schwarz,ZNL6-2Port,SIMULATED,1.30"),
    "copper-mountain": (CopperMountain, "CMT, M5180, SIMULATED, 25.3.1/2"),
    "librevna": (LibreVnaEmulator, "LibreVNA,LibreVNA-GUI,SIMULATED,1.6.5"),
}
ANALYSERS = {
    "rs-fsw": (Fsw, "Rohde&Schwarz,FSW-26,1331.5003K26/SIMULATED,4.90"),
    "rs-fsv": (Fsv, "Rohde&Schwarz,FSVA3044,1330.5000K44/SIMULATED,1.50SP1"),
    "keysight-x-series": (XSeries, "Agilent Technologies,N9010A,SIMULATED,A.13.07"),
}


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    profile = choose_profile("receiver", table, context)
    emulator: ScpiEmulator
    if profile in VNAS:
        vna, identity = VNAS[profile]
        emulator = vna(context.name, rig, identity)
        if isinstance(emulator, VnaEmulator) and re.search("[34]", str(table.get("parameter"))):
            emulator.ports = 4
    else:
        analyser, identity = ANALYSERS[profile]
        emulator = analyser(context.name, rig, identity, Tuner(rig.world, table, context))
    return table | {"resource": rig.route.offer(context.name, emulator, "visa")}
