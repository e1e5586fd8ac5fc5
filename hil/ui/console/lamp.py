"""The RF lamp. It says off only while that stands confirmed for the radios that the file names."""

from collections.abc import Mapping
from typing import Any

from hil.bench.lock import in_use
from hil.bench.rf_off import is_remote, unswitched
from hil.bench.slots import Slot
from hil.net.registry import addresses_of
from hil.ui.console.idle_bench import IdleBench


class Lamp:
    def __init__(self, bench: IdleBench) -> None:
        self._bench = bench
        self._about: Any = None  # the radios that the rest is about
        self._off = False
        self._unswitched: str | None = None
        self._in_use = False
        self._alarm: str | None = None  # stands until RF is confirmed off
        self._suspects: list[Slot] = []  # the radios at the time of the alarm

    def _follow_file(self) -> None:
        about = self._bench.problem, [slot.table for slot in self._bench.radios]
        if about != self._about:
            self._about, self._off, self._unswitched = about, False, None

    def radios(self) -> list[Slot]:
        """Those to switch off. Changing to the simulator does not make a real one safe."""
        return self._suspects if self._bench.simulated else self._bench.radios

    def covered_by(self, addresses: frozenset[str]) -> bool:
        """Whether a run on the devices at these addresses answers for all of ours."""
        return addresses_of(self.radios()) <= addresses

    def confirm(self, note: str | None) -> None:
        """Every source is off. `note` says why RF may be on even so."""
        self._follow_file()
        self._off, self._unswitched, self._alarm, self._suspects = True, note, None, []
        self._in_use = True  # by whoever confirmed it, for all we know

    def confirm_by_success(self) -> None:
        """A command on this very bench file has ended well, which it does only with RF off."""
        radios = self._bench.radios
        if radios and not any(map(is_remote, radios)):  # whether those transmit, only they know
            self.confirm(unswitched({slot.context.name: slot.create() for slot in radios}))

    def doubt(self, alarm: str | None = None) -> None:
        self._off = False
        if alarm is not None:
            self._alarm, self._suspects = alarm, self.radios()

    def watch_locks(self) -> None:
        """`hil doctor` or a script may open the radios, with no run to follow."""
        busy = any(in_use(slot.table) for slot in self._bench.radios)
        if busy and not self._in_use:
            self._off = False
        self._in_use = busy

    def between_runs(self) -> dict[str, Any]:
        self._follow_file()
        if self._bench.simulated:
            off = not self._bench.problem and not self._alarm
            return {"rf": "off" if off else "unknown", "alarm": self._alarm}
        off = self._off and not self._in_use and not self._unswitched
        return {"rf": "off" if off else "unknown", "alarm": self._alarm, "note": self._unswitched}

    def during(self, state: Mapping[str, Any], addresses: frozenset[str]) -> dict[str, Any]:
        """`state` is the run's latest, or empty if it is silent."""
        note, rf = state.get("unswitched"), "on" if state.get("rf_on") else "unknown"
        if not self.covered_by(addresses):
            note = "This run does not hold every radio of the bench file."
        elif state and not state["rf_on"]:
            self.confirm(note)
            rf = "unknown" if note else "off"
        return {"rf": rf, "alarm": self._alarm, "note": note}
