"""A run from start to end: make the journal, hand out a session, write the run file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hil.bench.bench import Bench, opened
from hil.campaign.header import describe_bench, describe_job, differences
from hil.campaign.job import Campaign
from hil.campaign.operator import TerminalOperator
from hil.campaign.session import Listener, Session
from hil.campaign.store.journal import JournalWriter, journal_path
from hil.campaign.store.storage import (
    check_unused,
    conclude,
    first_bytes,
    publish_run_file,
    read_header,
    sole_writer,
    without_torn_end,
)
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.files.output import new_file
from hil.files.settings import FileOrDict
from hil.net.live import serve_run


@contextmanager
def record(
    bench: Bench | FileOrDict,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
    total: int | None = None,
    campaign: Campaign | None = None,
    control: Control | None = None,
    listeners: Iterable[Listener] = (),
) -> Iterator[Session]:
    """A session that leaves the run file `out`, however the block ends.

    With `resume`, an interrupted run of the same script carries on where it stopped.
    """
    out, control = Path(out), control or Control()
    journal = journal_path(out)
    with opened(bench) as bench, sole_writer(out), ExitStack() as cleanup:
        resumed = resume and journal.exists()
        if not resumed:
            check_unused(out, overwrite)
            _spare_the_inputs(out, bench, campaign)
            header = describe_bench(bench) | describe_job(campaign, total)
            with new_file(journal, overwrite=True) as scratch:
                scratch.write_bytes(first_bytes(header, bench.model, campaign))
            publish_run_file(out)
        header = read_header(journal)
        if resumed and (changes := differences(header, bench)):
            raise InputError(
                f"{out}: the bench no longer matches this run: {'; '.join(changes)}. "
                "Put it back as it was, or start a new run."
            )
        earlier = without_torn_end(journal)
        writer = JournalWriter(journal)
        end = {"status": "failed", "cause": ""}
        live = cleanup.enter_context(serve_run(out, control, bench.file.place.path))
        cleanup.callback(conclude, out, writer, end)
        cleanup.callback(_switch_off, bench, control)
        operator = bench.stand_in.operator if bench.stand_in else TerminalOperator(control)
        session = Session(bench, writer, earlier, header, operator, control, [live, *listeners])
        cleanup.callback(session.close)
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
            end["cause"] = str(error).replace("\0", "")  # which HDF5 cannot store
            raise
        finally:
            session.publish("run.end", end | {"points": session.count})


def _spare_the_inputs(out: Path, bench: Bench, campaign: Campaign | None) -> None:
    for place in (bench.file.place, *([campaign.place] if campaign else [])):
        if out.resolve() in (path.resolve() for path in place.inputs.values()):
            raise InputError(f"{out} is an input, named in {place.path}. Choose another output.")


def _switch_off(bench: Bench, control: Control) -> None:
    bench.rf_off()
    control.rf_on = False
