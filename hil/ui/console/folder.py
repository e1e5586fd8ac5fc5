"""The run folder: the only place whose campaigns the console starts and whose runs it shows."""

import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hil.bench.file import BenchTables
from hil.campaign.store.journal import journal_path
from hil.campaign.store.runfile import open_run
from hil.errors import HilError, InputError
from hil.files.plugins import is_reference, plugin_names
from hil.files.settings import read_toml

MAX_LISTED = 200
# Of a bench file, a board's profile, a detector's settings and a Python project.
_OTHER_FILES_KEYS = {*BenchTables.model_fields, "rows", "protocol", "detector", "project", "tool"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(f"{path}: no such folder. Make it, or give another with --runs.")
        self.path = path.resolve()

    def _files(self, suffix: str) -> dict[str, Path]:
        """Here and one folder down, newest first. Links that lead outside are left out."""
        found = []
        for path in (*self.path.glob(f"*{suffix}"), *self.path.glob(f"*/*{suffix}")):
            name = path.relative_to(self.path).as_posix()
            with suppress(OSError, RuntimeError):  # gone, or a link to itself
                inside = path.resolve().is_relative_to(self.path) and path.is_file()
                if inside and "/." not in f"/{name}" and name.isprintable():
                    found.append((path.stat().st_mtime_ns, name, path))
        return {name: path for _, name, path in sorted(found, reverse=True)[:MAX_LISTED]}

    def find(self, name: str, suffix: str) -> Path:
        """A name from the browser is only ever looked up in the listing, never joined to a path."""
        if (path := self._files(suffix).get(name)) is None:
            raise InputError(f"{name[:100]} is not in {self.path}.")
        return path

    def new_run(self, stem: str) -> Path:
        stamped = re.sub(r"[^\w.-]", "_", stem).lstrip(".") + time.strftime("-%Y%m%d-%H%M%S")
        path, copy = self.path / f"{stamped}.h5", 1
        while path.exists() or journal_path(path).exists():
            copy += 1
            path = self.path / f"{stamped}-{copy}.h5"
        return path

    def awaited_run(self, campaign: Path) -> Path | None:
        """For a camera calibration, the one model that [beam] campaigns here name but lack."""
        if "beam_calibrate" not in _tables(campaign):
            return None
        models = {
            (path.parent / model).resolve()
            for path in self._files(".toml").values()
            if isinstance(beam := _tables(path).get("beam"), dict)
            for key, model in beam.items()
            if key.lower() == "model" and isinstance(model, str) and model.endswith(".h5")
        }
        lacking = [m for m in models if m.is_relative_to(self.path) and not m.exists()]
        return lacking[0] if len(lacking) == 1 else None

    def listing(self, going: set[str]) -> dict[str, Any]:
        """`going` holds the run files being written, which Windows could not replace if open."""
        campaigns, runs = [], []
        for name, path in sorted(self._files(".toml").items()):
            with suppress(OSError):
                if job := _job_of(path, _stamp(path)):
                    campaigns.append({"name": name, "job": job})
        for name, path in self._files(".h5").items():
            with suppress(OSError):
                journal = journal_path(path)
                stamps = _stamp(path), journal.exists() and _stamp(journal)
                if str(path) not in going and (facts := _facts(path, *stamps)):
                    resumable = facts["status"] != "finished" and journal.exists()
                    runs.append(facts | {"name": name, "resumable": resumable})
        return {"path": self.path, "campaigns": campaigns, "runs": runs}


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size


def _tables(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path)[0]
    except InputError:
        return {}


@lru_cache(4 * MAX_LISTED)
def _job_of(path: Path, stamp: object) -> str | None:
    """Whatever is not plainly something else is listed, so that Start can say what is wrong."""
    tables = _tables(path)
    jobs = [name for name in tables if name in plugin_names("jobs") or is_reference(name)]
    return next(iter(jobs), None) or (None if tables.keys() & _OTHER_FILES_KEYS else "unknown")


@lru_cache(4 * MAX_LISTED)
def _facts(path: Path, stamp: object, journal_stamp: object) -> dict[str, Any] | None:
    try:
        with open_run(path) as run:
            started = run.header["started"]
            return {"job": run.job, "status": run.status, "points": len(run), "started": started}
    except HilError:
        return None  # somebody else's HDF5 file
