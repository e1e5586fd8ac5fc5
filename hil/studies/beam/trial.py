"""Calibrate and run the beam loop in a simulated scene, and score it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from hil.bench.bench import load_bench
from hil.campaign.runner import run_campaign
from hil.files.output import new_file
from hil.sim.clock import VirtualClock
from hil.studies.beam.truth import BAND_HZ, LoopTruth, truth_of

BOARD = {"profile": "pin-32x8"}
ANALYSER = {
    "profile": "keysight-pna",
    "start": f"{BAND_HZ[0] / 1e9} GHz",
    "stop": f"{BAND_HZ[1] / 1e9} GHz",
    "if_bandwidth": "1 MHz",
}
COVERED = {"simulation": {"scene": {"light": 0}}}
_MODEM_AVERAGING_DB = 24  # over 256 subcarriers, as in the analyser's trace


def modem(lag_s: float) -> dict[str, Any]:
    """The changes to a bench that put a modem, which reads in whole dB, in the analyser's place."""
    receiver = {"profile": "command", "unit": "dBm", "step": 1, "frequency": "28 GHz"}
    scene = {"snr": _MODEM_AVERAGING_DB}
    return {"receiver": receiver | {"lag": lag_s}, "simulation": {"scene": scene}}


class LoopTrial:
    """Writes a scene's bench and campaign files in a folder, and runs them."""

    looks = 1  # in each frame, at what the board shows

    def __init__(
        self,
        folder: Path,
        bench: dict[str, Any],
        job: dict[str, Any],
        later_s: float,  # from the start of the calibration to that of each run
        overwrite: bool,
        prefix: str = "beam",  # of the names of the bench's and the calibration's files
    ) -> None:
        self.folder, self.later_s, self._overwrite = folder, later_s, overwrite
        self._bench, self._job, self._calibration = bench, job, f"{prefix}-calibration"
        self.bench_file = self._write(f"{prefix}-bench", bench)

    def _write(self, name: str, tables: dict[str, Any]) -> Path:
        with new_file(self.folder / f"{name}.toml", self._overwrite) as scratch:
            scratch.write_text(tomli_w.dumps(tables), encoding="utf-8")
        return self.folder / f"{name}.toml"

    def _changed(self, name: str, changes: Mapping[str, Any]) -> Path:
        if not changes:
            return self.bench_file
        return self._write(f"{name}-bench", merged(self._bench, changes))

    def calibrate(
        self, sweeps: int, changes: Mapping[str, Any] = {}, **keys: Any
    ) -> dict[str, Any]:
        table = self._job | {"sweeps": sweeps} | keys
        campaign = self._write(self._calibration, {"beam_calibrate": table})
        out = self.folder / f"{self._calibration}.h5"
        bench_file = self._changed(self._calibration, changes)
        return run_campaign(campaign, bench_file, out, overwrite=self._overwrite)

    def run(
        self, frames: int, name: str = "beam", changes: Mapping[str, Any] = {}, **keys: Any
    ) -> LoopTruth:
        """On virtual time, from `later_s`. `changes` to the bench hold for this run alone."""
        table = self._job | {"model": f"{self._calibration}.h5", "frames": frames} | keys
        campaign = self._write(name, {"beam": {k: v for k, v in table.items() if v is not None}})
        with load_bench(self._changed(name, changes)) as bench:
            if isinstance(bench.clock, VirtualClock):
                bench.clock.sleep(self.later_s)
            run_campaign(campaign, bench, self.folder / f"{name}.h5", overwrite=self._overwrite)
            return truth_of(self.folder / f"{name}.h5", campaign, bench, self.looks)


def merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    inner = {k: merged(v, changes[k]) for k, v in table.items() if k in changes and type(v) is dict}
    # Another profile is another device, with keys of its own.
    return dict(changes) if "profile" in changes else {**table, **changes, **inner}
