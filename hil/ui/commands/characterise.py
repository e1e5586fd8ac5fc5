"""A surface's radiation patterns and figures, for a paper."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hil
from hil.ui.commands.common import AsJson, Overwrite, show

_PRINTED_BEAMS = 32

commands = typer.Typer()


@commands.command()
def characterise(
    source: Annotated[
        Path, typer.Argument(help="A [characterise] campaign, a run, or a table of your own.")
    ],
    out: Annotated[Path | None, typer.Option(help="A folder for figures and tables.")] = None,
    bench: Annotated[Path | None, typer.Option(help="The bench file, for a campaign.")] = None,
    frequency: Annotated[str | None, typer.Option(help='Of the cuts, as in "5.5 GHz".')] = None,
    gate: Annotated[bool | None, typer.Option(help="By default, where the sweep allows.")] = None,
    reading: Annotated[str | None, typer.Option(help="Of a run; the first by default.")] = None,
    plate_pass: Annotated[int | None, typer.Option(help="A sweep's pass with a plate.")] = None,
    nothing_pass: Annotated[int | None, typer.Option(help="And with nothing; from 0.")] = None,
    array: Annotated[str | None, typer.Option(help="In an .npz or .mat file.")] = None,
    dimensions: Annotated[
        str | None, typer.Option(help="Of that array, as in rx_deg,beam,frequencies.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Give each beam's cuts and figures, as a page, vector files and CSV."""
    from pydantic import TypeAdapter, ValidationError

    from hil.files.output import check_new
    from hil.files.units import RadioHertz
    from hil.tuning.characterise.analysis import characterise_file
    from hil.ui.progress import watching
    from hil.ui.report.characterise import write_figures
    from hil.ui.report.characterise_charts import shown_beams

    try:
        frequency_hz = TypeAdapter(RadioHertz).validate_python(frequency) if frequency else None
    except ValidationError:
        raise typer.BadParameter('give a unit, as in "5.5 GHz"', param_hint="--frequency") from None
    if out:
        check_new(out / "report.html", overwrite)
    title = source.name
    if bench or source.suffix.lower() == ".toml":
        if not (bench and out):
            raise typer.BadParameter("a campaign needs both", param_hint="--bench and --out")
        with watching(run := out / "run.h5") as progress:
            hil.run_campaign(source, bench, run, overwrite=overwrite, listeners=[progress])
        source = run
    found = characterise_file(
        source,
        frequency_hz,
        gate,
        array=array,
        dimensions=[name.strip() for name in dimensions.split(",")] if dimensions else None,
        reading=reading,
        plate_pass=plate_pass,
        nothing_pass=nothing_pass,
    )
    summary: dict[str, Any] = found.summary()
    if out:
        summary["files"] = write_figures(found, out, title, overwrite)
    if not as_json and len(found.beams) > _PRINTED_BEAMS:
        summary["beams"] = [summary["beams"][n] for n in shown_beams(found, _PRINTED_BEAMS)]
        summary["notes"].append(
            f"These are the best at some stops. beams.csv and --json have all {len(found.beams):,}."
        )
    show(summary, as_json)
