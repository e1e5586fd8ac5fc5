"""What goes into a point and what comes out, in the order of the bench's surfaces and readings."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil.campaign.schema import LABELS, NO_LABELS, TAG_BYTES, PointLabels
from hil.errors import InputError
from hil.files.settings import suggest
from hil.rf.surface import SurfaceModel

Patterns = tuple[np.ndarray, ...]  # one for each surface
Values = list[np.ndarray]  # for each reading: a complex trace, or one real number
Point = tuple[float, Values]  # with the bench's time at the start of the sweep
GivenPatterns = ArrayLike | dict[str, Any]


def same_patterns(one: Patterns, other: Patterns | None) -> bool:
    return other is not None and all(map(np.array_equal, one, other))


def resting_pattern(model: SurfaceModel) -> np.ndarray:
    """All state 0, or on a board that takes only its own beams, one of those."""
    zeros = np.zeros((1, *model.pattern_shape), model.code_dtype)
    if model.first_problem(zeros):
        return model.random_patterns(1, np.random.default_rng(0))[0]
    return zeros[0]


class Batch:
    """What a job asks for in one call, checked: K patterns for each surface, tags and labels."""

    def __init__(
        self,
        models: Mapping[str, SurfaceModel],
        held: Patterns,
        given: GivenPatterns,
        tag: str | list[str] = "",
        labels: Mapping[str, Any] | None = None,
    ) -> None:
        by_name = given if isinstance(given, dict) else {next(iter(models)): given}
        stacks, count = dict.fromkeys(models), 1
        self.single = True  # every pattern was given without an axis K
        for name, patterns in by_name.items():
            if name not in models:
                raise InputError(f'The bench has no surface "{name}". {suggest(name, models)}')
            array = np.asarray(patterns)
            stacks[name] = stack = _checked(models[name], array)
            self.single &= array.ndim < stack.ndim
            if len(stack) != 1 and count not in (1, len(stack)):
                raise InputError("Give each surface the same number of patterns, or one pattern.")
            count = count if len(stack) == 1 else len(stack)
        self._count = count
        self.stacks = [
            _repeated(held[number][None] if stack is None else stack, count)
            for number, stack in enumerate(stacks.values())
        ]
        self._tags = self._for_each("tag", tag)
        for text in (tag,) if isinstance(tag, str) else set(tag):
            if len(text.encode()) > TAG_BYTES:
                raise InputError(f"A tag has at most {TAG_BYTES} characters.")
        self._labels = {}
        for name, value in labels.items() if labels else ():
            if name not in LABELS:
                raise InputError(f'A point has no label "{name}". {suggest(name, LABELS)}')
            self._labels[name] = self._for_each(name, value)

    def _for_each(self, name: str, given: Any) -> Iterable[Any]:
        listed = given.tolist() if hasattr(given, "tolist") else given
        if not isinstance(listed, (list, tuple, range)):
            return repeat(listed)
        if len(listed) != self._count:
            raise InputError(f"{len(listed)} {name}s were given for {self._count} patterns.")
        return listed

    def __len__(self) -> int:
        return self._count

    def patterns(self, start: int = 0) -> Iterator[Patterns]:
        stacks = [stack[start:] for stack in self.stacks] if start else self.stacks
        return zip(*stacks, strict=False)

    def rows(self) -> Iterator[tuple[Patterns, str, PointLabels]]:
        labels: Iterable[PointLabels] = repeat(NO_LABELS)
        if given := self._labels:
            labels = zip(
                *[given.get(n) or repeat(usual) for n, usual in LABELS.items()], strict=False
            )
        return zip(self.patterns(), self._tags, labels, strict=False)


def _repeated(stack: np.ndarray, count: int) -> np.ndarray:
    return stack if len(stack) == count else np.broadcast_to(stack, (count, *stack.shape[1:]))


def _checked(model: SurfaceModel, given: np.ndarray) -> np.ndarray:
    shape = model.pattern_shape
    if shape not in (given.shape, given.shape[1:]):
        raise InputError(f"Patterns for {model.name} have shape {shape}, not {given.shape}.")
    if given.dtype.kind not in "bui" and not np.array_equal(given, np.round(given.real)):
        raise InputError("Patterns hold whole state numbers.")
    given = given.reshape(-1, *shape)
    if problem := model.first_problem(given if given.dtype.kind == "u" else given.astype(int)):
        raise InputError(f"Pattern {problem[0]}: {problem[1]}.")
    # A copy, so that the caller cannot change a pattern between sending and recording it.
    return given.astype(model.code_dtype, order="C")
