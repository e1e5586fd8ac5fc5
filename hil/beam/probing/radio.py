"""The board and the receiver as the loop uses them: probe a beam, or hold one."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from hil.beam.codebook import Codebook
from hil.beam.probing.readings import strengths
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


class BenchRadio:
    """Every probe is a point of the run file."""

    def __init__(self, session: Session, codebook: Codebook, users: int) -> None:
        self.now = session.bench.clock.now
        self.commanded_s: float | None = None  # the first use of the board since this was cleared
        self._session, self._patterns, self._users = session, codebook.patterns, users
        self.probe_s = session.bench.receiver.sweep_time_s if session.bench.has_receiver else 0.0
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
        trace = self._session.measure(self._patterns[beam], tag)
        # Choosing a probe is part of what it costs.
        return self._read(trace, began_s, self._ended_s if follows else began_s)

    def sweep(self, beams: np.ndarray) -> Iterator[Probe]:
        """Quicker than a probe at a time, since the board switches while a trace is read out."""
        self._shown, began_s = None, self.now()
        for trace in self._session.stream(self._patterns[beams], "sweep"):
            yield self._read(trace, began_s, began_s)
            began_s = self.now()

    def _read(self, trace: np.ndarray, began_s: float, chosen_s: float) -> Probe:
        ended_s = self._ended_s = self.now()
        # After a fault or a pause, the trace is from the end of the wait, which was no usual one.
        longest_s = 3 * self.probe_s + 1e-3
        self.probe_s += 0.2 * (min(ended_s - chosen_s, longest_s) - self.probe_s)
        time_s = ended_s - min(ended_s - began_s, longest_s) / 2
        receiver = self._session.bench.receiver
        matched = receiver.phase != "none" and receiver.sample_rate_hz is None
        return Probe(*strengths(trace, self._users, matched), time_s)

    def hold(self, beam: int) -> None:
        # A probe in this very frame has already left its beam on the board, and vouched for it.
        if beam != self._shown or self.commanded_s is None:
            self._command(beam)
            self._session.hold(self._patterns[beam])
