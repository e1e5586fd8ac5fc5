"""Train the small detector on labelled pictures. Needs torch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch

from hil.beam.detectors.boxes import CLASS, corners
from hil.beam.detectors.layouts import LETTERBOX_GREY, Size
from hil.beam.detectors.onnx_model import FORMAT, FORMAT_KEY
from hil.files.onnx_models import to_onnx
from hil.studies.detector.labels import LabelledPicture
from hil.studies.detector.network import STRIDE, CentreNetwork, Decoded, loss

_BATCH = 12
_PEAK_RATE = 6e-3
_SIDE_STEP = 16  # the network halves its input four times


def input_size(examples: Sequence[LabelledPicture]) -> Size:
    height, width = np.max([example.image.shape[:2] for example in examples], axis=0)
    return _rounded_up(width), _rounded_up(height)


def _rounded_up(pixels: float) -> int:
    return int(-(-pixels // _SIDE_STEP) * _SIDE_STEP)


def train_network(
    examples: Sequence[LabelledPicture],
    names: Mapping[int, str],
    out: Path,
    steps: int,
    seed: int = 0,
    advance: Callable[[], object] = lambda: None,
) -> None:
    """Classes count from 0 without gaps. Pictures are used at the size they have."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    size, crop = input_size(examples), _crop_size(examples)
    # Rows of whole pixels are the order in memory that CPUs convolve fastest.
    network = CentreNetwork(len(names)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    # The schedule divides by the length of its warm-up, which must be over one step.
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _PEAK_RATE, max(steps, 20), pct_start=0.1
    )
    for _ in range(steps):
        crops = [_random_crop(examples[i], crop, rng) for i in rng.choice(len(examples), _BATCH)]
        images, *targets = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
        maps = network(images.permute(0, 3, 1, 2) / 255)
        optimiser.zero_grad()
        loss(maps, *targets).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0, foreach=True)
        optimiser.step()
        schedule.step()
        advance()
    metadata = {"names": repr(dict(names)), FORMAT_KEY: FORMAT}
    example = torch.zeros(1, 3, *size[::-1])
    model = to_onnx(Decoded(network), {"images": example}, ["output0"], metadata)
    out.write_bytes(model.SerializeToString())


def _crop_size(examples: Sequence[LabelledPicture]) -> Size:
    """Most of a fixed camera's view is background, so small crops teach more for their cost."""
    sides = np.vstack([e.boxes[:, 2:4] * e.image.shape[1::-1] for e in examples])
    wanted = np.maximum(1.2 * np.percentile(sides, 99, axis=0), 96)
    width, height = np.minimum(wanted, input_size(examples))
    return _rounded_up(width), _rounded_up(height)


def _random_crop(
    example: LabelledPicture, crop: Size, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """A zoomed, tinted and perhaps mirrored RGB crop, usually near an object, and its targets."""
    zoom = rng.uniform(0.85, 1.15)
    whole, window = zoom * np.array(example.image.shape[1::-1]), np.array(crop)
    edges = corners(example.boxes) * np.tile(whole, 2)
    focus = rng.random(2) * whole
    if len(edges) and rng.random() < 0.8:
        # Large objects are few and take longest to learn, so they are chosen more often.
        sides = np.sqrt(example.boxes[:, 2:4].prod(axis=1, dtype=float)) + 1e-9
        chosen = rng.choice(example.boxes, p=sides / sides.sum())
        focus = chosen[:2] * whole + rng.uniform(-0.35, 0.35, 2) * window
    # The letterbox's grey margin may show, as it does in use.
    margin = _SIDE_STEP / 2
    origin = np.maximum(np.minimum(focus - window / 2, whole - window + margin), [0, -margin])
    warp = np.column_stack([zoom * np.eye(2), (zoom - 1) / 2 - origin])
    image = cv2.warpAffine(example.image, warp, crop, borderValue=(LETTERBOX_GREY,) * 3)
    tint = rng.uniform(0.7, 1.3) * rng.uniform(0.9, 1.1, 3) * np.eye(3)[::-1]
    image = cv2.transform(image, np.column_stack([tint, np.full(3, rng.uniform(-12, 12))]))
    edges = (edges - np.tile(origin, 2)).clip(0, np.tile(window, 2))
    if rng.random() < 0.5:
        image = image[:, ::-1]
        edges[:, [0, 2]] = crop[0] - edges[:, [2, 0]]
    return image, *_targets(edges, example.boxes[:, CLASS], crop)


def _targets(edges: np.ndarray, classes: np.ndarray, crop: Size) -> tuple[np.ndarray, ...]:
    """For each cell: nearness to a centre, and the box, class and weight that it must learn."""
    x, y = ((np.arange(side // STRIDE, dtype=np.float32) + 0.5) * STRIDE for side in crop)
    heat, weights = np.zeros((2, len(y), len(x)), np.float32)
    wanted, kinds = np.zeros((*heat.shape, 4), np.float32), np.zeros(heat.shape, np.int64)
    sides = edges[:, 2:] - edges[:, :2]
    for index in np.argsort(-sides.prod(axis=1)):  # small boxes win the cells that they share
        if sides[index].min() < 3:
            continue
        centre, spread = edges[index, :2] + sides[index] / 2, np.maximum(sides[index] / 8, 1.5)
        across, down = ((axis - c) / s for axis, c, s in zip((x, y), centre, spread, strict=True))
        bump = np.exp(-(across**2 + down[:, None] ** 2) / 2)
        bump /= bump.max()
        near = (bump > 0.1) & (bump >= heat)
        heat = np.maximum(heat, bump, dtype=np.float32)
        wanted[near], kinds[near] = edges[index], classes[index]
        weights[near] = bump[near] / bump[near].sum()
    return heat, wanted, kinds, weights
