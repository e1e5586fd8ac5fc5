"""A run from start to end: make the journal, hand out a session, write the run file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hil.bench.bench import Bench, opened
from hil.campaign.header import describe_bench, describe_job, differences
from hil.campaign.job import Campaign
from hil.campaign.operator import TerminalOperator
from hil.campaign.session import Session
from hil.campaign.store import storage
from hil.campaign.store.recorder import Listener, Recorder
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.files.settings import FileOrDict
from hil.net.live import serve_run


@contextmanager
def record(
    bench: Bench | FileOrDict,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
    note: str = "",
    total: int | None = None,
    campaign: Campaign | None = None,
    control: Control | None = None,
    listeners: Iterable[Listener] = (),
) -> Iterator[Session]:
    """A session that leaves the run file `out`, however the block ends.

    Args:
        bench: A bench or its file. One that is not open is opened for the block.
        out: The run file to write.
        resume: Carry on an interrupted run of the same script, if there is one.
        overwrite: Replace an existing run.
        note: The operator's words, by which `hil list` finds the run.
        total: How many points to expect, for whoever watches.
        campaign: The campaign that the session serves, if it is not a script's.
        control: Lets other threads pause and stop the run.
        listeners: Each is called with every live message, in the measuring thread.
    """
    out, control = Path(out), control or Control()
    with opened(bench) as bench, storage.sole_writer(out), ExitStack() as cleanup:
        journal = storage.ready_to_resume(out) if resume else None
        if resumed := journal is not None:
            if changes := differences(journal.header(), bench):
                raise InputError(
                    f"{out}: the bench no longer matches this run: {'; '.join(changes)}. "
                    "Put it back as it was, or start a new run."
                )
            bench.carry_on(journal.header()["surfaces"])
        else:
            storage.check_unused(out, overwrite)
            _spare_the_inputs(out, bench, campaign)
            header = describe_bench(bench) | describe_job(campaign, total) | {"note": note}
            journal = storage.begin(out, header, bench, campaign)
        assert journal is not None
        end = {"status": "failed", "cause": ""}
        live = cleanup.enter_context(serve_run(out, control, bench.file))
        recorder = Recorder(journal, bench.clock, [live, *listeners])
        cleanup.callback(_conclude, recorder, end)
        cleanup.callback(_switch_off, bench, control)
        operator = bench.stand_in.operator if bench.stand_in else TerminalOperator(control)
        session = Session(bench, recorder, operator, control)
        try:
            if resumed:
                recorder.event("resume", "The run was resumed.")
            recorder.publish("run.start", recorder.header | {"path": out})
            for name, device in bench.devices.items():
                for sentence in device.describe().get("adjusted", ()):
                    recorder.event("adjusted", f"{name}: {sentence}.")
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
            session.abandon()
            recorder.publish("run.end", end | {"points": recorder.count - recorder.in_doubt})


def _conclude(recorder: Recorder, end: dict[str, str]) -> None:
    recorder.close(end)
    if end["status"] == "finished":
        storage.conclude(recorder.path)
    else:
        storage.leave_unfinished(recorder.path)


def _spare_the_inputs(out: Path, bench: Bench, campaign: Campaign | None) -> None:
    for place in (bench.file.place, *([campaign.place] if campaign else [])):
        if out.resolve() in (path.resolve() for path in place.inputs.values()):
            raise InputError(f"{out} is an input, named in {place.path}. Choose another output.")


def _switch_off(bench: Bench, control: Control) -> None:
    bench.rf_off()
    control.rf_on = False
