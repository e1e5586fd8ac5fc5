"""What a job measures through. Everything is journalled before the job sees it.

A run resumes by running its job again from the start: whatever the journal already holds is
answered from there, without touching the bench. A job that makes the same requests for the same
answers therefore resumes with no code of its own, even an adaptive one.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.engine import Engine
from hil.campaign.front_panel import PanelWatch
from hil.campaign.pairing.proof import PairingProof
from hil.campaign.points import Batch, GivenPatterns, Values, resting_pattern
from hil.campaign.stepping import LEAST_COMPARED, Stepper
from hil.campaign.store.recorder import Arrays, Recorder
from hil.control import Control
from hil.devices import Operator
from hil.errors import HilError, InputError
from hil.files.settings import suggest

Tags = str | list[str]
Labels = Mapping[str, Any] | None


def _gathered(points: list[Values], reading: int, single: bool) -> np.ndarray:
    """A copy, since the pairing checks still need the values."""
    values = np.array([point[reading] for point in points])
    return values[0] if single else values


class Session:
    """Measures on a bench and records it. Get one from `hil.record`, or as a job's argument.

    It belongs to one thread, except `control` and `publish`, which any thread may use.

    Attributes:
        bench: The open bench.
        control: Pauses and stops the run.
        path: The run file.
        total: The points that the job expects to measure, if it knows.
    """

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
        self._pairing = PairingProof(self._engine, recorder)
        self._patterns = tuple(map(resting_pattern, bench.models.values()))  # the latest asked for
        self._positions: dict[str, Any] = dict.fromkeys(bench.axes)  # (commanded, read back)
        # What the job asked for during replay, to be put right before the first new point.
        self._owed: dict[str, Callable[[], None]] = {}
        self._prompt = "The scene must be as it was when the run began.", "continue"
        if recorder.scene_undone:  # a prompt that the job passes in replay takes this one's place
            self._owed["prompt"] = self._ask

    @property
    def count(self) -> int:
        """Points so far, earlier sittings included."""
        return self._recorder.count

    @property
    def replaying(self) -> bool:
        """Whether the next point will be answered from the journal."""
        return self._recorder.replayable > 0

    @property
    def positions(self) -> dict[str, float | None]:
        """Of each axis, as read back after its latest move; None before the first."""
        return {name: at and at[1] for name, at in self._positions.items()}

    @property
    def settling_s(self) -> float:
        """How much longer than its drivers the session waits after a switch."""
        return self._engine.settling_s

    @property
    def noise(self) -> dict[str, float]:
        """The variance of each reading's amplitude over the three repeats of the pairing check."""
        return self._pairing.noise

    def measure(
        self,
        patterns: GivenPatterns,
        tag: Tags = "point",
        stepped: bool = False,
        labels: Labels = None,
    ) -> np.ndarray:
        """The bench's first reading for each pattern.

        Args:
            patterns: One pattern or K of them for the first surface, or a dict of those by
                surface name. A surface that is left out holds its pattern, at first all state 0.
                Many at once are faster, since switching overlaps measuring.
            tag: The points' part in the job, in at most 12 characters; or a list, one for each.
            stepped: Let the board step through a table and trigger the receiver itself.
            labels: Any of `beam`, `beam_azimuth_deg`, `beam_elevation_deg`, `pass_number`,
                `repeat` and `label`, each with one value or K.

        Returns:
            (K, F) complex traces, or (K,) numbers for a scalar reading. One pattern has no axis K.
        """
        batch = Batch(self.bench.models, self._patterns, patterns, tag, labels)
        return _gathered(list(self._points(batch, stepped)), 0, batch.single)

    def read(
        self,
        patterns: GivenPatterns,
        tag: Tags = "point",
        stepped: bool = False,
        labels: Labels = None,
    ) -> dict[str, np.ndarray]:
        """Like `measure`, with every reading of the bench by its name."""
        batch = Batch(self.bench.models, self._patterns, patterns, tag, labels)
        points, readings = list(self._points(batch, stepped)), enumerate(self._engine.readings)
        return {reading.name: _gathered(points, n, batch.single) for n, reading in readings}

    def amplitudes(
        self, patterns: GivenPatterns, tag: Tags = "point", reading: str | None = None
    ) -> np.ndarray:
        """Like `measure`, as (K, F) amplitudes whatever the unit of `reading`, or of the first."""
        chosen = self._reading(reading)
        return chosen.amplitude(self.read(patterns, tag)[chosen.name])

    def stream(
        self,
        patterns: GivenPatterns,
        tag: Tags = "point",
        stepped: bool = False,
        labels: Labels = None,
    ) -> Iterator[np.ndarray]:
        """Like `measure`, one point at a time."""
        batch = Batch(self.bench.models, self._patterns, patterns, tag, labels)
        for values in self._points(batch, stepped):
            yield values[0].copy()

    def _reading(self, name: str | None) -> Reading:
        readings = {reading.name: reading for reading in self._engine.readings}
        if name is not None and name not in readings:
            raise InputError(f'The bench has no reading "{name}". {suggest(name, readings)}')
        return readings[name or next(iter(readings), None) or self.bench.receiver.name]

    def _points(self, batch: Batch, stepped: bool) -> Iterator[Values]:
        recorder, pairing, rows = self._recorder, self._pairing, batch.rows()
        replayed = recorder.replayable and min(recorder.replayable, len(batch))
        for self._patterns, _, _ in islice(rows, replayed):
            values = recorder.replay_point(self._patterns)
            self._owed["hold"] = partial(self._engine.hold, self._patterns)
            yield values
        if replayed == len(batch):
            return
        if self._owed or not pairing.started:
            self._get_ready(batch, replayed)
        stepper = self._stepper if stepped else None  # which refuses a bench that cannot step
        stepped = bool(stepper and len(batch) >= LEAST_COMPARED and pairing.can_step(stepper))
        if stepped:
            points = self._stepper.points(batch.stacks[0][replayed:], self._panels.admit_point)
        else:
            points = self._engine.points(batch.patterns(replayed))
        source = self.bench.source
        for patterns, tag, labels in rows:
            pairing.review_if_due()
            time_s, values = next(points)
            power_dbm = math.nan if source is None or source.power_dbm is None else source.power_dbm
            if not stepped:
                self._panels.admit_point()
            positions = [*self._positions.values()]
            recorder.add_point(time_s, power_dbm, tag, patterns, values, positions, labels)
            self._patterns = patterns
            if not stepped:  # a block has been measured twice already
                pairing.add(patterns, values)
            yield values

    def _get_ready(self, batch: Batch, first: int) -> None:
        self._reading(None)  # a bench without a receiver is refused
        for number, (name, axis) in enumerate(self.bench.axes.items()):
            if self._positions[name] is None:  # the last run may have left it anywhere
                home = float(np.clip(0.0 if number else self.bench.home_deg, *axis.limits_deg))
                self._owed.setdefault(f"axis {name}", partial(self._move, name, home))
        self._settle_owed()
        if not self._pairing.started:
            self._pairing.start(next(batch.patterns(first)))

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self._engine)

    def _do(self, key: str, action: Callable[[], None]) -> None:
        self._owed.pop(key, None)
        self._owed[key] = action
        if not self.replaying:
            self._settle_owed()

    def _settle_owed(self) -> None:
        while self._owed:
            self._owed.pop(next(iter(self._owed)))()

    def skip_recorded(self) -> None:
        """For a job that follows the live world and cannot be replayed: carry on after the record.

        It can read what it had done with `open_run(session.path)`.
        """
        self._recorder.skip_recorded()

    def scene_moves(self) -> None:
        """For a job that follows moving things: spend no sweeps on the pairing checks."""
        self._pairing.skip("the scene moves")

    def hold(self, pattern: GivenPatterns) -> None:
        """Put a pattern on the board, or a dict of them on their surfaces, without measuring."""
        if len(batch := Batch(self.bench.models, self._patterns, pattern)) != 1:
            raise InputError(f"A board holds one pattern at a time, not {len(batch)}.")
        self._patterns = next(batch.patterns())
        self._do("hold", partial(self._engine.hold, self._patterns))
        self._recorder.hold(self._patterns)
        self._panels.vouch_if_due()

    def rf_off(self) -> None:
        """For before long computing. The next measurement switches it on again."""
        self._pairing.leave_scene()
        self._panels.vouch()
        self._engine.switch_off()

    def set_power(self, power_dbm: float) -> None:
        """Set the level of the bench's first source."""
        self.bench.check_power(power_dbm)
        self._pairing.leave_scene()
        self._panels.vouch()
        self._do("power", partial(self._engine.set_power, power_dbm))

    def move(self, angle_deg: float, axis: str | None = None) -> None:
        """Move an axis, by default the first. A linear axis takes metres for `angle_deg`."""
        self.bench.check_position(axis, angle_deg)
        name = axis or next(iter(self.bench.axes))
        self._pairing.leave_scene()
        self._do(f"axis {name}", partial(self._move, name, float(angle_deg)))

    def _move(self, name: str, position: float) -> None:
        axis = self.bench.axes[name]
        self._positions[name] = position, self._engine.change(axis, partial(axis.move, position))

    def prompt(self, text: str, action: str = "continue") -> None:
        """Switch RF off and wait for the operator. A resumed run repeats the latest prompt.

        Args:
            text: What the operator should do.
            action: "place", "remove" or "continue", for a simulated operator.
        """
        if self.bench.stand_in and "prompt" in self._owed:
            self._operator(*self._prompt)  # a real room has kept what was done; a new one has not
        self._prompt = text, action
        self._do("prompt", self._ask)

    def _ask(self) -> None:
        text, action = self._prompt
        self.rf_off()
        self.event("prompt", text)
        self._operator(text, action)
        self._engine.checkpoint()
        self.event("continue", "The operator answered.")

    def checkpoint(self) -> None:
        """Obey a pause or stop. Measuring does so by itself; call this in loops that may idle."""
        self._engine.checkpoint()
        self._panels.vouch_if_due()

    def remember(self, compute: Callable[[], Arrays]) -> dict[str, np.ndarray]:
        """`compute()`, journalled: for decisions that are slow or not exactly repeatable."""
        return self._recorder.remember(compute)

    def note(self, kind: str, body: Mapping[str, Any]) -> None:
        """Record one JSON entry, such as a decision. Read back by `Run.notes(kind)`."""
        self._recorder.note(kind, body)
        self._panels.vouch_if_due()

    def save_image(self, name: str, image: np.ndarray) -> None:
        self._recorder.save_image(name, lambda: image)

    def save_stills(self) -> None:
        """Store what each camera sees now, as "<camera name>-<index of the latest point>"."""
        for camera in self.bench.cameras:
            name = f"{camera.name}-{self.count - 1}"
            self._recorder.save_image(name, partial(self._still, camera))

    def _still(self, camera: Any) -> np.ndarray:
        self._settle_owed()
        self._engine.checkpoint()
        since_s = self.bench.clock.now() if camera.live else -math.inf
        frame = self._engine.ask(camera, camera.read)
        while frame is not None and frame.captured_s < since_s:
            frame = self._engine.ask(camera, camera.read)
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
        self._pairing.finish()
        self._panels.vouch()
        if hold := self._owed.get("hold"):
            hold()

    def abandon(self) -> None:
        """However the run ends: keep the latest points, if the instruments will vouch for them."""
        self._panels.last_look()
        with suppress(HilError):  # a full disk, whose error is already on its way
            self._pairing.save()
