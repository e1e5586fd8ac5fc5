"""A run's files on disk: its journal, its lock, and the run file written from the journal."""

import logging
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from hil.bench.bench import Bench
from hil.campaign.header import describe_import
from hil.campaign.job import Campaign
from hil.campaign.schema import Schema
from hil.campaign.store import records
from hil.campaign.store.fullest import find_fullest, mend
from hil.campaign.store.hdf5 import write_run_file
from hil.campaign.store.journal import START, frame, journal_path
from hil.campaign.store.recorder import Recorder
from hil.campaign.store.survey import Survey
from hil.clock import RealClock
from hil.errors import HilError, InputError
from hil.files.jsontext import to_json
from hil.files.output import FileHeld, check_new, new_file, remove_scratch
from hil.files.settings import Place
from hil.rf.surface import model_to_arrays

MAX_INPUT_BYTES = 500_000_000
_NOT_RUN_SUFFIXES = (".csv", ".txt", ".toml", ".npy", ".npz", ".mat", ".onnx", ".html", ".journal")


def ready_to_resume(out: Path) -> Survey | None:
    """Make the journal the fullest record of the run; None if the run is over. For its sole writer.

    A file that is damaged or out of date is kept under another name.
    """
    fullest = find_fullest(out)
    if (journal := fullest.journal) is None:
        return None
    if fullest.file_status is None:
        journal.header()  # with none there is no run, and its files are left as they are
    damaged, sentences = bool(journal.damage), list(fullest.warnings)
    if damaged or (fullest.file_status and journal.end["status"] != "finished"):
        sentences.append(_set_aside(out, journal.path))
    if fullest.unreadable:
        sentences.append(_set_aside(out, out))
    if fullest.file_status == "finished":
        _remove_journal(out)
    elif fullest.file_status:
        with new_file(journal.path, overwrite=True) as scratch:
            mend(out, fullest, scratch)
        journal = Survey(journal.path)
    if journal.damage and fullest.file_status != "finished":
        sentences.append(f"The run is measured again from point {journal.sound.points}.")
    if sentences:
        logging.getLogger("hil").warning(" ".join(sentences))
    if fullest.file_status == "finished":
        return None
    if journal.end["status"] == "finished":  # it ended while its run file was being written
        conclude(out)
        return None
    if not sentences:
        return journal
    recorder = Recorder(journal, RealClock(), [])
    try:
        recorder.event(records.DAMAGE, " ".join(sentences))
    finally:
        recorder.close(records.UNFINISHED)
    return Survey(journal.path)


def _set_aside(out: Path, path: Path) -> str:
    """Copy one of a run's files to a name that every command takes as another run."""
    names = (out.with_stem(f"{out.stem}.set-aside-{n}") for n in count(1))
    run = next(name for name in names if not name.exists() and not journal_path(name).exists())
    with new_file(copy := run if path == out else journal_path(run)) as scratch:
        shutil.copyfile(path, scratch)
    return f"{path.name} as it was is kept as {copy.name}."


