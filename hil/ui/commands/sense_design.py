"""Design sensing patterns, and reproduce the sensing paper."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show

commands = typer.Typer()


@commands.command()
def design(
    campaign: Annotated[Path, typer.Argument(help="A [sense] campaign, for its region and seed.")],
    bench: BenchOption,
    out: Annotated[Path, typer.Option(help="The pattern file to write: .csv or .txt.")],
    patterns: Annotated[
        int | None,
        typer.Option(min=16, max=100_000, help="By default the campaign's number, or 200."),
    ] = None,
    method: Annotated[
        str, typer.Option(help="auto, beams, correlation, graded, random, or a predictor's .npz.")
    ] = "auto",
    frequency: Annotated[
        list[str] | None,
        typer.Option(help='As "3 GHz"; twice for a band. No device is then opened.'),
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write patterns that suit this board, bench and region."""
    from hil.sensing.design.file import design_file
    from hil.sensing.design.predictor import ErrorPredictor

    summary = design_file(
        campaign,
        bench,
        out,
        count=patterns,
        method=ErrorPredictor.load(Path(method)) if method.lower().endswith(".npz") else method,
        frequencies_hz=[_hertz(text) for text in frequency or ()],
        overwrite=overwrite,
    )
    show(summary, as_json)


def _hertz(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from hil.files.units import Hertz

    try:
        return TypeAdapter(Hertz).validate_python(text)
    except ValidationError:
        raise typer.BadParameter(f'{text!r} is no frequency. Write it as "3 GHz".') from None


@commands.command()
def paper(
    out: Annotated[Path, typer.Option(help="A folder for the page and all results; it resumes.")],
    shapes: Annotated[
        Path | None, typer.Argument(help="The shapes to score; by default, procedural ones.")
    ] = None,
    train: Annotated[
        Path | None, typer.Option(help="Other shapes, to label the error predictor's settings.")
    ] = None,
    objects: Annotated[int, typer.Option(min=4, max=100_000, help="For each point.")] = 36,
    settings: Annotated[int, typer.Option(min=8, max=100_000, help="To label.")] = 60,
    up: Annotated[Literal["x", "y", "z"], typer.Option(help="The shape files' up axis.")] = "z",
    seed: Annotated[int, typer.Option(min=0)] = 0,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Local processes.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """The sensing paper's Figure 4, in simulation: schemes, an example, and pattern designs."""
    from hil.files.output import check_new, new_file
    from hil.studies.design.paper import Scope, reproduce_figure
    from hil.studies.executor import open_executor
    from hil.ui.report.design_paper import page

    report = out / "report.html"
    check_new(report, overwrite)
    scope, progress = Scope(objects, settings, seed), partial(print, file=sys.stderr)
    with open_executor(cluster, workers) as executor:
        figure = reproduce_figure(out, shapes, train, executor, scope, up, progress)
    with new_file(report, overwrite) as scratch:
        scratch.write_text(page(figure), encoding="utf-8")
    show({"report": report} | (figure.summary if as_json else figure.headlines), as_json)
