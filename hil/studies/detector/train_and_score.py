"""Train the small detector for a fixed camera, and score it on pictures that it has not seen."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from hil.beam.detectors.boxes import CLASS, SCORE
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import Frame
from hil.errors import InputError
from hil.files.onnx_models import require_torch
from hil.files.output import check_new, new_file
from hil.studies.detector.labels import LabelledPicture, shrunk
from hil.studies.detector.scores import match_scores

MAX_PIXEL_BYTES = 4_000_000_000
HELD_OUT = 0.2  # the last part, since neighbouring frames of a clip are nearly the same
_LEAST_SEEN = 0.1  # share of an object that is taught; a roof may be all that a radio's path needs


def progress_bars() -> Progress:
    console = Console(stderr=True)
    return Progress(console=console, disable=not console.is_terminal, transient=True)


def train_detector(
    examples: Iterable[LabelledPicture],
    names: Mapping[int, str],
    out: Path,
    *,
    size: int = 320,
    steps: int = 2000,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write an ONNX model whose input's longest side is `size`; returns its held-out scores."""
    check_new(out, overwrite)
    require_torch()
    from hil.studies.detector.training import train_network

    with progress_bars() as bars:
        kept = _gather(bars.track(examples, description="Labelling"), size)
        split = len(kept) - max(1, round(HELD_OUT * len(kept)))
        taught = [e._replace(boxes=e.boxes[e.boxes[:, SCORE] >= _LEAST_SEEN]) for e in kept[:split]]
        if not any(len(example.boxes) for example in taught):
            raise InputError(
                f"There is no box to learn from in the first {max(split, 0)} of {len(kept)} "
                "pictures (the rest are for scoring). Check the labels, or give more pictures."
            )
        used = _renumber_classes(kept + taught, names)
        task = bars.add_task("Training", total=steps)
        with new_file(out, overwrite) as scratch:
            train_network(taught, used, scratch, steps, seed, lambda: bars.advance(task))
    return {
        "model": out,
        "bytes": out.stat().st_size,
        "pictures": {"training": split, "held_out": len(kept) - split},
        "held_out": score_detector(DetectorSettings(model=out), kept[split:]),
    }


def score_detector(
    settings: DetectorSettings, examples: Iterable[LabelledPicture]
) -> dict[str, float]:
    with closing(create_detector(settings)) as detector:
        return match_scores(
            (detector.detect(Frame(image, 0.0, index)).boxes, boxes)
            for index, (image, boxes) in enumerate(examples)
        )


def _gather(examples: Iterable[LabelledPicture], size: int) -> list[LabelledPicture]:
    kept, held_bytes = [], 0
    for example in examples:
        kept.append(shrunk(example, size))
        held_bytes += kept[-1].image.nbytes
        if held_bytes > MAX_PIXEL_BYTES:
            raise InputError(
                f"More than {len(kept) - 1} pictures of this size are past the limit of "
                f"{MAX_PIXEL_BYTES / 1e9:g} GB. Use fewer, or a smaller --size."
            )
    return kept


def _renumber_classes(examples: list[LabelledPicture], names: Mapping[int, str]) -> dict[int, str]:
    """Keep only the classes that occur, in their order, as a teacher may know a hundred."""
    used = sorted({int(kind) for example in examples for kind in example.boxes[:, CLASS]})
    for example in examples:
        example.boxes[:, CLASS] = [used.index(kind) for kind in example.boxes[:, CLASS]]
    return {new: names.get(old) or str(old) for new, old in enumerate(used)}
