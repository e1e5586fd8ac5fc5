"""Learn which beams serve which boxes, and score that on real and simulated streets."""

from pathlib import Path
from typing import Annotated

import typer

from hil.ui.commands import runs
from hil.ui.commands.beam_paper import paper
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show

commands = typer.Typer()
group = typer.Typer(help="Camera-guided beam selection.", no_args_is_help=True)
commands.add_typer(group, name="beam")


@group.command()
def fit(
    samples: Annotated[Path, typer.Argument(help="A samples file (CSV), or a run file.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    beams: Annotated[
        int | None, typer.Option(min=1, help="The codebook's size, if the samples do not show it.")
    ] = None,
    columns: Annotated[
        int | None, typer.Option(min=1, help="Beams in a row of a 2D codebook; found if not given.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Learn boxes -> beams."""
    from hil.beam.files import fit_file

    show(fit_file(samples, out, beams=beams, columns=columns, overwrite=overwrite), as_json)


@group.command()
def predict(
    model: Annotated[Path, typer.Argument(help="A model file, or the run that learned one.")],
    samples: Annotated[Path, typer.Argument(help="A samples file (CSV).")],
    out: Annotated[Path, typer.Option(help="The CSV file of ranked beams to write.")],
    top: Annotated[int, typer.Option(min=1, help="Beams for each row.")] = 3,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Rank the beams for each row of a samples file."""
    from hil.beam.files import predict_file

    show(predict_file(model, samples, out, top=top, overwrite=overwrite), as_json)


@group.command()
def calibrate(
    campaign: Annotated[
        Path, typer.Argument(help="The [beam] campaign that the model is for. It names the model.")
    ],
    bench: BenchOption,
    out: Annotated[Path, typer.Option(help="The run file for the sweeps.")],
    sweeps: Annotated[int, typer.Option(min=6, max=10_000)] = 100,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Sweep while users move about, say where sweeps are lacking, and learn the model."""
    from hil.beam.calibrate import write_calibration
    from hil.campaign.recording import check_unused

    check_unused(out, overwrite)
    derived = out.with_name(f"{out.name}.toml")
    write_calibration(campaign, derived, sweeps)
    try:
        runs.run(derived, bench, out, overwrite=overwrite, as_json=as_json)
    finally:
        derived.unlink()


@group.command()
def deepsense(
    data: Annotated[Path, typer.Argument(help="The folder that holds vision-beam/.")],
    out: Annotated[
        Path | None, typer.Option(help="Do not score; write the splits as samples files here.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score the model and the loop on the DeepSense 6G recordings, beside the baselines."""
    from hil.studies import beam_real

    show(beam_real.convert(data, out, overwrite) if out else beam_real.scores(data), as_json)


group.command()(paper)
