"""Learn which beams serve which boxes, and score that on real and simulated streets."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hil.ui.commands.beam_paper import paper
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show

commands = typer.Typer()
group = typer.Typer(help="Camera-guided beam selection.", no_args_is_help=True)
commands.add_typer(group, name="beam")
StudyFolder = Annotated[Path, typer.Option(help="A folder for the bench, campaign and run files.")]
Seeds = Annotated[
    int | None,
    typer.Option(
        min=1, max=100, help="Average so many from --seed, each also with covered cameras."
    ),
]
ModemLags = Annotated[
    list[int] | None,
    typer.Option(min=1, max=1000, help="Also run with a modem that reads every so many ms."),
]


@group.command()
def fit(
    samples: Annotated[Path, typer.Argument(help="A samples file, run file or exported folder.")],
    out: Annotated[Path, typer.Option(help="The model to write; .onnx for the set network.")],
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
    model: Annotated[Path, typer.Argument(help="A model, a run that learned one, or ONNX.")],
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
def export(
    run: Annotated[Path, typer.Argument(help="A calibration's run file.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write pictures, boxes and every beam's power as a data set, for PyTorch or `beam fit`."""
    from hil.beam.dataset import export_dataset

    show(export_dataset(run, out, overwrite), as_json)


@group.command()
def deepsense(
    data: Annotated[Path, typer.Argument(help="The folder that holds vision-beam/.")],
    out: Annotated[
        Path | None, typer.Option(help="Do not score; write the splits as samples files here.")
    ] = None,
    network: Annotated[
        bool, typer.Option("--network", help="Score the paper's set network. Needs torch.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Score the model and the loop on the DeepSense 6G recordings, beside the baselines."""
    from hil.studies.beam import real as beam_real
    from hil.studies.vision.recordings import network_scores

    score = network_scores if network else beam_real.scores
    show(beam_real.convert(data, out, overwrite) if out else score(data), as_json)


@group.command()
def street(
    out: StudyFolder,
    seed: Annotated[int, typer.Option(min=0)] = 1,
    seeds: Seeds = None,
    modem: ModemLags = None,
    frames: Annotated[int, typer.Option(min=30, max=100_000)] = 3600,
    sweeps: Annotated[int, typer.Option(min=6, max=10_000)] = 100,
    users: Annotated[int, typer.Option(min=1, max=8)] = 1,
    cameras: Annotated[int, typer.Option(min=1, max=3)] = 1,
    tolerance: Annotated[
        float | None, typer.Option(help="The campaign's key of that name.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Calibrate and run on the simulated street; score the rate beside the baselines."""
    from hil.studies.beam.comparison import compare_with_covered
    from hil.studies.beam.street import StreetTrial

    if modem and users > 1:
        raise typer.BadParameter("a modem hears one user.", param_hint="--modem")

    def calibrated(folder: Path, seed: int) -> StreetTrial:
        trial = StreetTrial(folder, seed, cameras, users, overwrite=overwrite)
        trial.calibrate(sweeps)
        return trial

    if seeds is None and not modem:
        show(calibrated(out, seed).run(frames, tolerance=tolerance).summary(), as_json)
        return
    trials = (calibrated(out / f"seed-{n}", n) for n in range(seed, seed + (seeds or 1)))
    keys: dict[str, Any] = {"frames": frames, "duration": frames / 30, "tolerance": tolerance}
    show(compare_with_covered(trials, modem or (), **keys), as_json)


@group.command()
def walkers(
    data: Annotated[Path, typer.Argument(help="The folder that holds pets2009/.")],
    out: StudyFolder,
    seed: Annotated[int, typer.Option(min=0)] = 1,
    seeds: Seeds = 1,
    modem: ModemLags = None,
    site: Annotated[
        Literal["beside", "away", "wall"],
        typer.Option(help="The surface: at the camera, 26 m from it, or low and near a wall."),
    ] = "beside",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Calibrate on the first 350 frames of a real clip, and score the loop on the rest."""
    from hil.studies.beam.comparison import compare_with_covered
    from hil.studies.beam.walkers import REST, WALL_VARIANTS, WalkersTrial

    def trials() -> Iterator[WalkersTrial]:
        for n in range(seed, seed + (seeds or 1)):
            trial = WalkersTrial(out / f"seed-{n}", data, site, n, overwrite)
            trial.calibrate_on_first_frames()
            yield trial

    variants = WALL_VARIANTS if site == "wall" else {}
    show(compare_with_covered(trials(), modem or (), variants, **REST), as_json)


group.command()(paper)
