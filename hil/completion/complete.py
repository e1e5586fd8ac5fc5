"""Infer the whole of an object from the part that was seen."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hil.completion.diffusion import sample
from hil.completion.echoes import credit_echoes
from hil.completion.evidence import Evidence
from hil.completion.frame import CubeFrame
from hil.completion.grids import FILLED
from hil.completion.model import CompletionModel, load_model
from hil.errors import InputError

MAX_SAMPLES = 256
FINE_FOLD = 4  # release 0.1 trained diffusion to draw a finer shape, not the caller's voxels
# The probability above which a voxel is filled: the least error on held-out training shapes.
THRESHOLD = {"voxel": 0.55, "wideband": 0.5}


@dataclass(frozen=True, eq=False)
class Completed:
    """Grids are indexed [x, y, z], on the evidence's grid."""

    visible: np.ndarray  # the evidence's, but a wideband echo may have moved to the next voxel
    complete: np.ndarray
    probability: np.ndarray  # 1 where visible, 0 where seen to be empty
    seen_empty: np.ndarray


def complete(
    evidence: Evidence, model: str | Path = "one-pass", samples: int = 7, seed: int = 0
) -> Completed:
    """`model` is "one-pass", "diffusion" or an ONNX file. Only diffusion draws samples."""
    if not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples must be from 1 to {MAX_SAMPLES}, not {samples}.")
    network = load_model(model, wideband=evidence.image is not None)
    if network.kind == "image":
        raise InputError(
            "This wideband model learns from whole images, which Evidence does not hold. "
            "Use hil.sensing.reconstruct.reconstruct."
        )
    frame = CubeFrame(evidence, network.cells, network.fold)
    if not evidence.visible.any():
        # Nothing was seen, and the prior alone would invent an object.
        probability = np.zeros(evidence.visible.shape, np.float32)
    elif network.kind == "diffusion":
        probability = _vote(network, frame, samples, seed)
    else:
        probability = frame.to_grid(network.run(**_told(frame)))[0].clip(0, 1)
    probability[evidence.seen_empty] = 0
    threshold = THRESHOLD["voxel" if evidence.image is None else "wideband"]
    visible = evidence.visible
    if evidence.echoing is not None:
        sure = visible & (probability > threshold)
        visible = credit_echoes(evidence.echoing, sure, probability)
    probability[visible] = 1
    return Completed(visible, probability > threshold, probability, evidence.seen_empty)


def _told(frame: CubeFrame) -> dict[str, np.ndarray]:
    return {name: value[None] for name, value in frame.inputs().items()}


def _vote(network: CompletionModel, frame: CubeFrame, samples: int, seed: int) -> np.ndarray:
    """The share of the sampled shapes that occupy each of the caller's voxels."""
    told = _told(frame)
    size = (samples, *(network.cells,) * 3, network.fold**3)
    shapes = sample(
        lambda noisy, step: network.run(**told, noisy=noisy, step=np.full(samples, step)),
        np.random.default_rng(seed).standard_normal(size, np.float32),
    )
    shapes = frame.to_grid(shapes)
    if network.fold == FINE_FOLD:
        shapes = shapes >= FILLED
    return shapes.mean(axis=0, dtype=np.float32).clip(0, 1)
