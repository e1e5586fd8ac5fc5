"""Start, resume, pause and stop runs."""

from pathlib import Path
from typing import Annotated

import typer

import hil
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, RunArgument, show

commands = typer.Typer()


@commands.command()
def run(
    campaign: Annotated[Path, typer.Argument(help="The campaign file.")],
    bench: BenchOption,
    out: Annotated[Path | None, typer.Option(help="The run file to write.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check, and predict time and size. RF stays off.")
    ] = False,
    note: Annotated[str, typer.Option(help="Your words, by which `hil list` finds the run.")] = "",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run a campaign."""
    if dry_run:
        show(hil.dry_run(campaign, bench, out), as_json)
        return
    if out is None:
        raise typer.BadParameter("name the run file, as in --out run.h5", param_hint="--out")
    from hil.ui.progress import watching

    with watching(out) as progress:
        summary = hil.run_campaign(
            campaign, bench, out, overwrite=overwrite, note=note, listeners=[progress]
        )
    show(summary, as_json)


@commands.command()
def resume(
    run: RunArgument,
    bench: Annotated[
        Path | None, typer.Option(help="The bench file, if it is not where it was.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Finish an interrupted run."""
    from hil.ui.progress import watching

    with watching(run) as progress:
        summary = hil.resume(run, bench, listeners=[progress])
    show(summary, as_json)


@commands.command()
def pause(run: RunArgument) -> None:
    """Pause a running campaign between points, with RF off."""
    _request(run, "pause")


@commands.command("continue")
def carry_on(run: RunArgument) -> None:
    """End a pause, or answer a prompt."""
    _request(run, "continue")


@commands.command()
def stop(run: RunArgument) -> None:
    """Stop a running campaign between points. It can be resumed."""
    _request(run, "stop")


def _request(run: Path, what: str) -> None:
    from hil.net.live import request

    request(run, what)
    print(f"{run} will {what} before its next point.")
