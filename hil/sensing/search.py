"""A last discrete search on the exact voxel model.

What expectation propagation leaves wrong is mostly due to dark voxels: hidden from the receiver,
they give no echo but still shade their neighbours. A voxel that peeps out between two of them
fits only when all three are added at once. So for each voxel, every subset of its likeliest
blockers is screened at once, and the most promising moves are then tried exactly.
"""

from dataclasses import dataclass

import numpy as np

from hil.rf.occlusion import unpack_bits
from hil.sensing.shading import Shading

BLOCKERS = 7  # for each voxel
SCREENINGS = 8
TRIES = 24  # exact, for each screening
EXACT = 2e-7  # a share of the data's power below the faintest echo: one voxel, through one element
# Costs are in nats, like the misfit. A new echo must beat the best of thousands of chance fits.
ECHO_COST = 5.0
DARK_COST = 1.0
EXPOSED_DARK_COST = 4.0

_SUBSETS = np.arange(2**BLOCKERS)
_MEMBERS = (_SUBSETS[:, None] >> np.arange(BLOCKERS) & 1).astype(bool)
_DISJOINT = (_SUBSETS[:, None] & _SUBSETS == 0).astype(float)


@dataclass(frozen=True, eq=False)
class Guess:
    bright: np.ndarray  # voxels that echo, and block
    dark: np.ndarray  # voxels that only block
    hidden: np.ndarray
    field: np.ndarray  # (M,), at unit gain
    gain: complex
    residual: np.ndarray
    misfit: float  # share of the data's power

    @property
    def nats(self) -> float:
        return len(self.residual) * np.log(self.misfit + EXACT / 10)


