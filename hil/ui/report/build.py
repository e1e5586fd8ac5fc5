"""A run's report: its job's own sections, between those that every run has."""

import os
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from hil.bench.plugins import plugins
from hil.campaign.store.journal import run_path
from hil.campaign.store.runfile import Run, open_run
from hil.errors import InputError
from hil.files.output import new_file
from hil.ui.report import general
from hil.ui.report.page import Section, render


def job_sections(run: Run) -> list[Section]:
    module = f"hil.ui.report.{run.job}"
    known = run.job in plugins("jobs") and find_spec(module)
    return list(import_module(module).sections(run)) if known else []


def write_report(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    path = run_path(run).with_suffix(".html") if out is None else Path(out)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: a report's name ends in .html.")
    with open_run(run) as opened, new_file(path, overwrite) as scratch:
        sections = [
            general.overview(opened),
            *job_sections(opened),
            *general.measurements(opened),
            general.bench(opened),
        ]
        subtitle = f"Started {opened.header['started']} with {opened.header['software']}"
        scratch.write_text(render(opened.path.name, subtitle, sections), encoding="utf-8")
    return path
