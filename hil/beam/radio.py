"""The board and the receiver as the loop uses them: probe a beam, or hold one."""

from typing import Protocol

import numpy as np

from hil.beam.codebook import Codebook
from hil.beam.readings import strengths
from hil.campaign.session import Session


class Radio(Protocol):
    probe_s: float  # how long a probe has been taking

    def now(self) -> float: ...

    def probe(self, beam: int, tag: str) -> tuple[np.ndarray, np.ndarray, float]:
        """Each user's amplitude and its noise, and when they were measured."""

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

    def probe(self, beam: int, tag: str) -> tuple[np.ndarray, np.ndarray, float]:
        follows = self.commanded_s is not None
        began_s, receiver = self._command(beam), self._session.bench.receiver
        trace = self._session.measure(self._patterns[beam], tag)
        ended_s = self.now()
        # Choosing a probe is part of what it costs.
        took_s, self._ended_s = ended_s - (self._ended_s if follows else began_s), ended_s
        # A probe that met a fault and was retried says little about the next.
        self.probe_s += 0.2 * (min(took_s, 3 * self.probe_s + 1e-3) - self.probe_s)
        matched = receiver.phase != "none" and receiver.sample_rate_hz is None
        return *strengths(trace, self._users, matched), (began_s + ended_s) / 2

    def hold(self, beam: int) -> None:
        # A probe in this very frame has already left its beam on the board, and vouched for it.
        if beam != self._shown or self.commanded_s is None:
            self._command(beam)
            self._session.hold(self._patterns[beam])
