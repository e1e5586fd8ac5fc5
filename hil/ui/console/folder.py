"""The run folder: the only place whose campaigns the console starts and whose runs it shows."""

import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hil.campaign.store.journal import journal_path
from hil.campaign.store.runfile import Run
from hil.errors import InputError
from hil.files.plugins import is_reference, plugin_names
from hil.files.settings import read_toml

MAX_LISTED = 200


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

    def listing(self, going: set[str]) -> dict[str, Any]:
        """`going` holds the run files being written, which Windows could not replace if open."""
        campaigns, runs = [], []
        for name, path in sorted(self._files(".toml").items()):
            with suppress(OSError):
                if job := _job_of(path, path.stat().st_mtime_ns):
                    campaigns.append({"name": name, "job": job})
        for name, path in self._files(".h5").items():
            with suppress(OSError):
                if str(path) not in going and (facts := _facts(path, path.stat().st_mtime_ns)):
                    resumable = facts["status"] != "finished" and journal_path(path).exists()
                    runs.append(facts | {"name": name, "resumable": resumable})
        return {"path": self.path, "campaigns": campaigns, "runs": runs}


@lru_cache(4 * MAX_LISTED)
def _job_of(path: Path, changed_ns: int) -> str | None:
    try:
        tables = read_toml(path)[0]
    except InputError:
        return "unreadable"  # listed, so that starting it shows what is wrong
    return next(
        (name for name in tables if name in plugin_names("jobs") or is_reference(name)), None
    )


@lru_cache(4 * MAX_LISTED)
def _facts(path: Path, changed_ns: int) -> dict[str, Any] | None:
    """From the run file alone: `open_run` would rebuild an interrupted run from its journal."""
    try:
        with Run(path) as run:
            points = None if run.status == "unfinished" else len(run)
            started = run.header["started"]
            return {"job": run.job, "status": run.status, "points": points, "started": started}
    except InputError:
        return None  # somebody else's HDF5 file
