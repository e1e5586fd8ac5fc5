"""The board and the receiver as the loop uses them: probe a beam, or hold one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hil.beam.codebook import Codebook
from hil.beam.probing.readings import strengths_of
from hil.bench.bench import Bench
from hil.bench.readings import Reading
from hil.campaign.session import Session


class Probe(NamedTuple):
    amplitudes: np.ndarray  # for each user
    noise: np.ndarray  # their standard deviations
    time_s: float


class BeamRadio(Protocol):
    probe_s: float  # how long a probe has been taking

    def now(self) -> float: ...

    def probe(self, beam: int, tag: str) -> Probe: ...

    def hold(self, beam: int) -> None: ...


@dataclass(frozen=True)
class BeamLink:
    """The part of a bench that a beam job uses."""

    surface: str
    readings: list[Reading]  # one for each user, or one that they share; none with no receiver
    users: int


def probe_time_s(bench: Bench) -> float:
    """Every receiver is read at every point."""
    return max((receiver.sweep_time_s for receiver in bench.receivers.values()), default=0.0)


class BenchRadio:
    """Every probe is a point of the run file."""

    def __init__(self, session: Session, codebook: Codebook, link: BeamLink) -> None:
        self.now = session.bench.clock.now
        self.commanded_s: float | None = None  # the first use of the board since this was cleared
        self._session, self._patterns, self._link = session, codebook.patterns, link
        self.probe_s = probe_time_s(session.bench)
        receivers = [session.bench.receivers[reading.receiver] for reading in link.readings]
        self._lag_s = max((getattr(each, "lag_s", 0.0) for each in receivers), default=0.0)
        self._ended_s = self.now()
        self._shown: int | None = None

    def _command(self, beam: int) -> float:
        now_s, self._shown = self.now(), beam
        if self.commanded_s is None:
            self.commanded_s = now_s
        return now_s

    def probe(self, beam: int, tag: str) -> Probe:
        follows = self.commanded_s is not None
        began_s = self._command(beam)
        read = self._session.read({self._link.surface: self._patterns[beam]}, tag)
        values = [read[reading.name] for reading in self._link.readings]
        # Choosing a probe is part of what it costs.
        return self._read(values, began_s, self._ended_s if follows else began_s)

    def sweep(self, beams: np.ndarray) -> Iterator[Probe]:
        """Quicker than a probe at a time, since the board switches while a trace is read out."""
        if [reading.name for reading in self._link.readings] != [*self._session.bench.readings][:1]:
            yield from (self.probe(beam, "sweep") for beam in beams)  # a stream is of the first
            return
        self._shown, began_s = None, self.now()
        for trace in self._session.stream({self._link.surface: self._patterns[beams]}, "sweep"):
            yield self._read([trace], began_s, began_s)
            began_s = self.now()

    def _read(self, values: Sequence[np.ndarray], began_s: float, chosen_s: float) -> Probe:
        ended_s = self._ended_s = self.now()
        # After a fault or a pause, the trace is from the end of the wait, which was no usual one.
        longest_s = 3 * self.probe_s + 1e-3
        self.probe_s += 0.2 * (min(ended_s - chosen_s, longest_s) - self.probe_s)
        # A modem's reading tells of the moment one lag before it came.
        time_s = ended_s - (min(ended_s - began_s, longest_s) + self._lag_s) / 2
        each = self._link.users // len(values)
        heard = [
            strengths_of(*pair, each) for pair in zip(self._link.readings, values, strict=True)
        ]
        amplitudes, noise = np.concatenate(heard, axis=1)
        return Probe(amplitudes, noise, time_s)

    def hold(self, beam: int) -> None:
        # A probe in this very frame has already left its beam on the board, and vouched for it.
        if beam != self._shown or self.commanded_s is None:
            self._command(beam)
            self._session.hold({self._link.surface: self._patterns[beam]})
