"""What a job measures through. Everything is journalled before the job sees it.

A run resumes by running its job again from the start: whatever the journal already holds is
answered from there, without touching the bench. A job that makes the same requests for the same
answers therefore resumes with no code of its own, even an adaptive one.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil.bench.bench import Bench
from hil.campaign.engine import Engine
from hil.campaign.front_panel import PanelWatch
from hil.campaign.schema import TAG_BYTES
from hil.campaign.store.recorder import Arrays, Recorder
from hil.control import Control
from hil.devices import Operator
from hil.errors import InputError


class Session:
    """Belongs to one thread, except `control` and `publish`, which any thread may use."""

    def __init__(
        self, bench: Bench, recorder: Recorder, operator: Operator, control: Control
    ) -> None:
        self.bench = bench
        self.control = control
        self.listeners = recorder.listeners
        self.path = recorder.path
        self.total = recorder.total
        self._recorder = recorder
        self._operator = operator
        self._engine = Engine(bench, control, recorder.event)
        self._panels = PanelWatch(self._engine, recorder)
        # What the job asked for during replay, to be put right before the first new point.
        self._owed: dict[str, Callable[[], None]] = {}
        self._position: list[tuple[float, float]] = []  # commanded and read back, once turned
        if recorder.scene_undone:  # a prompt that the job passes in replay takes this one's place
            text = "The scene must be as it was when the run began."
            self._owed["prompt"] = partial(self._ask, text, "continue")

    @property
    def count(self) -> int:
        """Points so far, earlier sittings included."""
        return self._recorder.count

    def measure(self, patterns: ArrayLike, tag: str = "point", stepped: bool = False) -> np.ndarray:
        """(K, F) traces for (K, rows, columns) patterns, or (F,) for one pattern.

        `tag` labels the points in the run file. `stepped` lets the board trigger the receiver.
        """
        patterns = np.asarray(patterns)
        traces = np.array(list(self.stream(patterns, tag, stepped)), np.complex64)
        return traces[0] if patterns.shape == self.bench.surface.model.shape else traces

    def stream(
        self, patterns: ArrayLike, tag: str | list[str] = "point", stepped: bool = False
    ) -> Iterator[np.ndarray]:
        """Like `measure`, one trace at a time. A list gives each point its own tag."""
        checked = self._checked(patterns)
        tags = [tag] * len(checked) if isinstance(tag, str) else tag
        if len(tags) != len(checked):
            raise InputError(f"{len(tags)} tags were given for {len(checked)} patterns.")
        if max((len(name.encode()) for name in set(tags)), default=0) > TAG_BYTES:
            raise InputError(f"A tag has at most {TAG_BYTES} characters.")
        replayed = min(self._recorder.replayable, len(checked))
        for pattern in checked[:replayed]:
            yield self._replay(pattern)
        if replayed == len(checked):
            return
        if (positioner := self.bench.positioner) and not self._position:
            # The last run may have left it anywhere.
            self._owed.setdefault(
                "angle", partial(self._turn, np.clip(self.bench.home_deg, *positioner.limits_deg))
            )
        self._settle_owed()
        fresh, source = checked[replayed:], self.bench.source
        traces = self._engine.stepped_traces(fresh) if stepped else self._engine.traces(fresh)
        for (time_s, trace), pattern, name in zip(traces, fresh, tags[replayed:], strict=True):
            power_dbm = math.nan if source is None or source.power_dbm is None else source.power_dbm
            self._panels.admit_point()
            self._recorder.add_point(time_s, power_dbm, name, [pattern], [trace], self._position)
            yield trace

    def _checked(self, patterns: ArrayLike) -> np.ndarray:
        model, given = self.bench.surface.model, np.asarray(patterns)
        if given.ndim not in (2, 3) or given.shape[-2:] != model.shape:
            raise InputError(
                f"Patterns for {model.name} have shape {model.shape}, not {given.shape}."
            )
        if given.dtype.kind not in "bui" and not np.array_equal(given, np.round(given.real)):
            raise InputError("Patterns hold whole state numbers.")
        given = given.reshape(-1, *model.shape)
        if problem := model.first_problem(given if given.dtype == np.uint8 else given.astype(int)):
            raise InputError(f"Pattern {problem[0]}: {problem[1]}.")
        # A copy, so that the caller cannot change a pattern between sending and recording it.
        return given.astype(np.uint8, order="C")

    def _replay(self, pattern: np.ndarray) -> np.ndarray:
        (trace,) = self._recorder.replay_point([pattern])
        self._owed["hold"] = partial(self._engine.hold, pattern)
        return trace

    def _do(self, key: str, action: Callable[[], None]) -> None:
        self._owed.pop(key, None)
        self._owed[key] = action
        if not self.replaying:
            self._settle_owed()

    def _settle_owed(self) -> None:
        while self._owed:
            self._owed.pop(next(iter(self._owed)))()

    @property
    def replaying(self) -> bool:
        return self._recorder.replayable > 0

    def skip_recorded(self) -> None:
        """For a job that follows the live world and cannot be replayed: carry on after the record.

        It can read what it had done with `open_run(session.path)`.
        """
        self._recorder.skip_recorded()

    def hold(self, pattern: ArrayLike) -> None:
        """Put a pattern on the board without measuring."""
        if len(given := self._checked(pattern)) != 1:
            raise InputError(f"A board holds one pattern at a time, not {len(given)}.")
        checked = given[0]
        self._do("hold", partial(self._engine.hold, checked))
        self._recorder.hold([checked])

    def rf_off(self) -> None:
        """For before long computing. The next measurement switches it on again."""
        self._panels.vouch()
        self._engine.switch_off()

    def set_power(self, power_dbm: float) -> None:
        self.bench.check_power(power_dbm)
        self._panels.vouch()
        self._do("power", partial(self._engine.set_power, power_dbm))

    def move(self, angle_deg: float) -> None:
        self.bench.check_angle(angle_deg)
        self._do("angle", partial(self._turn, angle_deg))

    def _turn(self, angle_deg: float) -> None:
        positioner: Any = self.bench.positioner
        read_deg = self._engine.use(positioner, partial(positioner.move, float(angle_deg)))
        self._position = [(angle_deg, read_deg)]

    def prompt(self, text: str, action: str = "continue") -> None:
        """Switch RF off and wait for the operator. A resumed run repeats the latest prompt."""
        self._do("prompt", partial(self._ask, text, action))

    def _ask(self, text: str, action: str) -> None:
        self.rf_off()
        self.event("prompt", text)
        self._operator(text, action)
        self._engine.checkpoint()
        self.event("continue", "The operator answered.")

    def checkpoint(self) -> None:
        """Obey a pause or stop. Measuring does so by itself; call this in loops that may idle."""
        self._engine.checkpoint()

    def remember(self, compute: Callable[[], Arrays]) -> dict[str, np.ndarray]:
        """`compute()`, journalled: for decisions that are slow or not exactly repeatable."""
        return self._recorder.remember(compute)

    def note(self, kind: str, body: Mapping[str, Any]) -> None:
        """Record one JSON entry, such as a decision. Read back by `Run.notes(kind)`."""
        self._recorder.note(kind, body)

    def save_image(self, name: str, image: np.ndarray) -> None:
        self._recorder.save_image(name, lambda: image)

    def save_stills(self) -> None:
        """Store what each camera sees now, as "<camera name>-<index of the latest point>"."""
        for camera in self.bench.cameras:
            name = f"{camera.name}-{self.count - 1}"
            self._recorder.save_image(name, partial(self._still, camera))

    def _still(self, camera: Any) -> np.ndarray:
        self._settle_owed()
        since_s = self.bench.clock.now() if camera.live else -math.inf
        frame = self._engine.use(camera, camera.read)
        while frame is not None and frame.captured_s < since_s:
            frame = self._engine.use(camera, camera.read)
        if frame is None:
            raise InputError(f"{camera.name}: the video ended before point {self.count}.")
        return frame.image

    def save(self, name: str, summary: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        """Record a JSON summary and arrays, replacing any earlier result of that name."""
        self._recorder.save(name, summary, arrays)

    def event(self, kind: str, text: str) -> None:
        self._recorder.event(kind, text)

    def publish(self, topic: str, body: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        """A live copy for whoever watches. It may be dropped, and is never the record."""
        self._recorder.publish(topic, body, arrays)

    def finish(self) -> None:
        if self.replaying:
            raise InputError(
                f"{self.path}: cannot resume, because the job now asks for fewer points."
            )
        self._panels.vouch()
        if hold := self._owed.get("hold"):
            hold()

    def abandon(self) -> None:
        """However the run ends: keep the latest points, if the instruments will vouch for them."""
        self._panels.last_look()
