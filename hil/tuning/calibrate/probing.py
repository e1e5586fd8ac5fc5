"""Measure one surface of a bench through one reading, while any others hold."""

from dataclasses import dataclass

import numpy as np

from hil.campaign.session import Session
from hil.rf import drift
from hil.tuning.spectrum import Spectrum

_BLOCK = 256  # patterns


@dataclass(frozen=True)
class Probing:
    """Patterns are those of the coarse model, whose states stand for `codes`."""

    session: Session
    surface: str
    codes: np.ndarray
    spectrum: Spectrum
    coherent: bool

    def _sent(self, patterns: np.ndarray) -> dict[str, np.ndarray]:
        model = self.session.bench.surfaces[self.surface].model
        return {self.surface: model.patterns(self.codes[patterns])}

    def read(self, patterns: np.ndarray, tag: str | list[str], wait_s: float = 0.0) -> np.ndarray:
        """K points as read, with each pattern on the board for `wait_s` beforehand."""
        session, size = self.session, 1 if wait_s else _BLOCK
        tags, blocks = [tag] * len(patterns) if isinstance(tag, str) else tag, []
        for at in range(0, len(patterns), size):
            sent = self._sent(patterns[at : at + size])
            if wait_s and not session.replaying:
                session.hold(sent)
                session.bench.clock.sleep(wait_s)
            blocks.append(session.read(sent, tags[at : at + size])[self.spectrum.reading.name])
        return np.concatenate(blocks)

    def levels(self, patterns: np.ndarray, tag: str, wait_s: float = 0.0) -> np.ndarray:
        """(K, values) amplitudes, in the order in which the receiver took them."""
        return abs(self.spectrum.reading.amplitude(self.read(patterns, tag, wait_s)))

    def steady(
        self,
        patterns: np.ndarray,
        tags: np.ndarray,
        reference: np.ndarray,
        every: int,
        wait_s: float,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(K, F) values without drift, those of the reference between them, and the drift."""
        sequence, is_reference = drift.interleave(patterns, reference, every)
        all_tags = np.full(len(sequence), drift.REFERENCE, "U12")
        all_tags[~is_reference] = tags
        blocks = [
            self.spectrum.values(self.read(sequence[part], all_tags[part].tolist(), wait_s))
            for part in (slice(at, at + _BLOCK) for at in range(0, len(sequence), _BLOCK))
        ]
        values = np.concatenate(blocks) if self.coherent else abs(np.concatenate(blocks))
        steps = np.arange(len(values))
        gains = drift.drift(values[is_reference], steps[is_reference], steps)
        values /= (gains if self.coherent else gains.real)[:, None].astype(values.dtype)
        return values[~is_reference], values[is_reference], gains
