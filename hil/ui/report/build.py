"""A run's report: its job's own sections, between those that every run has."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from hil.campaign.store.journal import run_path
from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.output import new_file
from hil.files.plugins import find_plugin, installed_plugin
from hil.files.settings import Place
from hil.ui.report import general
from hil.ui.report.page import Section, render

Sections = Callable[[Run], Iterable[Section]]


def job_sections(run: Run, sections: Sections | str | None = None) -> list[Section]:
    if isinstance(sections, str):
        sections = find_plugin("reports", sections, Place(Path("--sections")))
    # Never `find_plugin` for the run's job: a run file must not choose code to import.
    sections = sections or installed_plugin("reports", run.job)
    return list(sections(run)) if callable(sections) else []


def write_report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    sections: Sections | str | None = None,
) -> Path:
    """Write one self-contained page about a run, by default beside it, and return its path.

    `sections` replaces the job's own part: a function from a run to its sections, or its name as
    "module:object" in the current folder.
    """
    path = run_path(run).with_suffix(".html") if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html.")
    with open_run(run) as opened, new_file(path, overwrite) as scratch:
        own = job_sections(opened, sections)
        parts = [*own, *general.measurements(opened, bool(own)), general.bench(opened)]
        verdict = next((part.verdict for part in parts if part.verdict), None)
        parts = [general.overview(opened, verdict), *(replace(p, verdict=None) for p in parts)]
        started = datetime.fromisoformat(opened.header["started"]).astimezone()
        subtitle = f"Started {started:%Y-%m-%d %H:%M %Z} with {opened.header['software']}"
        scratch.write_text(render(opened.path.name, subtitle, parts), encoding="utf-8")
    return path
