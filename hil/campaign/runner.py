"""Run and resume campaign files."""

import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench, opened
from hil.bench.file import BenchFile
from hil.campaign.header import describe_bench
from hil.campaign.job import Campaign, Plan
from hil.campaign.recording import record
from hil.campaign.schema import Schema
from hil.campaign.store import records
from hil.campaign.store.catalogue import summary_of
from hil.campaign.store.journal import JournalReader, journal_path, run_path
from hil.campaign.store.recorder import Listener
from hil.campaign.store.runfile import open_run
from hil.campaign.store.storage import check_unused, ready_to_resume, sole_writer
from hil.control import Control
from hil.errors import InputError
from hil.files.settings import FileOrDict, Place

PathLike = str | os.PathLike[str]


def run_size_bytes(bench: Bench, plan: Plan) -> int:
    point_bytes = Schema(describe_bench(bench)).dtype.itemsize + 5
    surface_bytes = bench.model.positions_m.nbytes + bench.model.states.values.nbytes
    return (plan.points or 0) * point_bytes + plan.other_bytes + surface_bytes + 25_000


def check_room(out: Path, size_bytes: int) -> None:
    folder = next(parent for parent in out.resolve().parents if parent.exists())
    free = shutil.disk_usage(folder).free
    if sys.platform != "win32":
        import resource

        if 0 <= (limit := resource.getrlimit(resource.RLIMIT_FSIZE)[0]) < size_bytes:
            raise InputError(
                f"{out}: the run file needs {size_bytes / 1e3:,.0f} kB, and a file may have "
                f"{limit / 1e3:,.0f} kB. Raise that limit (ulimit -f), or measure fewer points."
            )
    if free < 2.1 * size_bytes:
        raise InputError(
            f"{out}: the journal and run file need {2.1 * size_bytes / 1e6:,.0f} MB, and the disk "
            f"has {free / 1e6:,.0f} MB free. Make room, or measure fewer points."
        )


def run_campaign(
    campaign: FileOrDict | Campaign,
    bench: Bench | FileOrDict,
    out: PathLike,
    *,
    overwrite: bool = False,
    note: str = "",
    control: Control | None = None,
    listeners: Iterable[Listener] = (),
) -> dict[str, Any]:
    """Run a campaign, and return the run's summary.

    Args:
        campaign: A campaign file, or its table as a dict.
        bench: A bench, its file, or its tables as a dict.
        out: The run file to write.
        overwrite: Replace an existing run.
        note: The operator's words, by which `hil list` finds the run.
        control: Lets other threads pause and stop the run.
        listeners: Each is called with every live message, in the measuring thread.
    """
    out = Path(out)
    loaded = Campaign.load(campaign)
    check_unused(out, overwrite)
    with opened(bench) as bench:
        plan = loaded.job.prepare(bench, loaded.place)
        check_room(out, run_size_bytes(bench, plan))
        with record(
            bench,
            out,
            overwrite=overwrite,
            note=note,
            total=plan.points,
            campaign=loaded,
            control=control,
            listeners=listeners,
        ) as session:
            plan.run(session)
    return summarise(out)


def resume(
    run: PathLike,
    bench: Bench | FileOrDict | None = None,
    *,
    campaign: FileOrDict | None = None,
    control: Control | None = None,
    listeners: Iterable[Listener] = (),
) -> dict[str, Any]:
    """Finish an interrupted run, and return its summary.

    Args:
        run: The run file.
        bench: By default the bench file or dict that began it.
        campaign: The dict that began it, if that held functions or classes, which a run cannot
            keep. Only those are taken from it.
        control: Lets other threads pause and stop the run.
        listeners: Each is called with every live message, in the measuring thread.
    """
    out = run_path(run)
    journal = journal_path(out)
    survey = None
    if journal.exists():
        with sole_writer(out):
            survey = ready_to_resume(out)
    if survey is None:
        summary = summarise(out)
        if summary["status"] != "finished":
            raise InputError(f"{out}: to resume, {journal.name} must lie beside it.")
        return summary
    header = survey.header()
    if header["campaign_path"] is None:
        raise InputError(f"{out}: a script began this run. Run it again with record(resume=True).")
    with ExitStack() as cleanup:
        inputs = _unpack_inputs(journal, Path(cleanup.enter_context(tempfile.TemporaryDirectory())))
        objects = Place.of(campaign, "campaign").objects if campaign else {}
        path, text = Path(header["campaign_path"]), header["campaign"]
        loaded = Campaign.parse(Place(path, text, (), inputs, objects=objects))
        if bench is None and not Path(header["bench_path"]).exists():
            bench = Bench(BenchFile.parse(header["bench"], Path(header["bench_path"])))
        bench = cleanup.enter_context(opened(bench or header["bench_path"]))
        with record(bench, out, resume=True, control=control, listeners=listeners) as session:
            loaded.job.prepare(bench, loaded.place).run(session)
    return summarise(out)


def _unpack_inputs(journal: Path, folder: Path) -> dict[str, Path]:
    """The campaign's input files as they were when it began, whatever became of them since."""
    inputs: dict[str, Path] = {}
    for kind, payload in JournalReader(journal):
        if kind == records.POINT:
            break
        if kind == records.INPUT:
            label, packed = records.unpack_blob(payload)
            path = folder / f"input-{len(inputs)}{Path(label['name']).suffix}"
            path.write_bytes(zlib.decompress(packed))
            inputs[label["name"]] = path
    return inputs


def summarise(path: Path) -> dict[str, Any]:
    with open_run(path) as run:
        return summary_of(run)
