"""Notice settings that somebody changes in mid-run, and keep no point that they may have spoilt.

Asking at every point would take longer than many points do. So points are journalled at once, in
doubt, and count only when the next check has vouched for them.
"""

from contextlib import suppress

from hil.campaign.engine import Engine
from hil.campaign.store.recorder import Recorder
from hil.devices import PanelDevice
from hil.errors import HilError

CHECK_INTERVAL_S = 1.0
FIRST_CHECK_S = 0.25  # sooner, so that even a short sitting that is killed keeps something


class PanelWatch:
    def __init__(self, engine: Engine, recorder: Recorder) -> None:
        self._engine, self._recorder, self._now = engine, recorder, engine.bench.clock.now
        self._devices = [d for d in engine.bench.devices.values() if isinstance(d, PanelDevice)]
        self._due_s = self._now() + FIRST_CHECK_S
        engine.vouch = self.vouch

    def admit_point(self) -> None:
        """Call between measuring a point and journalling it."""
        if not self._devices:
            return
        if self._now() >= self._due_s:
            self._check()
        else:
            self._recorder.doubt()

    def vouch(self) -> None:
        """Call at the end, and before anything that would hide a change or invite one."""
        if self._recorder.in_doubt:
            self._check()
        self._recorder.vouch()

    def vouch_if_due(self) -> None:
        """For when no point comes: whatever is recorded after a doubtful one is in doubt too."""
        if self._recorder.in_doubt and self._now() >= self._due_s:
            self._check()

    def last_look(self) -> None:
        """As a run breaks off. It asks just once, since reopening a device would hide a change."""
        # The break may have left a driver in any state, and its own error is the one to report.
        with suppress(Exception):
            if self._recorder.in_doubt and not any(d.changed_setting() for d in self._devices):
                self._recorder.vouch()

    def _check(self) -> None:
        if changes := list(filter(None, map(self._engine.changed_setting, self._devices))):
            doubtful = self._recorder.in_doubt
            self._recorder.drop_doubtful()
            raise HilError(
                f"{changes[0]}. It was changed at its front panel or by another program, so the "
                f"last {doubtful} points were taken back. Resume the run to measure them again."
            )
        self._recorder.vouch()
        self._due_s = self._now() + CHECK_INTERVAL_S
