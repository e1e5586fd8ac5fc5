"""The pairing checks of one sitting: when each is due, what they may spend, and what they found."""

from collections import Counter, deque
from contextlib import suppress
from functools import partial

import numpy as np

from hil.bench.bench import Bench
from hil.campaign.engine import Engine
from hil.campaign.pairing import thresholds as limit
from hil.campaign.pairing.recheck import EXPLAINING_SWEEPS, Outcome, Recheck, Row
from hil.campaign.pairing.settling import ExtraSettling, find_settling, steps_too_fast
from hil.campaign.points import Patterns, Values, same_patterns
from hil.campaign.stepping import Stepper
from hil.campaign.store.recorder import Recorder
from hil.devices import RecordedReceiver
from hil.errors import DeviceError, InputError
from hil.rf import codebooks

RESULT = "pairing"
_ADVICE = (
    "Check the board's cable and supply, and use a protocol with an acknowledgement if it has one. "
    "If the board or the receiver is slow, raise `settling` under [surface]."
)


def unlike_patterns(bench: Bench, first: Patterns | None = None) -> list[Patterns]:
    """A beam on a receiver whose place is known, or else `first`; then random patterns."""
    rng = np.random.default_rng(12)
    drawn = list(zip(*(m.random_patterns(6, rng) for m in bench.models.values()), strict=True))
    one = first or drawn[0]
    # A single level needs the beam most, so it is tried last.
    for reading in sorted(bench.readings.values(), key=lambda reading: reading.scalar):
        ends = bench.geometry_of(receiver=reading.receiver)
        frequency_hz = (
            float(np.nan_to_num(reading.frequencies_hz.mean())) or bench.model.frequency_hz
        )
        if ends.tx and ends.rx and min(ends.tx[2], ends.rx[2]) > 0 and frequency_hz:
            with suppress(InputError):  # not every board can be focused
                beam = codebooks.focusing(bench.model, frequency_hz, ends.tx, [ends.rx])[0]
                one = (beam, *one[1:])
    return [one, *sorted(drawn[1:], key=partial(same_patterns, one))[:4]]


def describe_wait(wait_s: float) -> str:
    return (
        f"A trace shows the pattern before it for up to {1e3 * wait_s:.3g} ms longer than the "
        "driver waits. Add that to `settling` under [surface], or to the receiver's `lag`."
    )


