"""What a job measures through. Everything is journalled before the job sees it.

A run resumes by running its job again from the start: whatever the journal already holds is
answered from there, without touching the bench. A job that makes the same requests for the same
answers therefore resumes with no code of its own, even an adaptive one.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hil.bench.bench import Bench
from hil.campaign.engine import Engine
from hil.campaign.front_panel import PanelWatch
from hil.campaign.store import records
from hil.campaign.store.journal import JournalReader, JournalWriter
from hil.control import Control
from hil.devices import Operator
from hil.errors import InputError
from hil.files.jsontext import to_json
from hil.net.messages import Message

Listener = Callable[[Message], None]
Arrays = Mapping[str, Any]


class Session:
    """Belongs to one thread, except `control` and `publish`, which any thread may use."""

    def __init__(
        self,
        bench: Bench,
        journal: JournalWriter,
        earlier: JournalReader,
        header: Mapping[str, Any],
        operator: Operator,
        control: Control,
        listeners: list[Listener],
    ) -> None:
        self.bench = bench
        self.control = control
        self.listeners = listeners
        self.path = journal.path.with_suffix("")
        self.total: int | None = header["total"]
        self.count = 0  # points so far, earlier sittings included
        self._journal = journal
        self._operator = operator
        self._engine = Engine(bench, control, self.event)
        self._panels = PanelWatch(self._engine, journal)
        self._clock_to_run_s = time.time() - header["started_unix_s"] - bench.clock.now()
        self._dtype = records.point_dtype(header["shape"], len(header["frequencies_hz"]))
        self._left = Counter(kind for kind, _ in earlier)  # records still to be replayed
        self._earlier = {kind: _payloads(earlier, kind) for kind in (records.POINT, records.MEMO)}
        # What the job asked for during replay, to be put right before the first new point.
        self._owed: dict[str, Callable[[], None]] = {}
        self._angle_deg = math.nan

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
        if max((len(name.encode()) for name in set(tags)), default=0) > records.TAG_BYTES:
            raise InputError(f"A tag has at most {records.TAG_BYTES} characters.")
        replayed = min(self._left[records.POINT], len(checked))
        for pattern in checked[:replayed]:
            yield self._replay(pattern)
        if replayed == len(checked):
            return
        if (positioner := self.bench.positioner) and math.isnan(self._angle_deg):
            # The last run may have left it anywhere.
            self._owed.setdefault(
                "angle", partial(self._turn, np.clip(self.bench.home_deg, *positioner.limits_deg))
            )
        self._settle_owed()
        fresh, source = checked[replayed:], self.bench.source
        traces = self._engine.stepped_traces(fresh) if stepped else self._engine.traces(fresh)
        for (time_s, trace), pattern, name in zip(traces, fresh, tags[replayed:], strict=True):
            power_dbm = math.nan if source is None or source.power_dbm is None else source.power_dbm
            point = records.pack_point(
                time_s + self._clock_to_run_s,
                self._angle_deg,
                power_dbm,
                name.encode(),
                pattern.tobytes(),
                trace.tobytes(),
            )
            self._panels.admit_point()
            self._journal.append(records.POINT, point)
            self.count += 1
            body = {"index": self.count - 1, "total": self.total, "tag": name}
            self.publish("run.point", body, {"states": pattern, "response": trace})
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
        point = np.frombuffer(next(self._earlier[records.POINT]), self._dtype)[0]
        if point["states"].tobytes() != pattern.tobytes():
            raise InputError(
                f"{self.path}: cannot resume, because point {self.count} was measured with another "
                "pattern than the job now asks for. The recorded points are kept."
            )
        self._left[records.POINT] -= 1
        self.count += 1
        self._owed["hold"] = partial(self._engine.hold, pattern)
        return point["response"].copy()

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
        return self._left[records.POINT] > 0

    def skip_recorded(self) -> None:
        """For a job that follows the live world and cannot be replayed: carry on after the record.

        It can read what it had done with `open_run(session.path)`.
        """
        self.count += self._left[records.POINT]
        self._left.clear()

    def hold(self, pattern: ArrayLike) -> None:
        """Put a pattern on the board without measuring."""
        if len(given := self._checked(pattern)) != 1:
            raise InputError(f"A board holds one pattern at a time, not {len(given)}.")
        checked = given[0]
        self._do("hold", partial(self._engine.hold, checked))
        self.publish("run.hold", {}, {"states": checked})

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
        self._angle_deg = self._engine.use(positioner, partial(positioner.move, float(angle_deg)))

    def prompt(self, text: str, action: str = "continue") -> None:
        """Switch RF off and wait for the operator. A resumed run repeats the latest prompt."""

        def ask() -> None:
            self.rf_off()
            self.event("prompt", text)
            self._operator(text, action)
            self._engine.checkpoint()
            self.event("continue", "The operator answered.")

        self._do("prompt", ask)

    def checkpoint(self) -> None:
        """Obey a pause or stop. Measuring does so by itself; call this in loops that may idle."""
        self._engine.checkpoint()

    def remember(self, compute: Callable[[], Arrays]) -> dict[str, np.ndarray]:
        """`compute()`, journalled: for decisions that are slow or not exactly repeatable."""
        if self._left[records.MEMO]:
            self._left[records.MEMO] -= 1
            return records.unpack_arrays(next(self._earlier[records.MEMO]))[1]
        arrays = {name: np.asarray(array) for name, array in compute().items()}
        self._journal.append(records.MEMO, records.pack_arrays({}, arrays))
        return arrays

    def _append_once(self, kind: bytes, payload: Callable[[], bytes]) -> None:
        if self._left[kind]:
            self._left[kind] -= 1
        else:
            self._journal.append(kind, payload())

    def note(self, kind: str, body: Mapping[str, Any]) -> None:
        """Record one JSON entry, such as a decision. Read back by `Run.notes(kind)`."""
        self._append_once(records.NOTE, partial(records.pack_note, kind, body))

    def save_image(self, name: str, image: np.ndarray) -> None:
        self._append_once(records.IMAGE, partial(records.pack_image, name, image))

    def save_stills(self) -> None:
        """Store what each camera sees now, as "<camera name>-<index of the latest point>"."""
        for camera in self.bench.cameras:

            def still(camera: Any = camera) -> bytes:
                self._settle_owed()
                since_s = self.bench.clock.now() if camera.live else -math.inf
                frame = self._engine.use(camera, camera.read)
                while frame is not None and frame.captured_s < since_s:
                    frame = self._engine.use(camera, camera.read)
                if frame is None:
                    raise InputError(f"{camera.name}: the video ended before point {self.count}.")
                return records.pack_image(f"{camera.name}-{self.count - 1}", frame.image)

            self._append_once(records.IMAGE, still)

    def save(self, name: str, summary: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        """Record a JSON summary and arrays, replacing any earlier result of that name."""
        if name == records.SURFACE:
            raise InputError(f'The result "{name}" holds the surface model. Choose another name.')
        self._journal.append(records.RESULT, records.pack_result(name, summary, arrays or {}))

    def event(self, kind: str, text: str) -> None:
        time_s = self.bench.clock.now() + self._clock_to_run_s
        point = self.count + self._left[records.POINT]
        body = {"kind": kind, "text": text, "point": point, "time_s": time_s}
        self._journal.append(records.EVENT, to_json(body))
        self.publish("run.event", body)

    def publish(self, topic: str, body: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        """A live copy for whoever watches. It may be dropped, and is never the record."""
        message = Message(topic, body, arrays or {})
        for listener in self.listeners:
            listener(message)

    def finish(self) -> None:
        if self.replaying:
            raise InputError(
                f"{self.path}: cannot resume, because the job now asks for fewer points."
            )
        self._panels.vouch()
        if hold := self._owed.get("hold"):
            hold()

    def close(self) -> None:
        """Let go of the journal, which Windows cannot delete while it is open."""
        for payloads in self._earlier.values():
            payloads.close()


def _payloads(journal: JournalReader, wanted: bytes) -> Generator[bytes, None, None]:
    return (payload for kind, payload in journal if kind == wanted)
