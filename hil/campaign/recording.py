"""A run's files from start to end: make the journal, hand out a session, write the run file."""

import os
import shutil
import sys
import threading
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import nan
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from hil.bench.bench import Bench
from hil.campaign import records
from hil.campaign.hdf5 import write_run_file
from hil.campaign.header import describe_bench, describe_job, describe_layout, differences
from hil.campaign.job import Campaign
from hil.campaign.journal import START, JournalReader, JournalWriter, frame, journal_path
from hil.campaign.session import Listener, Session
from hil.control import Control
from hil.devices import Operator
from hil.errors import HilError, InputError, Stopped
from hil.files.jsontext import from_json, to_json
from hil.files.output import check_new, new_file, remove_scratch
from hil.net.live import serve_run
from hil.rf.surface import SurfaceModel


@contextmanager
def record(
    bench: Bench,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
    total: int | None = None,
    campaign: Campaign | None = None,
    operator: Operator | None = None,
    control: Control | None = None,
    listeners: Iterable[Listener] = (),
) -> Iterator[Session]:
    """A session on an open bench that leaves the run file `out`, however the block ends.

    With `resume`, an interrupted run of the same script carries on where it stopped.
    """
    out, control = Path(out), control or Control()
    journal = journal_path(out)
    with _sole_writer(out), ExitStack() as cleanup:
        resumed = resume and journal.exists()
        if not resumed:
            check_unused(out, overwrite)
            header = describe_bench(bench) | describe_job(campaign, total)
            with new_file(journal, overwrite=True) as scratch:
                scratch.write_bytes(_first_bytes(header, bench.model, campaign))
            _publish_run_file(out)
        header = read_header(journal)
        if resumed and (changes := differences(header, bench)):
            raise InputError(
                f"{out}: the bench no longer matches this run: {'; '.join(changes)}. "
                "Put it back as it was, or start a new run."
            )
        earlier = _without_torn_end(journal)
        writer = JournalWriter(journal)
        end = {"status": "failed", "cause": ""}
        live = cleanup.enter_context(serve_run(out, control, bench.file.place.path))
        cleanup.callback(_conclude, out, writer, end)
        cleanup.callback(_switch_off, bench, control)
        operator = bench.stand_in.operator if bench.stand_in else operator or _asker(control)
        session = Session(bench, writer, earlier, header, operator, control, [live, *listeners])
        try:
            if resumed:
                session.event("resume", "The run was resumed.")
            session.publish("run.start", header | {"path": out})
            for name, device in bench.devices.items():
                for sentence in device.describe().get("adjusted", ()):
                    session.event("adjusted", f"{name}: {sentence}.")
            yield session
            session.finish()
            end["status"] = "finished"
        except (Stopped, KeyboardInterrupt):
            end["status"] = "stopped"
            raise
        except Exception as error:
            end["cause"] = str(error)
            raise
        finally:
            session.publish("run.end", end | {"points": session.count})


def conclude_if_finished(out: Path) -> None:
    """A run that ended while its run file was being written needs no bench to finish."""
    journal = journal_path(out)
    if journal.exists():
        with _sole_writer(out):
            last = deque(JournalReader(journal), maxlen=1)
            if any(
                kind == records.END and from_json(end)["status"] == "finished" for kind, end in last
            ):
                _publish_run_file(out)
                journal.unlink()


def check_unused(out: Path, overwrite: bool) -> None:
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
def _sole_writer(out: Path) -> Iterator[None]:
    out.parent.mkdir(parents=True, exist_ok=True)
    path = out.with_name(f".{out.name}.lock")
    try:
        lock = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{out} is being written by another process.") from None
    with lock:
        yield
    if not journal_path(out).exists():
        with suppress(OSError):
            path.unlink()


def write_measured(
    out: Path,
    bench: Bench,
    receiver: dict[str, Any],
    frequencies_hz: np.ndarray,
    points: Iterable[tuple[np.ndarray, np.ndarray]],
    overwrite: bool,
) -> None:
    """A run file of (pattern, trace) pairs that were measured without this program."""
    header = describe_layout(bench) | describe_job(None, None) | {"job": "import"}
    header |= {"devices": {"receiver": receiver}, "frequencies_hz": frequencies_hz}
    check_unused(out, overwrite)
    with new_file(out, overwrite) as scratch, new_file(journal_path(scratch)) as journal:
        with journal.open("wb") as file:
            file.write(_first_bytes(header | {"phase": "coherent"}, bench.model, None))
            for pattern, trace in points:
                data = pattern.tobytes(), trace.astype("<c8").tobytes()
                file.write(frame(records.POINT, records.pack_point(nan, nan, nan, b"point", *data)))
            file.write(frame(records.END, to_json({"status": "finished", "cause": ""})))
        write_run_file(JournalReader(journal), scratch)
    journal_path(scratch).unlink()
    journal_path(out).unlink(missing_ok=True)


def _first_bytes(header: dict[str, Any], model: SurfaceModel, campaign: Campaign | None) -> bytes:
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
        (records.RESULT, records.pack_arrays({"name": "surface", "summary": {}}, arrays)),
    ]
    for name, path in campaign.place.inputs.items() if campaign else ():
        if path.is_file():
            packed = zlib.compress(path.read_bytes(), 1)
            first.append((records.INPUT, records.pack_blob({"name": name}, packed)))
    return START + b"".join(frame(*record) for record in first)


def _without_torn_end(journal: Path) -> JournalReader:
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


def _switch_off(bench: Bench, control: Control) -> None:
    bench.rf_off()
    control.rf_on = False


def _conclude(out: Path, writer: JournalWriter, end: dict[str, str]) -> None:
    with suppress(HilError):  # a full disk; the error that matters is already on its way
        writer.append(records.END, to_json(end))
    writer.close()
    try:
        _publish_run_file(out)
    except (OSError, HilError):
        if end["status"] == "finished":
            raise
    else:
        if end["status"] == "finished":
            writer.path.unlink()


def _publish_run_file(out: Path) -> None:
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


def _asker(control: Control) -> Operator:
    """Prompts are answered by Enter, or from elsewhere as a pause is: `hil continue`."""

    def await_enter() -> None:
        with suppress(OSError, ValueError):
            if sys.stdin and sys.stdin.readline():
                control.resume()

    reader: threading.Thread | None = None

    def ask(text: str, action: str) -> None:
        nonlocal reader
        control.pause()
        print(f"{text} Then press Enter, or use `hil continue`.", file=sys.stderr)
        if reader is None or not reader.is_alive():
            reader = threading.Thread(target=await_enter, daemon=True)
            reader.start()
        control.wait_while_paused()

    return ask
