"""Notice settings that somebody changes in mid-run, and keep no point that they may have spoilt.

Asking at every point would take longer than many points do. So points are journalled at once, and
those since the last good check are taken back if the next one fails.
"""

from hil.campaign.engine import Engine
from hil.campaign.store.journal import JournalWriter
from hil.devices import PanelDevice
from hil.errors import HilError

CHECK_INTERVAL_S = 1.0


class PanelWatch:
    def __init__(self, engine: Engine, journal: JournalWriter) -> None:
        self._engine, self._journal, self._now = engine, journal, engine.bench.clock.now
        self._devices = [d for d in engine.bench.devices.values() if isinstance(d, PanelDevice)]
        self._due_s = self._now() + CHECK_INTERVAL_S
        self._unchecked = 0  # points
        self._position = 0  # of the first of them in the journal
        engine.on_frozen = self.vouch  # it may have been switched off, which reopening would hide

    def admit_point(self) -> None:
        """Call between measuring a point and journalling it."""
        if self._now() >= self._due_s:
            self._check()
            return
        if not self._unchecked:
            self._position = self._journal.position()
        self._unchecked += 1

    def vouch(self) -> None:
        """Call at the end, and before anything that would hide a change or invite one."""
        if self._unchecked:
            self._check()

    def _check(self) -> None:
        changes = list(filter(None, map(self._engine.changed_setting, self._devices)))
        doubtful, self._unchecked = self._unchecked, 0
        if changes:
            if doubtful:
                self._journal.cut_back(self._position)
            raise HilError(
                f"{changes[0]}. It was changed at its front panel or by another program, so the "
                f"last {doubtful} points were taken back. Resume the run to measure them again."
            )
        self._due_s = self._now() + CHECK_INTERVAL_S
