"""Everything that a run writes down, and gives back when it resumes.

A run resumes by running its job again from the start. Whatever the journal already holds is
answered from there, kind by kind and in order, and is not written twice.
"""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from hil.campaign.schema import NO_LABELS, PointLabels, Schema
from hil.campaign.store import records
from hil.campaign.store.journal import JournalReader, JournalWriter, run_path
from hil.campaign.store.survey import Survey
from hil.clock import Clock
from hil.errors import HilError, InputError
from hil.files.jsontext import from_json, to_json
from hil.net.messages import Message

Listener = Callable[[Message], None]
Arrays = Mapping[str, Any]


class Recorder:
    """Belongs to one thread, except `publish`. Times are on the bench's clock."""

    def __init__(self, journal: Survey, clock: Clock, listeners: list[Listener]) -> None:
        self.path = run_path(journal.path)
        self.header = journal.header()
        self.schema = Schema(self.header)
        self.total: int | None = self.header["total"]
        self.listeners = listeners
        self.count = 0  # points so far, earlier sittings included
        self.replayable = journal.sound.points  # points still to be answered from the journal
        # Points were taken back past a prompt, so the scene may not be as the next point needs it.
        self.scene_undone = journal.scene_undone
        self._now = clock.now
        self._clock_to_run_s = time.time() - self.header["started_unix_s"] - clock.now()
        self._revision = journal.revision
        self._left = journal.sound.counts.copy()  # the other records still to be replayed
        self._doubt: tuple[int, int] | None = None  # the first point in doubt, and its byte
        fields = enumerate((*self.schema.surfaces, *self.schema.readings))
        self._array_names = [(name, index) for index, field in fields for name in field.names]
        self._axes = [field.own_name for field in self.schema.of_role("position")]
        self._writer = JournalWriter(journal.path)
        if journal.sound.size < journal.size:
            self._cut_back(journal.sound.size, self.replayable)
        self._earlier = {
            kind: _payloads(JournalReader(journal.path, journal.sound.size), kind)
            for kind in (records.POINT, records.MEMO)
        }

    def add_point(
        self,
        time_s: float,
        power_dbm: float,
        tag: str,
        patterns: Sequence[np.ndarray],
        values: Sequence[Any],
        positions: Sequence[tuple[float, float]] = (),
        labels: PointLabels = NO_LABELS,
    ) -> None:
        """Journal a point, then publish it. The arguments are those of `Schema.pack`."""
        time_s += self._clock_to_run_s
        point = self.schema.pack(time_s, power_dbm, tag, patterns, values, positions, labels)
        self._writer.append(records.POINT, point)
        body: dict[str, Any] = {"index": self.count, "total": self.total, "tag": tag}
        # Spelt out, which is several times quicker than zipping them with their names.
        body["beam"], body["beam_azimuth_deg"], body["beam_elevation_deg"] = labels[:3]
        body["pass_number"], body["repeat"], body["label"] = labels[3:]
        self.count += 1
        if positions:
            body.update(zip(self._axes, [read for _, read in positions], strict=True))
        message = Message("run.point", body, self._named((*patterns, *values)))
        for listener in self.listeners:
            listener(message)

    def _named(self, arrays: Sequence[Any]) -> dict[str, Any]:
        named = {}
        for name, index in self._array_names:
            if index < len(arrays):
                named[name] = arrays[index]
        return named

    def replay_point(self, patterns: Sequence[np.ndarray]) -> list[Any]:
        """The next recorded point's readings, if it was measured with these patterns."""
        point = self.schema.unpack(next(self._earlier[records.POINT]))
        for field, pattern in zip(self.schema.surfaces, patterns, strict=True):
            if point[field.name].tobytes() != np.asarray(pattern, field.type).tobytes():
                raise InputError(
                    f"{self.path}: cannot resume, because point {self.count} was measured with "
                    "another pattern than the job now asks for. The recorded points are kept."
                )
        self.replayable -= 1
        self.count += 1
        return [point[field.name].copy() for field in self.schema.readings]

    def skip_recorded(self) -> None:
        self.count += self.replayable
        self.replayable = 0
        self._left.clear()

    @property
    def in_doubt(self) -> int:
        """How many points await `vouch`."""
        return 0 if self._doubt is None else self.count - self._doubt[0]

    def doubt(self) -> None:
        """What is recorded from now on counts only once `vouch` is called. Until then readers
        leave it out, and however the run ends, it is measured again."""
        if self._doubt is None:
            self._doubt = self.count, self._writer.position()
            self._writer.append(records.DOUBT, b"")

    def vouch(self) -> None:
        if self._doubt is not None:
            self._writer.append(records.VOUCHED, b"")
            self._doubt = None

    def drop_doubtful(self) -> None:
        if self._doubt is not None:
            (self.count, position), self._doubt = self._doubt, None
            self._cut_back(position, self.count)

    def take_back(self, first: int) -> None:
        """Drop the point of that number and all that was recorded after it, except events.

        The job has seen those points, so end the run or start the job again afterwards.
        """
        if not 0 <= first < self.count:
            return
        if self._doubt is not None and first <= self._doubt[0]:
            self._doubt = None
        reader = JournalReader(self._writer.path)
        positions = (reader.position for kind, _ in reader if kind == records.POINT)
        position = next(islice(positions, first, None))
        self.count, self.replayable = first, 0
        self._left.clear()
        self._revision += 1  # a run file that has these points is now out of date
        self._cut_back(position, first)

    def _cut_back(self, position: int, points: int) -> None:
        dropped = JournalReader(self._writer.path).since(position)
        events = [from_json(payload) for kind, payload in dropped if kind == records.EVENT]
        self._writer.cut_back(position)
        if self._doubt is None:  # the check that vouched for the points before may have gone too
            self._writer.append(records.VOUCHED, b"")
        if self._revision:
            self._writer.append(records.REVISION, b"%d" % self._revision)
        for event in events:
            if event["kind"] == "prompt":
                text = f"The points since this prompt were taken back: {event['text']}"
                event |= {"kind": records.UNDONE, "text": text}
                self.scene_undone = True
            self._writer.append(records.EVENT, to_json(event | {"point": points}))

    def hold(self, patterns: Sequence[np.ndarray]) -> None:
        """Record that the boards hold these patterns, one for each surface, with no measurement."""
        time_s = self._now() + self._clock_to_run_s
        self._append_once(
            records.HELD, partial(self.schema.pack_held, time_s, self.count, patterns)
        )
        self.publish("run.hold", {}, self._named(patterns))

    def remember(self, compute: Callable[[], Arrays]) -> dict[str, np.ndarray]:
        if self._left[records.MEMO]:
            self._left[records.MEMO] -= 1
            return records.unpack_arrays(next(self._earlier[records.MEMO]))[1]
        arrays = {name: np.asarray(array) for name, array in compute().items()}
        self._writer.append(records.MEMO, records.pack_arrays({}, arrays))
        return arrays

    def note(self, kind: str, body: Mapping[str, Any]) -> None:
        self._append_once(records.NOTE, partial(records.pack_note, kind, body))

    def save_image(self, name: str, take: Callable[[], np.ndarray]) -> None:
        """`take` is not called for a picture that the journal already has."""
        self._append_once(records.IMAGE, lambda: records.pack_image(name, take()))

    def _append_once(self, kind: bytes, payload: Callable[[], bytes]) -> None:
        if self._left[kind]:
            self._left[kind] -= 1
        else:
            self._writer.append(kind, payload())

    def save(self, name: str, summary: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        if records.is_surface(name):
            raise InputError(f'The result "{name}" holds the surface model. Choose another name.')
        self._writer.append(records.RESULT, records.pack_result(name, summary, arrays or {}))

    def event(self, kind: str, text: str) -> None:
        time_s = self._now() + self._clock_to_run_s
        body = {"kind": kind, "text": text, "point": self.count + self.replayable, "time_s": time_s}
        self._writer.append(records.EVENT, to_json(body))
        self.publish("run.event", body)

    def publish(self, topic: str, body: Mapping[str, Any], arrays: Arrays | None = None) -> None:
        message = Message(topic, body, arrays or {})
        for listener in self.listeners:
            listener(message)

    def close(self, end: Mapping[str, str]) -> None:
        """Drop what is still in doubt, record the `status` and `cause`, and let go of the file."""
        try:
            with suppress(HilError):  # a full disk; the error that matters is already on its way
                self.drop_doubtful()
                self._writer.append(records.END, to_json(end))
        finally:
            for payloads in self._earlier.values():
                payloads.close()
            self._writer.close()


def _payloads(journal: JournalReader, wanted: bytes) -> Generator[bytes, None, None]:
    return (payload for kind, payload in journal if kind == wanted)