def check_unused(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() in _NOT_RUN_SUFFIXES:
        raise InputError(f"{out}: a run file is HDF5. End its name in .h5, then use `hil export`.")
    if journal_path(out).exists() and not overwrite:
        raise InputError(
            f"{out} already exists and is unfinished. Carry on with `hil resume {out}`, "
            "choose another name, or pass --overwrite."
        )
    check_new(out, overwrite)


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    out.parent.mkdir(parents=True, exist_ok=True)
    path = out.with_name(f".{out.name}.lock")
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{out} is being written by another process.") from None
    try:
        with lock:
            yield
    finally:
        if not journal_path(out).exists():
            with suppress(OSError):
                path.unlink()


def write_measured(
    out: Path,
    bench: Bench,
    receiver: dict[str, Any],
    frequencies_hz: np.ndarray,
    points: Iterable[tuple[float, float, float, str, np.ndarray, np.ndarray]],
    overwrite: bool,
) -> None:
    """A run file of points that were measured without this program.

    Each is a time, an angle, a power, a tag, a pattern and a trace.
    """
    header = describe_import(bench, receiver, frequencies_hz)
    pack = Schema(header).pack
    check_unused(out, overwrite)
    with (
        sole_writer(out),
        tempfile.TemporaryDirectory(dir=out.parent) as folder,
        new_file(out, overwrite) as scratch,
    ):
        with (path := Path(folder, "journal")).open("wb") as file:
            file.write(_first_bytes(header, bench, None))
            for time_s, angle_deg, power_dbm, tag, pattern, trace in points:
                point = pack(time_s, power_dbm, tag, [pattern], [trace], [(angle_deg, angle_deg)])
                file.write(frame(records.POINT, point))
            file.write(frame(records.END, to_json({"status": "finished", "cause": ""})))
        journal = Survey(path)
        write_run_file(journal, journal.whole, scratch)
    _remove_journal(out)


def begin(out: Path, header: dict[str, Any], bench: Bench, campaign: Campaign | None) -> Survey:
    """A new journal, and a run file that stands for it until the run ends."""
    path = journal_path(out)
    with new_file(path, overwrite=True) as scratch:
        scratch.write_bytes(_first_bytes(header, bench, campaign))
    try:
        _publish(out, journal := Survey(path))
    except HilError:
        path.unlink()
        raise
    return journal


def _first_bytes(header: dict[str, Any], bench: Bench, campaign: Campaign | None) -> bytes:
    first = [(records.HEADER, to_json(header))]
    for index, name in enumerate(header["surfaces"]):
        result, arrays = records.surface_result(index, name), model_to_arrays(bench.models[name])[1]
        first.append((records.RESULT, records.pack_result(result, {}, arrays)))
    if campaign:
        first += [(records.INPUT, copy) for copy in _input_copies(campaign.place)]
    return START + b"".join(frame(*record) for record in first)


def _input_copies(place: Place) -> Iterator[bytes]:
    for name, path in place.inputs.items():
        if path in place.excerpts:
            yield records.pack_blob({"name": name}, zlib.compress(place.excerpts[path], 1))
        elif path.is_file():
            yield records.pack_blob({"name": name}, _compressed(path))


def _compressed(path: Path) -> bytes:
    compressor, packed = zlib.compressobj(1), bytearray()
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            packed += compressor.compress(block)
            if len(packed) > MAX_INPUT_BYTES:
                raise InputError(
                    f"{path}: a run keeps a copy of each input, and this one is past "
                    f"{MAX_INPUT_BYTES / 1e6:g} MB compressed. Keep only what the campaign needs."
                )
    return bytes(packed + compressor.flush())


def conclude(out: Path) -> None:
    """Write the run file of a job that has finished, and delete its journal."""
    journal = Survey(journal_path(out))
    if journal.end["status"] != "finished":
        cause = (
            journal.name_damage() if journal.damage else f"{journal.path}: cannot write its end."
        )
        raise HilError(f"{cause} Check the disk, then resume the run.")
    try:
        _publish(out, journal)
    except FileHeld as error:
        logging.getLogger("hil").warning(
            f"{error} The run is finished and whole in {journal.path.name}, which reports and "
            f"exports read. Close the file, and `hil resume {out}` writes it with no bench."
        )
    except HilError as error:
        raise HilError(
            f"{error} Every point is safe in {journal.path.name}. Then resume the run."
        ) from None
    else:
        _remove_journal(out)


def leave_unfinished(out: Path) -> None:
    """Bring the run file up to date if that can be done. The journal remains the record."""
    with suppress(OSError, HilError):
        if not (journal := Survey(journal_path(out))).damage:
            _publish(out, journal)


def _remove_journal(out: Path) -> None:
    with suppress(PermissionError):  # on Windows, while another program reads it
        journal_path(out).unlink(missing_ok=True)


def _publish(out: Path, journal: Survey) -> None:
    remove_scratch(out)
    # Filling the disk to find out would harm whatever else writes to it.
    if shutil.disk_usage(out.parent).free < journal.size:
        raise HilError(f"{out}: the run file needs {journal.size / 1e6:.1f} MB. Make room for it.")
    with new_file(out, overwrite=True) as scratch:
        write_run_file(journal, journal.sound, scratch, journal.end["status"] != "finished")
