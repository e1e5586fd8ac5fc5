"""A run has two records, its journal and its run file. The fuller one wins.

They disagree after damage, or when a folder was copied in mid-run and again later. An unfinished
run file holds all that its journal did when it was written, so it can mend that part.
"""

import shutil
import tempfile
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hil.campaign.schema import TEXT
from hil.campaign.store import records
from hil.campaign.store.hdf5 import SKELETON, write_run_file
from hil.campaign.store.journal import START, JournalReader, frame, journal_path
from hil.campaign.store.runfile import Run
from hil.campaign.store.survey import Survey
from hil.errors import InputError
from hil.files.jsontext import to_json
from hil.files.output import explained

_BLOCK_BYTES = 4_000_000


@dataclass(frozen=True)
class Fullest:
    journal: Survey | None = None  # None where there is none
    file_status: str | None = None  # None where the journal wins
    journal_from: int | None = None  # the byte from which the journal goes on after the file
    warnings: list[str] = field(default_factory=list)
    unreadable: bool = False  # the run file is there, and may be the fuller, but does not open
    agree: bool = False  # the run file holds just what the journal does


def find_fullest(out: Path) -> Fullest:
    try:
        journal = Survey(journal_path(out))
    except FileNotFoundError:  # perhaps because the run finished just now
        return Fullest()
    warnings = [journal.name_damage()] if journal.damage else []
    if not out.exists():
        return Fullest(journal, warnings=warnings)
    try:
        run = Run(out)
    except InputError as error:
        return Fullest(
            journal, warnings=[*warnings, f"{error} Its journal is used."], unreadable=True
        )
    with run:
        started_s = run.header["started_unix_s"]
        journal_started_s = journal.header()["started_unix_s"] if journal.has_header else started_s
        revision = run.file.attrs.get("revision", 0)
        covered = run.file[SKELETON].attrs["journal_bytes"] if SKELETON in run.file else 0
        if journal_started_s > started_s:
            return Fullest(journal, warnings=warnings)
        if journal_started_s < started_s:
            warning = f"{journal.path} is of an earlier run than {out.name}, which is used."
            return Fullest(journal, run.status, warnings=[warning])
        if journal.damage and revision == journal.revision and journal.damage[0].start < covered:
            warnings.append(f"{out.name} holds that part of the run, and is used.")
            goes_on = int(covered) if journal.size > covered else None
            return Fullest(journal, run.status, goes_on, warnings)
        fuller = (revision, len(run)) > (journal.revision, journal.sound.points)
        if fuller or run.status == "finished":
            if journal.end["status"] != "finished":
                warnings.append(f"{out.name} holds more of the run than its journal, and is used.")
            return Fullest(journal, run.status, warnings=warnings)
        agree = (covered, revision) == (journal.size, journal.revision) and not journal.damage
        return Fullest(journal, warnings=warnings, agree=agree)


def open_fullest(path: Path, salvage: bool) -> Run:
    fullest = find_fullest(path)
    journal, warnings = fullest.journal, fullest.warnings
    if journal is None or fullest.agree or (fullest.file_status and fullest.journal_from is None):
        run = Run(path)
        run.warnings += warnings
        return run
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        with explained(folder):
            if fullest.file_status:
                mend(path, fullest, folder / "journal")
                journal = Survey(folder / "journal")
            extent = journal.vouched if salvage else journal.sound
            write_run_file(journal, extent, folder / "run.h5")
        run = Run(path, folder / "run.h5", cleanup)
    run.warnings += warnings
    run.unchecked_points = journal.whole.points - journal.vouched.points
    if journal.damage:
        behind = journal.vouched.points - journal.sound.points
        run.has_gaps = salvage and behind > 0
        run.warnings.append(
            f"{journal.sound.points} points lie before the damage, and {behind} good ones behind it"
            + ("." if salvage else ", which `hil export` and `open_run(salvage=True)` also give.")
        )
    return run


def mend(out: Path, fullest: Fullest, target: Path) -> None:
    """Write the journal that an unfinished run file was made from, and what followed it."""
    assert fullest.journal is not None
    with Run(out) as run, target.open("wb") as file:
        if SKELETON not in run.file:
            _mend_format_1(run, fullest.journal, file)
            return
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            skeleton, stored = Path(folder, "skeleton"), run.file[SKELETON]
            with skeleton.open("wb") as copy:
                for start in range(0, len(stored), _BLOCK_BYTES):
                    copy.write(stored[start : start + _BLOCK_BYTES].tobytes())
            file.write(stored[: len(START)].tobytes())
            with closing(_points(run, 0)) as points:
                for kind, payload in JournalReader(skeleton):
                    if kind == records.POINT:
                        file.writelines(next(points) for _ in range(int(payload)))
                    else:
                        file.write(frame(kind, payload))
        if fullest.journal_from is not None:
            with fullest.journal.path.open("rb") as source:
                source.seek(fullest.journal_from)
                shutil.copyfileobj(source, file)


def _mend_format_1(run: Run, journal: Survey, file: BinaryIO) -> None:
    """Such a file gives only points and events. The job makes the rest again as it resumes."""
    if not journal.sound.points or journal.header()["started"] != run.header["started"]:
        raise InputError(
            f"{run.path}: its {len(run)} points can be read and exported, but {journal.path.name} "
            "no longer holds what a resumption needs. Start a new run."
        )
    with journal.path.open("rb") as source:
        shutil.copyfileobj(source, file)
    file.truncate(file.seek(journal.sound.size))
    file.writelines(_points(run, journal.sound.points))
    for event in run.events[journal.sound.counts[records.EVENT] :]:
        file.write(frame(records.EVENT, to_json(event)))


def _points(run: Run, first: int) -> Generator[bytes, None, None]:
    dtype = run.schema.dtype
    size = _BLOCK_BYTES // dtype.itemsize + 1
    text = next((field.name for field in run.schema.fields if field.type == TEXT), None)
    for start in range(first, len(run), size):
        block = np.zeros(min(size, len(run) - start), dtype)
        for name in dtype.names or ():
            block[name] = run.file[name][start : start + size]
        labels = run.file[text][start : start + size] if text else [b""] * len(block)
        for row, label in zip(block, labels, strict=True):
            yield frame(records.POINT, row.tobytes() + label)
