"""Learn which beams serve which boxes, and score that on real and simulated streets."""

from pathlib import Path
from typing import Annotated

import typer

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
    bench: BenchOption,
    out: Annotated[Path, typer.Option(help="The run file, which also serves as the model.")],
    campaign: Annotated[
        Path | None, typer.Argument(help="A [beam] campaign: its codebook and detector are used.")
    ] = None,
    sweeps: Annotated[int | None, typer.Option(min=6, max=10_000, help="100 by default.")] = None,
    stills: Annotated[
        bool, typer.Option("--stills", help="Keep a picture with each sweep, for a replay bench.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Sweep while users move about, say where sweeps are lacking, and learn the model."""
    from hil.beam.calibrate import calibration_for
    from hil.campaign.runner import run_campaign
    from hil.ui.progress import watching

    derived = calibration_for(campaign, sweeps=sweeps, stills=stills)
    with watching(out) as progress:
        summary = run_campaign(derived, bench, out, overwrite=overwrite, listeners=[progress])
    show(summary, as_json)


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
    from hil.studies.beam import real as beam_real

    show(beam_real.convert(data, out, overwrite) if out else beam_real.scores(data), as_json)


@group.command()
def street(
    out: Annotated[Path, typer.Option(help="A folder for the bench, campaign and run files.")],
    seed: Annotated[int, typer.Option(min=0)] = 1,
    frames: Annotated[int, typer.Option(min=30, max=100_000)] = 3600,
    sweeps: Annotated[int, typer.Option(min=6, max=10_000)] = 100,
    users: Annotated[int, typer.Option(min=1, max=8)] = 1,
    cameras: Annotated[int, typer.Option(min=1, max=3)] = 1,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Calibrate and run on the simulated street; score the rate beside the baselines."""
    from hil.studies.beam.street import StreetTrial

    trial = StreetTrial(out, seed, cameras, users, overwrite=overwrite)
    trial.calibrate(sweeps)
    show(trial.run(frames).summary(), as_json)


group.command()(paper)
