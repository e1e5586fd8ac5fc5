"""A last discrete search on the exact voxel model: try each promising move, and keep what helps."""

from collections.abc import Iterable

import numpy as np

from hil.sensing.voxel.constants import (
    DARK_COST,
    ECHO_COST,
    EXACT,
    EXPOSED_DARK_COST,
    LIKELY,
    MISPLACED,
    POSSIBLE,
    SCREENINGS,
)
from hil.sensing.voxel.moves import Costs, Move, exchanges, reshadings
from hil.sensing.voxel.shading import Guess, Shading


class LocalSearch:
    """Fits `data`, of unit rms, with the first `len(data)` patterns."""

    def __init__(self, shading: Shading, data: np.ndarray) -> None:
        self.shading, self.data = shading, data
        self.mixing = np.ascontiguousarray(shading.mixing[:, : len(data)])
        self._dead_ends: set[bytes] = set()  # later rounds often come back to one

    def guess(self, bright: np.ndarray, dark: np.ndarray) -> Guess:
        shading, voxels = self.shading, np.flatnonzero(bright)
        hidden = shading.hidden_from(voxels, bright | dark)
        field = shading.fields(voxels, hidden).sum(axis=0)
        unlit = voxels[shading.open_elements(hidden) == 0]
        bright, dark = bright.copy(), dark & ~bright
        bright[unlit], dark[unlit] = False, True
        model = field @ self.mixing
        gain = complex(np.vdot(model, self.data) / (np.vdot(model, model).real + 1e-30))
        residual = self.data - gain * model
        return Guess(
            bright, dark, field, gain, residual, np.vdot(residual, residual).real / len(residual)
        )

    def improve(self, bright: np.ndarray, dark: np.ndarray) -> Guess:
        guess = self.guess(bright, dark)
        for _ in range(SCREENINGS):
            key = _key(guess.bright, guess.dark)
            if guess.misfit < EXACT or not guess.bright.any() or key in self._dead_ends:
                break
            before, costs, tried = guess, self._costs(guess), {key}
            if guess.misfit > MISPLACED:
                guess = self._try(guess, exchanges(self.shading, self.mixing, guess), costs, tried)
            for reach in (LIKELY, POSSIBLE):
                wanted = costs.echo < ECHO_COST + reach
                moves = reshadings(self.shading, self.mixing, guess, costs, wanted)
                guess = self._try(guess, moves, costs, tried)
                if guess is not before:
                    break
            else:
                self._dead_ends.add(key)
        return guess

    def _try(self, guess: Guess, moves: Iterable[Move], costs: Costs, tried: set[bytes]) -> Guess:
        def total(guess: Guess) -> float:
            nats = len(self.data) * np.log(guess.misfit + EXACT / 10)
            return float(nats + costs.echo[guess.bright].sum() + costs.dark[guess.dark].sum())

        for move in moves:
            bright, dark = guess.bright.copy(), guess.dark.copy()
            bright[move.voxels], dark[move.blockers] = move.echoing, move.blocking
            if (key := _key(bright, dark)) not in tried:
                tried.add(key)
                trial = self.guess(bright, dark)
                if total(trial) < total(guess) - 0.1:
                    guess = trial
        return guess

    def _costs(self, guess: Guess) -> Costs:
        shading, occupied = self.shading, guess.bright | guess.dark
        lit = shading.open_elements(shading.table.hidden(occupied)) > 0
        exposed = lit & (shading.receiver_clear(occupied) == 0)
        dark = np.where(exposed, EXPOSED_DARK_COST, DARK_COST) + (shading.neighbours(occupied) == 0)
        return Costs(ECHO_COST - shading.echo_odds(guess.bright), dark)


def _key(bright: np.ndarray, dark: np.ndarray) -> bytes:
    return np.packbits([bright, dark]).tobytes()
