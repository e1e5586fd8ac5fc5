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


class Generator(ScpiEmulator):
    def __init__(self, name: str, rig: Rig, profile: str) -> None:
        super().__init__(name, rig, IDENTITIES[profile])
        self.error_queue()
        self.number("[SOURce#:]FREQuency[:CW|FIXed]", "frequency", usual_hz(rig.world), RANGE_HZ)
        self.level("[SOURce#:]POWer[:LEVel][:IMMediate][:AMPLitude]", -30.0, (-120, 25))
        self.switch("OUTPut#[:STATe]", "output", False)
        if profile == "rs-generator":  # an analogue one, which lacks IQ:STAT
            self.switch("[SOURce#:]PULM:STATe", "pulse", False)
            self.choice("[SOURce#:]ROSCillator:SOURce", "reference", "INTernal|EXTernal")
        else:
            self.switch("OUTPut:MODulation[:STATe]", "modulation", True)
            self.switch("[SOURce:]ROSCillator:SOURce:AUTO", "reference", True)
        self._radiate()

    def change(self, key: str, value: Any) -> None:
        super().change(key, value)
        self._radiate()

    def _radiate(self) -> None:
        state = self.state
        self.world.carriers_hz[self.name] = state["frequency"]
        self.world.set_rf(self.name, state["power"] if state["output"] else None, self.now_s)


def attach(table: dict[str, Any], context: Context, rig: Rig) -> dict[str, Any]:
    emulator = Generator(context.name, rig, choose_profile("source", table, context))
    return table | {"resource": rig.route.offer(context.name, emulator, "visa")}
