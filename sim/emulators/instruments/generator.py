"""R&S and Keysight signal generators."""

from typing import Any

from hil.devices import Context
from hil.drivers.visa.profiles import choose_profile
from hil.sim.emulators.base import Rig
from hil.sim.emulators.instruments.scpi import ScpiEmulator
from hil.sim.emulators.instruments.sweep import RANGE_HZ, usual_hz

IDENTITIES = {
    "rs-generator": "Rohde&Schwarz,SMB100A,1406.6000k03/SIMULATED,3.1.19.15",
    "keysight-generator": "Agilent Technologies, N5183B, SIMULATED, B.01.96",
}
LISTED_HZ, LISTED_DBM = 1e8, -30.0


class GeneratorEmulator(ScpiEmulator):
    def __init__(self, name: str, rig: Rig, profile: str) -> None:
        super().__init__(name, rig, IDENTITIES[profile])
        self.error_queue()
        self.number("[SOURce#:]FREQuency[:CW|FIXed]", "frequency", usual_hz(rig.world), RANGE_HZ)
        self.level("[SOURce#:]POWer[:LEVel][:IMMediate][:AMPLitude]", -30.0, (-120, 25))
        self.switch("OUTPut#[:STATe]", "output", False)
        self.choice("[SOURce#:]FREQuency:MODE", "frequency mode", "CW|FIXed|SWEep|LIST")
        self.choice("[SOURce#:]POWer:MODE", "power mode", "FIXed|CW|SWEep|LIST")
        self.number("[SOURce#:]POWer[:LEVel][:IMMediate]:OFFSet", "offset", 0.0, (-100, 100))
        self.has_reference = True  # 10 MHz at its input
        if profile == "rs-generator":  # an analogue one, which lacks IQ:STAT
            self.switch("[SOURce#:]PULM:STATe", "pulse", False)
            self.switch("[SOURce#:]MODulation[:ALL][:STATe]", "modulation", True)
            self.choice("[SOURce#:]ROSCillator:SOURce", "reference", "INTernal|EXTernal")
        else:
            self.switch("OUTPut:MODulation[:STATe]", "modulation", True)
            self.switch("[SOURce:]ROSCillator:SOURce:AUTO", "reference", True)
            self.on("[SOURce:]ROSCillator:SOURce?", self._reference_in_use)
        self._radiate()

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        self._radiate()

    def _reference_in_use(self, _: str) -> str:
        return "EXT" if self.state["reference"] and self.has_reference else "INT"

    def _radiate(self) -> None:
        """In a sweep or list, it is at the first entry whatever its CW settings say."""
        state, steady = self.state, ("CW", "FIX")
        frequency_hz = state["frequency"] if state["frequency mode"] in steady else LISTED_HZ
        level_dbm = state["power"] if state["power mode"] in steady else LISTED_DBM
        self.world.carriers_hz[self.name] = frequency_hz
        level_dbm -= state["offset"]
        self.world.set_rf(self.name, level_dbm if state["output"] else None, self.now_s)


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    emulator = GeneratorEmulator(context.name, rig, choose_profile("source", table, context))
    return table | {"resource": rig.route.offer(context.name, emulator, "visa")}
