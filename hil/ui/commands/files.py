"""Reports, and runs to and from other formats."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import hil
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, RunArgument, show

commands = typer.Typer()

Day = Annotated[datetime | None, typer.Option(formats=["%Y-%m-%d"], help="By the day it began.")]


@commands.command("list")
def list_runs(
    folder: Annotated[Path, typer.Argument(help="Searched with its subfolders.")] = Path(),
    job: Annotated[str, typer.Option(help="Such as sweep.")] = "",
    board: Annotated[str, typer.Option(help="Part of a board's name.")] = "",
    note: Annotated[str, typer.Option(help="Part of the operator's note.")] = "",
    since: Day = None,
    until: Day = None,
    as_json: AsJson = False,
) -> None:
    """Find runs by job, board, date or note."""
    days = {"since": since and since.date(), "until": until and until.date()}
    found = hil.list_runs(folder, job=job, board=board, note=note, **days)
    if as_json:
        show(found, as_json)
        return
    rows = [
        [
            r["run"],
            r["started"][:16],
            r["job"],
            r["status"],
            str(r["points"]),
            ", ".join(r["boards"]),
            r["note"] or "",
        ]
        for r in found["runs"]
    ]
    heading = ["run", "started", "job", "status", "points", "board", "note"]
    widths = [max(map(len, column)) for column in zip(heading, *rows, strict=True)]
    for row in [heading, *rows] if rows else [["No run was found."]]:
        print(
            "  ".join(
                " ".join(c.split()).ljust(w) for c, w in zip(row, widths, strict=False)
            ).rstrip()
        )
    for sentence in found["unreadable"]:
        print(sentence, file=sys.stderr)


@commands.command()
def info(run: RunArgument, as_json: AsJson = False) -> None:
    """Print what a run holds and found."""
    facts = hil.run_info(run)
    show(facts if as_json else facts | {"arrays": list(facts["arrays"])}, as_json)


@commands.command()
def report(
    run: RunArgument,
    other: Annotated[Path | None, typer.Argument(help="A second run, to overlay.")] = None,
    out: Annotated[Path | None, typer.Option(help="By default the run's name with .html.")] = None,
    sections: Annotated[
        str | None, typer.Option(help='Your own report on the job, as "module:function".')
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write one self-contained HTML page about a run, or about two."""
    if other is None:
        page = hil.write_report(run, out, overwrite=overwrite, sections=sections)
    elif sections:
        raise typer.BadParameter("it is for a report on one run", param_hint="--sections")
    else:
        page = hil.write_comparison(run, other, out, overwrite=overwrite)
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