class PairingProof:
    def __init__(self, engine: Engine, recorder: Recorder) -> None:
        self._engine, self._recorder = engine, recorder
        self.started = False
        self._skipped = ""  # why nothing is checked
        self._settling = ExtraSettling()
        self._unlike: list[Patterns] = []
        self._can_step: bool | None = None
        self._rng = np.random.default_rng(0)
        self._rows: deque[Row] = deque(maxlen=0)  # the latest, since the scene last changed
        self._row_count = self._unreviewed = 0
        self._vouched = 0  # the points before this one are not in doubt
        self._outcomes: Counter[Outcome] = Counter()
        if any(isinstance(r, RecordedReceiver) for r in engine.bench.receivers.values()):
            self.skip("the bench is a recording")

    @property
    def noise(self) -> dict[str, float]:
        return self._settling.noise

    def skip(self, because: str) -> None:
        self._skipped, self._rows = because, deque(maxlen=0)

    def start(self, first: Patterns) -> None:
        """Before the first row."""
        if not self._skipped:
            self._unlike = unlike_patterns(self._engine.bench, first)
            with self._engine.dwell_kept():
                self._settling = find_settling(self._engine, self._unlike)
            self._engine.settling_s = wait_s = self._settling.wait_s
            if wait_s:
                self._recorder.event("settling", f"{describe_wait(wait_s)} This run waits for it.")
            size = sum(8 * len(reading.frequencies_hz) for reading in self._engine.readings)
            kept = np.clip(limit.REMEMBERED_BYTES // size, 8, limit.REMEMBERED_ROWS)
            self._rows = deque(maxlen=int(kept))
        self.started, self._vouched = True, self._recorder.count
        self.save()

    def can_step(self, stepper: Stepper) -> bool:
        """Whether the elements keep up with the board's own triggers."""
        self.leave_scene()
        if self._can_step is None:
            self._can_step = not self._settling.wait_s and not (
                self._unlike and steps_too_fast(self._engine, stepper, self._unlike)
            )
            if not self._can_step:
                self._recorder.event(
                    "settling",
                    "The elements follow too slowly for stepping, so each point is triggered from "
                    "here. To step, raise `settling` under [surface].",
                )
        return self._can_step

    def add(self, patterns: Patterns, values: Values) -> None:
        self._rows.append((patterns, values))
        self._row_count += 1
        self._unreviewed += 1

    def review_if_due(self) -> None:
        """Just before a point, so that nobody sees the boards show another pattern."""
        if self._unreviewed >= limit.ROWS_PER_SWEEP and (recheck := self._recheck()):
            with self._engine.dwell_kept():
                self._judge(recheck)

    def leave_scene(self, rechecks: int = 1) -> None:
        """Before a change after which the rows so far cannot be measured again."""
        if self._unreviewed and (recheck := self._recheck(last=rechecks > 1)):
            with self._engine.pattern_kept():
                self._judge(recheck)
                for _ in range(rechecks - 1):
                    if self._spare_sweeps > EXPLAINING_SWEEPS:
                        self._judge(recheck)
        self._rows.clear()

    def finish(self) -> None:
        self.leave_scene(limit.LAST_RECHECKS)

    @property
    def _spare_sweeps(self) -> int:
        earned = limit.START_SWEEPS + self._row_count // limit.ROWS_PER_SWEEP
        return earned - self._engine.check_sweeps

    def _recheck(self, last: bool = False) -> Recheck | None:
        """Of the unreviewed rows, if the allowance covers one."""
        fresh, self._unreviewed = len(self._rows) - self._unreviewed, 0
        if len(self._rows) < EXPLAINING_SWEEPS or self._spare_sweeps <= 0:
            return None
        readings, noise = self._engine.readings, self._settling.noise
        telling = [n for n, reading in enumerate(readings) if reading.name in noise or not noise]
        # Traces say more than single numbers do.
        telling = [n for n in telling if not readings[n].scalar] or telling
        number = telling[self._outcomes.total() % len(telling)]
        variance = noise.get(readings[number].name, 0.0)
        recheck = Recheck(self._engine, list(self._rows), fresh, number, variance)
        # One sweep is kept for the end. Rows that look wrong on a steady bench get what is left.
        enough = self._spare_sweeps > EXPLAINING_SWEEPS + (not last)
        steady = variance and not self._outcomes[Outcome.MOVED]
        return recheck if enough or (steady and recheck.suspicious) else None

    def _judge(self, recheck: Recheck) -> None:
        first_point = self._recorder.count - len(self._rows)
        result = recheck.examine(recheck.choose(self._rng))
        seen, outcome, point = self._outcomes, result.outcome, first_point + result.row
        seen[outcome] += 1
        if outcome is Outcome.REPEATED and not self._doubts:
            self._vouched = first_point + recheck.fresh
        if outcome in (Outcome.REPEATED, Outcome.MOVED):
            return
        if outcome is Outcome.DIFFERED:
            what = f"Point {point} gave another trace when measured again, unlike its neighbours."
        else:
            what = f"Point {point} {outcome.value}."
        often = self._doubts > max(1, seen[Outcome.MOVED], seen[Outcome.REPEATED] / 10)
        if not (result.certain or often):
            self._recorder.event(
                "pairing", f"{what} That may be chance; the run stops if it recurs."
            )
            return
        self._engine.vouch()  # a change at the front panel would explain it
        self._rows.clear()
        self._recorder.take_back(since := min(point, self._vouched))
        raise DeviceError(f"{what} The points from {since} on were taken back. {_ADVICE}")

    @property
    def _doubts(self) -> int:
        seen = self._outcomes
        return seen.total() - seen[Outcome.REPEATED] - seen[Outcome.MOVED]

    def save(self) -> None:
        """Record what has been checked so far."""
        if not self.started:
            return
        seen, wait_s = self._outcomes, self._settling.wait_s
        told = {r.receiver for r in self._engine.readings if r.name in self._settling.noise}
        untold = ", ".join(name for name in self._engine.bench.receivers if name not in told)
        if self._skipped:
            text = f"Not checked, because {self._skipped}."
        elif untold:
            text = f"Settling was not checked at {untold}: two patterns gave no steady difference."
        elif wait_s:
            text = f"Waiting {1e3 * wait_s:.3g} ms more, no trace depends on the pattern before it."
        else:
            text = "No trace depends on the pattern before it."
        if seen:
            text += f" Of {seen.total()} points measured again, {seen[Outcome.REPEATED]} repeated."
        if seen[Outcome.MOVED]:
            text += f" The scene had moved or drifted at {seen[Outcome.MOVED]}."
        summary = {
            "checked": text,
            "settling_checked": not (self._skipped or untold),
            "extra_settling_s": wait_s,
            "rechecked": seen.total(),
            "repeated": seen[Outcome.REPEATED],
            "sweeps": self._engine.check_sweeps,
        }
        self._recorder.save(RESULT, summary)