class Search:
    """Fits `data`, of unit rms, with the first `len(data)` patterns."""

    def __init__(self, shading: Shading, data: np.ndarray) -> None:
        self.shading, self.data = shading, data
        self.mixing = np.ascontiguousarray(shading.mixing[:, : len(data)])
        self._power = np.sum(abs(self.mixing - self.mixing.mean(axis=1, keepdims=True)) ** 2, 1)

    def guess(self, bright: np.ndarray, dark: np.ndarray) -> Guess:
        hidden = self.shading.table.hidden(bright | dark)
        lit = self.shading.open_elements(hidden) > 0
        bright, dark = bright & lit, (dark & ~bright) | (bright & ~lit)
        field = self.shading.fields(np.flatnonzero(bright), hidden[bright]).sum(axis=0)
        model = field @ self.mixing
        gain = complex(np.vdot(model, self.data) / (np.vdot(model, model).real + 1e-30))
        residual = self.data - gain * model
        return Guess(
            bright, dark, hidden, field, gain, residual, float(np.mean(abs(residual) ** 2))
        )

    def improve(self, bright: np.ndarray, dark: np.ndarray) -> Guess:
        guess = self.guess(bright, dark)
        for _ in range(SCREENINGS):
            before = guess
            if guess.misfit < EXACT or not guess.bright.any():
                break
            costs = self._costs(guess)
            for voxel, echoes, blockers, blocking in self._moves(guess, *costs):
                bright, dark = guess.bright.copy(), guess.dark.copy()
                bright[voxel], dark[blockers] = echoes, blocking
                if np.array_equal(bright, guess.bright) and np.array_equal(dark, guess.dark):
                    continue
                trial = self.guess(bright, dark)
                if _total(trial, *costs) < _total(guess, *costs) - 0.1:
                    guess = trial
            if guess is before:
                break
        return guess

    def _costs(self, guess: Guess) -> tuple[np.ndarray, np.ndarray]:
        """What it costs each voxel to be bright, and to be dark."""
        shading, occupied = self.shading, (guess.bright | guess.dark).astype(float)
        exposed = (shading.receiver_clear(occupied) == 0) & (
            shading.open_elements(guess.hidden) > 0
        )
        alone = shading.neighbours(occupied) == 0
        dark = np.where(exposed, EXPOSED_DARK_COST, DARK_COST) + alone
        return ECHO_COST - shading.echo_odds(guess.bright.astype(float)), dark

    def _moves(
        self, guess: Guess, echo_cost: np.ndarray, dark_cost: np.ndarray
    ) -> list[tuple[int, bool, np.ndarray, np.ndarray]]:
        """(voxel, whether it echoes, its blockers, which of them block), the likeliest first.

        Screening takes the patterns to be orthogonal, so that each element counts on its own.
        """
        shading, table = self.shading, self.shading.table
        fixed = table.hidden(guess.bright)
        wanted = guess.bright | ((echo_cost < ECHO_COST + 4.5) & (shading.open_elements(fixed) > 0))
        voxels = np.flatnonzero(wanted)
        channel = shading.channel[voxels] * np.complex64(guess.gain)
        pull = 2 * (channel * (self.mixing @ guess.residual.conj())).real
        energy = (channel.real**2 + channel.imag**2) * self._power
        clear = unpack_bits(~fixed[voxels], shading.elements)
        pull *= clear
        energy *= clear
        rows = np.flatnonzero(wanted[table.target] & ~guess.bright[table.blocker])
        rows = rows[(table.bits[rows] & ~fixed[table.target[rows]]).any(axis=1)]
        owner, blocker = np.searchsorted(voxels, table.target[rows]), table.blocker[rows]

        # What each blocker alone would do to the echoes that are already there.
        on = guess.bright[table.target[rows]] & ~guess.dark[blocker]
        own = unpack_bits(
            table.bits[rows[on]] & ~guess.hidden[table.target[rows[on]]], shading.elements
        )
        loss = np.zeros(len(rows))
        loss[on] = np.einsum("pm,pm->p", own, (pull + energy)[owner[on]])
        harm = np.bincount(blocker, loss, shading.count)[blocker]
        power = guess.misfit * len(self.data)
        side = (harm - loss) / guess.misfit
        rank = np.where(
            guess.dark[blocker],
            -1e9,
            dark_cost[blocker] + np.clip(harm / guess.misfit, -50, None) / 4,
        )
        rank = (
            rank
            + 0.02
            * np.sum(
                (
                    shading.layout.region.centres_m[blocker]
                    - shading.layout.region.centres_m[voxels[owner]]
                )
                ** 2,
                axis=1,
            )
            / shading.layout.region.voxel_m.min() ** 2
        )
        order = np.lexsort((rank, owner))
        order = order[harm[order] < 2 * power]
        slot = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
        order, slot = order[slot < BLOCKERS], slot[slot < BLOCKERS]
        chosen = np.full((len(voxels), BLOCKERS), -1)
        chosen[owner[order], slot] = blocker[order]
        price = np.full(chosen.shape, 1e9)
        price[owner[order], slot] = (dark_cost[blocker] + side)[order]
        bits = np.zeros((BLOCKERS, len(voxels), fixed.shape[1]), np.uint64)
        bits[slot, owner[order]] = table.bits[rows[order]]
        signature = np.zeros(pull.shape, np.uint8)
        for index, flags in enumerate(unpack_bits(bits, shading.elements)):
            signature += flags.view(np.uint8) * np.uint8(1 << index)
        cells = (signature + (np.arange(len(voxels)) << BLOCKERS)[:, None]).ravel()
        pulls, energies = (
            np.bincount(cells, v.ravel(), len(voxels) << BLOCKERS).reshape(len(voxels), -1)
            @ _DISJOINT
            for v in (pull, energy)
        )
        now = ((chosen >= 0) & guess.dark[chosen]) @ (1 << np.arange(BLOCKERS))
        each, was = np.arange(len(voxels)), guess.bright[voxels]
        pull_now, energy_now = pulls[each, now] * was, energies[each, now] * was
        shared = energies[each[:, None], _SUBSETS | now[:, None]] * was[:, None]
        saved = pulls - pull_now[:, None] - (energies + energy_now[:, None] - 2 * shared)
        prices = price @ _MEMBERS.T
        worth = (
            saved / guess.misfit - prices + (prices[each, now] - echo_cost[voxels] * ~was)[:, None]
        )
        worth[energies == 0] = -np.inf
        worth[each[was], now[was]] = -np.inf
        best = np.argsort(-worth, axis=1)[:, :2]
        dropped = np.where(was, echo_cost[voxels] - (pull_now + energy_now) / guess.misfit, -np.inf)
        worth = np.column_stack([np.take_along_axis(worth, best, axis=1), dropped])
        moves = []
        for flat in np.argsort(-worth, axis=None)[:TRIES]:
            index, kind = divmod(int(flat), 3)
            if worth[index, kind] > -2:
                real = (chosen[index] >= 0) & (kind < 2)
                subset = _MEMBERS[best[index, kind % 2]]
                moves.append((voxels[index], kind < 2, chosen[index, real], subset[real]))
        return moves


def _total(guess: Guess, echo_cost: np.ndarray, dark_cost: np.ndarray) -> float:
    return float(guess.nats + echo_cost @ guess.bright + dark_cost @ guess.dark)
