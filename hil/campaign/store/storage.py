"""A run's files on disk: its journal, its lock, and the run file written from the journal."""

import os
import shutil
import tempfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from hil.bench.bench import Bench
from hil.campaign.header import describe_job, describe_layout
from hil.campaign.job import Campaign
from hil.campaign.store import records
from hil.campaign.store.hdf5 import write_run_file
from hil.campaign.store.journal import START, JournalReader, JournalWriter, frame, journal_path
from hil.errors import HilError, InputError
from hil.files.jsontext import from_json, to_json
from hil.files.output import check_new, new_file, remove_scratch
from hil.files.settings import Place
from hil.rf.surface import SurfaceModel

MAX_INPUT_BYTES = 500_000_000
_NOT_RUN_SUFFIXES = (".csv", ".txt", ".toml", ".npy", ".npz", ".mat", ".onnx", ".html", ".journal")


def conclude_if_finished(out: Path) -> None:
    """A run that ended while its run file was being written needs no bench to finish."""
    journal = journal_path(out)
    if journal.exists():
        with sole_writer(out):
            last = deque(JournalReader(journal), maxlen=1)
            if any(
                kind == records.END and from_json(end)["status"] == "finished" for kind, end in last
            ):
                publish_run_file(out)
                journal.unlink()


def check_unused(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() in _NOT_RUN_SUFFIXES:
        raise InputError(f"{out}: a run file is HDF5. End its name in .h5, then use `hil export`.")
    if journal_path(out).exists() and not overwrite:
        raise InputError(
            f"{out} already exists and is unfinished. Carry on with `hil resume {out}`, "
            "choose another name, or pass --overwrite."
        )
    check_new(out, overwrite)


def read_header(journal: Path) -> dict[str, Any]:
    for kind, payload in JournalReader(journal):
        if kind == records.HEADER:
            return from_json(payload)
    raise InputError(f"{journal}: the start of the journal is damaged.")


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
    points: Iterable[bytes],
    overwrite: bool,
) -> None:
    """A run file of packed points that were measured without this program."""
    header = describe_layout(bench) | describe_job(None, None) | {"job": "import"}
    header |= {"devices": {"receiver": receiver}, "frequencies_hz": frequencies_hz}
    check_unused(out, overwrite)
    with sole_writer(out), tempfile.TemporaryDirectory(dir=out.parent) as folder:
        with (journal := Path(folder, "journal")).open("wb") as file:
            file.write(first_bytes(header | {"phase": "coherent"}, bench.model, None))
            file.writelines(frame(records.POINT, point) for point in points)
            file.write(frame(records.END, to_json({"status": "finished", "cause": ""})))
        with new_file(out, overwrite) as scratch:
            write_run_file(JournalReader(journal), scratch)
        journal_path(out).unlink(missing_ok=True)


def first_bytes(header: dict[str, Any], model: SurfaceModel, campaign: Campaign | None) -> bytes:
    surface = {
        "elements": model.positions_m,
        "state_frequencies": model.states.frequencies_hz,
        "state_reflections": model.states.values,
        "groups": model.groups,
        "boards": model.boards,
    }
    arrays = {name: array for name, array in surface.items() if array is not None}
    first = [
        (records.HEADER, to_json(header)),
        (records.RESULT, records.pack_result(records.SURFACE, {}, arrays)),
    ]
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


def without_torn_end(journal: Path) -> JournalReader:
    reader = JournalReader(journal)
    for _ in reader:
        pass
    if reader.good_bytes < reader.size:
        # Usually half a record. It could be a damaged disk with good points behind the damage,
        # so anything longer is kept aside while those points are measured again.
        if reader.size - reader.good_bytes > 65536:
            shutil.copyfile(journal, journal.with_suffix(f".damaged-at-{reader.good_bytes}"))
        os.truncate(journal, reader.good_bytes)
    return JournalReader(journal)


def conclude(out: Path, writer: JournalWriter, end: dict[str, str]) -> None:
    with suppress(HilError):  # a full disk; the error that matters is already on its way
        writer.append(records.END, to_json(end))
    writer.close()
    try:
        publish_run_file(out)
    except (OSError, HilError):
        if end["status"] == "finished":
            raise
    else:
        if end["status"] == "finished":
            with suppress(PermissionError):  # on Windows, while another program reads it
                writer.path.unlink()


def publish_run_file(out: Path) -> None:
    journal = JournalReader(journal_path(out))
    remove_scratch(out)
    # HDF5 can crash the process when the disk fills, so it is not allowed to find out.
    needed = int(journal.size * 1.05) + 200_000
    if shutil.disk_usage(out.parent).free < needed:
        raise HilError(
            f"{out}: the disk has no room for the run file ({needed / 1e6:.1f} MB). "
            f"Every point is safe in {journal.path.name}. Make room, then resume the run."
        )
    with new_file(out, overwrite=True) as scratch:
        write_run_file(journal, scratch)
