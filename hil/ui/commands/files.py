"""Reports, and runs to and from other formats."""

from pathlib import Path
from typing import Annotated

import typer

import hil
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, RunArgument, show

commands = typer.Typer()


@commands.command()
def report(
    run: RunArgument,
    out: Annotated[Path | None, typer.Option(help="By default the run's name with .html.")] = None,
    sections: Annotated[
        str | None, typer.Option(help='Your own report on the job, as "module:function".')
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page about a run."""
    page = hil.write_report(run, out, overwrite=overwrite, sections=sections)
    show({"report": str(page)}, as_json)


@commands.command()
def export(
    run: RunArgument,
    out: Annotated[
        Path, typer.Argument(help="Ends in .npz, .mat, .csv, .s1p to .s4p, .sigmf or .sigmf-meta.")
    ],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a run in another tool's format."""
    show(hil.export(run, out, overwrite=overwrite), as_json)


@commands.command("import")
def import_folder(
    folder: Annotated[Path, typer.Argument(help="Holds one Touchstone file for each pattern.")],
    patterns: Annotated[Path, typer.Option(help="The pattern list.")],
    bench: BenchOption,
    out: Annotated[Path, typer.Option(help="The run file to write.")],
    parameter: Annotated[str | None, typer.Option(help="S21 by default; S11 for one port.")] = None,
    states_from: Annotated[
        int | None, typer.Option(min=0, max=1, help="The number of the list's first state.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make a run file from Touchstone files and their patterns."""
    summary = hil.import_touchstone(
        folder,
        patterns,
        bench,
        out,
        parameter=parameter,
        states_from=states_from,
        overwrite=overwrite,
    )
    show(summary, as_json)
