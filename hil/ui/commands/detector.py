"""Try a detector on a clip, and train a small one."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hil.errors import InputError
from hil.ui.commands.common import AsJson, Overwrite, show

if TYPE_CHECKING:
    from hil.beam.detectors.settings import DetectorSettings

commands = typer.Typer()
group = typer.Typer(help="Try and train object detectors.", no_args_is_help=True)
commands.add_typer(group, name="detector")

DETECTOR_HELP = "motion, aruco, street, an ONNX file, or a TOML file with a detector table."
_STREET_FRAMES = 4500
Every = Annotated[int, typer.Option(min=1, help="Use every Nth frame of the clip.")]
Frames = Annotated[int | None, typer.Option(min=1, max=10**9, help="Use at most this many.")]
Classes = Annotated[
    str | None, typer.Option(help="Keep only these classes, with commas between them.")
]


def _settings(spec: str, classes: str | None) -> "DetectorSettings":
    from hil.beam.detectors.settings import read_detector_settings

    settings = read_detector_settings(spec)
    wanted = [name.strip() for name in (classes or "").split(",") if name.strip()]
    return settings.model_copy(update={"classes": wanted or settings.classes})


@group.command()
def run(
    clip: Annotated[Path, typer.Argument(help="A video file.")],
    detector: Annotated[str, typer.Option(help=DETECTOR_HELP)] = "motion",
    out: Annotated[Path | None, typer.Option(help="A CSV file with a row for each box.")] = None,
    video: Annotated[Path | None, typer.Option(help="An MP4 file with the boxes drawn.")] = None,
    classes: Classes = None,
    every: Every = 1,
    frames: Frames = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run a detector over a clip."""
    from hil.studies.detector.clips import detect_in_clip

    settings = _settings(detector, classes)
    show(
        detect_in_clip(clip, settings, out, video, every=every, limit=frames, overwrite=overwrite),
        as_json,
    )


@group.command()
def train(
    out: Annotated[Path, typer.Option(help="The ONNX file to write.")],
    labels: Annotated[
        Path | None, typer.Option(help="A folder of pictures and YOLO labels.")
    ] = None,
    street: Annotated[bool, typer.Option("--street", help="Use the simulated street.")] = False,
    clip: Annotated[Path | None, typer.Option(help="A video for --teacher to label.")] = None,
    teacher: Annotated[str | None, typer.Option(help=DETECTOR_HELP)] = None,
    classes: Classes = None,
    every: Every = 1,
    frames: Frames = None,
    size: Annotated[int, typer.Option(min=64, max=1280, help="The input's longest side.")] = 320,
    steps: Annotated[int, typer.Option(min=1, max=1_000_000)] = 2000,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train a small, fast detector for a fixed camera. The last fifth of the pictures scores it."""
    if sum(map(bool, (labels, street, clip))) != 1 or bool(clip) != bool(teacher):
        raise InputError("Give one of: --labels DIR, --street, or --clip VIDEO with --teacher.")
    if not clip and (classes or every > 1):
        raise InputError("--classes and --every apply only to --clip. Remove them.")
    from itertools import islice

    from hil.beam.detectors.create import create_detector
    from hil.sim.scenes.street.traffic import KINDS
    from hil.studies.detector import examples as sources
    from hil.studies.detector.labels import read_class_names, read_labelled_folder
    from hil.studies.detector.train_and_score import train_detector

    with ExitStack() as stack:
        if clip and teacher:
            detector = stack.enter_context(closing(create_detector(_settings(teacher, classes))))
            shown = sources.clip_frames(stack.enter_context(sources.open_clip(clip)), every, frames)
            examples, names = sources.taught_examples(shown, detector), detector.names
        elif labels:
            examples, names = islice(read_labelled_folder(labels), frames), read_class_names(labels)
        else:
            examples = sources.street_examples(frames or _STREET_FRAMES, seed)
            names = dict(enumerate(KINDS))
        summary = train_detector(
            examples, names, out, size=size, steps=steps, seed=seed, overwrite=overwrite
        )
    show(summary, as_json)
