"""The ranking stage's inbox: it takes ticks, boxes and sightings, and says when to rank."""

import math
from typing import Any

from hil.beam.pipeline.ranker import Ranker
from hil.beam.pipeline.ranking import Sighting
from hil.clock import Clock
from hil.net.messages import Message

_WAIT_SHARE = 0.5  # of a frame period: a detector quicker than this is waited for
_LATE_FRAMES = 3  # after which a camera counts as lost


class RankingScheduler:
    def __init__(self, ranker: Ranker, periods_s: list[float], live: bool, clock: Clock) -> None:
        self.ended, self._periods_s = False, periods_s
        cameras, period_s = len(periods_s), periods_s[0]
        self._ranker, self._period_s, self._live, self._now = ranker, period_s, live, clock.now
        self._ticks: list[dict[str, Any]] = [{"camera": n} for n in range(cameras)]
        self._boxes: list[Message] = []  # held back, so that their timing changes nothing
        self._answered = [-1] * cameras  # the sequence of each detector's latest frame
        self._took_s = [0.0] * cameras
        self._faults: dict[tuple[str, int], str | None] = {}
        self.news: list[tuple[str, str]] = []  # each event's kind and text, until it is delivered
        self._ticked_s = [-math.inf] * cameras
        self._frame_s: float | None = None  # of the frame that awaits its ranking
        self._ranked_s = self._heard_s = clock.now()

    def take(self, message: Message) -> None:
        body = message.body
        if message.topic == "beam.sighting":
            sighting = Sighting(body["user"], body["ranking"], *message.arrays["values"])
            self.news += [("camera", text) for text in self._ranker.learn(sighting)]
        elif message.topic == "beam.boxes":
            self._note_fault("detector", body)
            self._answered[body["camera"]] = body["sequence"]
            self._took_s[body["camera"]] = body["took_s"]
            self._boxes += [message] if message.arrays else []
        else:
            for tick in body["ticks"]:
                self._note_fault("camera", tick)
                self.ended |= "ended" in tick
                self._ticks[tick["camera"]], self._ticked_s[tick["camera"]] = tick, self._now()
            times_s = [tick["captured_s"] for tick in body["ticks"] if "captured_s" in tick]
            if not self._live:
                self._frame_s = max(times_s, default=self._now())
            elif times_s and self._sets_pace(body["ticks"][0]["camera"], times_s[0]):
                self._frame_s, self._heard_s = times_s[0], self._now()

    def _note_fault(self, part: str, body: Any) -> None:
        key, fault = (part, body["camera"]), body.get("fault")
        if bool(fault) != bool(self._faults.get(key)):
            back = f"Camera {body['camera']}: the {part} is back."
            self.news.append(("fault", fault) if fault else ("camera", back))
        self._faults[key] = fault

    def _sets_pace(self, camera: int, captured_s: float) -> bool:
        """The first camera that is on time does."""
        late_s = captured_s - _LATE_FRAMES * self._period_s
        return all(tick.get("captured_s", -math.inf) < late_s for tick in self._ticks[:camera])

    def _is_alive(self, camera: int) -> bool:
        """A driver takes seconds to give up on a camera. Its last picture is stale long before."""
        silent_s = self._now() - self._ticked_s[camera] if self._live else 0.0
        late = silent_s >= _LATE_FRAMES * self._periods_s[camera]
        return not late and "fault" not in self._ticks[camera]

    def wait_s(self) -> float:
        if self._frame_s is None:
            if not self._live:
                return math.inf
            # With no camera at all, the users are still served at the usual rate.
            due_s = max(
                self._heard_s + _LATE_FRAMES * self._period_s, self._ranked_s + self._period_s
            )
            return due_s - self._now()
        patience_s = _WAIT_SHARE * self._period_s if self._live else math.inf
        awaited = any(
            tick.get("detecting") and tick["sequence"] != answered and took_s < patience_s
            for tick, answered, took_s in zip(
                self._ticks, self._answered, self._took_s, strict=True
            )
            if not self._live or tick.get("captured_s") == self._frame_s
        )
        return self._heard_s + patience_s - self._now() if awaited else 0.0

    def ranked(self) -> Message:
        for message in self._boxes:
            tracker = self._ranker.trackers[message.body["camera"]]
            tracker.update(message.arrays["boxes"], message.body["captured_s"])
            if message.body.get("jolted"):
                self._ranker.jolted.add(message.body["camera"])
        time_s = self._now() if self._frame_s is None else self._frame_s
        alive = [self._is_alive(camera) for camera in range(len(self._ticks))]
        blind = tuple(
            n for n, on in enumerate(alive) if not on or self._faults.get(("detector", n))
        )
        cameras = [
            {
                "camera": tick["camera"],
                "sequence": tick.get("sequence"),
                "captured_s": tick.get("captured_s"),
                "age_s": time_s - tracker.updated_s,
                "alive": alive[tick["camera"]],
                "blind": tick["camera"] in blind,
            }
            for tick, tracker in zip(self._ticks, self._ranker.trackers, strict=True)
        ]
        body = {"cameras": cameras, "news": self.news, "captured": self._frame_s is not None}
        self._boxes, self._frame_s, self._ranked_s = [], None, self._now()
        return self._ranker.rank(time_s, blind).to_message(body)
