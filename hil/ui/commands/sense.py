"""Reconstruct shapes, and train and score what does so."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hil.ui.commands import sense_design
from hil.ui.commands.common import AsJson, Overwrite, show

commands = typer.Typer()
group = typer.Typer(help="Sense an object's 3D shape.", no_args_is_help=True)
commands.add_typer(group, name="sense")
group.add_typer(sense_design.commands)

Model = Annotated[str, typer.Option(help="Completion: one-pass, diffusion or an ONNX file.")]
Up = Annotated[Literal["x", "y", "z"], typer.Option(help="The up axis of the shape files.")]
Seed = Annotated[int, typer.Option(min=0)]
Cluster = Annotated[str | None, typer.Option(help="A Dask scheduler's address.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Local processes.")]


@group.command()
def reconstruct(
    measurement: Annotated[Path, typer.Argument(help="A run file, .npz or .mat.")],
    out: Annotated[Path, typer.Option(help="The voxel grids to write: .npz or .mat.")],
    mesh: Annotated[Path | None, typer.Option(help="Also a mesh: .stl, .obj, .ply, .off.")] = None,
    method: Annotated[
        str | None,
        typer.Option(
            help="auto, voxel, wideband, gamp, metasketch, backprojection or module:function."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="Completion: one-pass (default), diffusion, an ONNX file, or none."),
    ] = None,
    cable_delay: Annotated[
        str | None, typer.Option(help="For a run, in place of its own: such as '12 ns'.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Reconstruct an object's visible and complete shape.

    For a run, the method and model default to its campaign's.
    """
    from hil.sensing.reconstruct import reconstruct_file

    delay_s = None if cable_delay is None else _seconds(cable_delay)
    summary = reconstruct_file(
        measurement,
        out,
        mesh,
        method=method,
        model=model,
        cable_delay_s=delay_s,
        overwrite=overwrite,
    )
    show(summary, as_json)


def _seconds(text: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from hil.errors import InputError
    from hil.sensing.cable_delay import Delay

    try:
        return TypeAdapter(Delay).validate_python(text)
    except ValidationError:
        raise InputError(f'--cable-delay is up to 10 us, such as "12 ns", not "{text}".') from None


@group.command()
def simulate(
    out: Annotated[Path, typer.Option(help="The folder for the bench, run and report.")],
    shape: Annotated[
        Path | None, typer.Argument(help="A mesh or voxel file; by default, an armchair.")
    ] = None,
    pick: Annotated[str | None, typer.Option(help="Of a set: a number, id or category.")] = None,
    up: Up = "z",
    heading: Annotated[float, typer.Option(help="Degrees about the vertical.")] = -15.0,
    finish: Annotated[Literal["smooth", "specular", "rough"], typer.Option()] = "smooth",
    views: Annotated[int, typer.Option(min=1, max=360, help="Angles of a turntable.")] = 1,
    surface: Annotated[str, typer.Option(help="Or open-source-ris.")] = "pin-32x32-2bit",
    patterns: int = 200,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Measure an object in the simulated room, through the drivers, and compare with the truth."""
    from hil.ui.demo_sense import simulate_object

    scene: dict[str, Any] = {"heading": heading, "finish": finish}
    if shape is not None:
        scene |= {"file": str(shape.resolve()), "up": up}
    if pick is not None:
        scene["pick"] = int(pick) if pick.isdecimal() else pick
    show(simulate_object(out, scene, surface, patterns, seed, overwrite, views), as_json)


@group.command()
def train(
    out: Annotated[Path, typer.Option(help="The ONNX model to write.")],
    shapes: Annotated[
        Path | None, typer.Argument(help="A folder or set of shapes; by default, procedural ones.")
    ] = None,
    network: Literal["one-pass", "diffusion"] = "one-pass",
    solver: Annotated[
        Literal["both", "voxel", "wideband"] | None,
        typer.Option(help="Whose answers it completes: wideband, or for diffusion voxel."),
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 5000,
    batch: Annotated[int, typer.Option(help="Examples in a step.")] = 32,
    repeats: Annotated[int, typer.Option(help="Times that each example is learnt.")] = 1,
    solved: Annotated[
        int | None, typer.Option(min=0, help="Objects to run through the solvers.")
    ] = None,
    without: Annotated[str | None, typer.Option(help="A category to leave out.")] = None,
    up: Up = "z",
    seed: Seed = 0,
    half: Annotated[bool, typer.Option("--half", help="Compute in bfloat16.")] = False,
    cluster: Cluster = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train a completion model. Run again, it resumes from its checkpoint."""
    from hil.studies.completion import train as completion_train

    summary = completion_train.train(
        out,
        shapes,
        network=network,
        solver=solver,
        steps=steps,
        batch=batch,
        repeats=repeats,
        solved=solved,
        without=without,
        up=up,
        seed=seed,
        half=half,
        cluster=cluster,
        workers=workers,
        overwrite=overwrite,
        progress=partial(print, file=sys.stderr),
    )
    show(summary, as_json)


@group.command()
def score(
    shapes: Annotated[Path, typer.Argument(help="A folder or set of shapes.")],
    work: Annotated[Path, typer.Option(help="Keeps the solved objects, so that a run resumes.")],
    model: Model = "one-pass",
    wideband: Annotated[
        bool, typer.Option("--wideband", help="Smooth objects, over a band.")
    ] = False,
    views: Annotated[int, typer.Option(min=1, max=360, help="Wideband: turntable angles.")] = 1,
    roughness: Annotated[float, typer.Option(min=0, max=1, help="Wideband: diffuse share.")] = 0,
    walls: Annotated[bool, typer.Option("--walls", help="Wideband: in a room.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Score one shape in so many.")] = 1,
    grid: Annotated[int, typer.Option(min=2, help="Voxels a side, on the paper's bench.")] = 10,
    any_bench: Annotated[bool, typer.Option("--any-bench", help="Random benches.")] = False,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Training's held-out share.")
    ] = False,
    up: Up = "z",
    seed: Seed = 1000,
    cluster: Cluster = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Score a completion model, from simulated measurements to the whole shape."""
    from hil.studies.completion import score as completion_score

    summary = completion_score.score(
        shapes,
        work,
        model=model,
        wideband=wideband,
        grid=None if any_bench else grid,
        views=views,
        roughness=roughness,
        walls=walls,
        every=every,
        held_out=held_out,
        up=up,
        seed=seed,
        cluster=cluster,
        workers=workers,
    )
    show(summary, as_json)
