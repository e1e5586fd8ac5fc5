"""Changes to a guess that are worth trying on the exact model.

Screening takes the patterns to be orthogonal, so that each element's part of the misfit can be
counted on its own, without mixing every candidate's field by the patterns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hil.rf.occlusion import unpack_bits
from hil.sensing.voxel.constants import BLOCKERS, EXCHANGES, TRIES
from hil.sensing.voxel.gaussian import norms
from hil.sensing.voxel.shading import Guess, Shading

_SUBSETS = np.arange(2**BLOCKERS)
_MEMBERS = (_SUBSETS[:, None] >> np.arange(BLOCKERS) & 1).astype(bool)
_DISJOINT = (_SUBSETS[:, None] & _SUBSETS == 0).astype(float)


class Costs(NamedTuple):
    """For each voxel, in nats."""

    echo: np.ndarray
    dark: np.ndarray


class Move(NamedTuple):
    voxels: list[int]
    echoing: list[bool]
    blockers: np.ndarray = np.zeros(0, int)
    blocking: np.ndarray = np.zeros(0, bool)


def exchanges(shading: Shading, mixing: np.ndarray, guess: Guess) -> Iterator[Move]:
    """One echo for another. A wrong voxel often mimics one behind it, which it then hides."""
    voxels = np.flatnonzero(guess.bright)
    columns = (
        shading.fields(voxels, shading.hidden_from(voxels, guess.bright | guess.dark)) @ mixing
    )
    wanted = columns + guess.residual / np.complex64(guess.gain)
    others = shading.unshaded[:, : mixing.shape[1]]
    misfit = norms(others) - 2 * (wanted.conj() @ others.T).real
    misfit += norms(wanted)[:, None]
    misfit[:, voxels] = np.inf
    for index in np.argsort(misfit.min(axis=1) / norms(columns))[:EXCHANGES]:
        yield Move([voxels[index], misfit[index].argmin()], [False, True])


def reshadings(
    shading: Shading, mixing: np.ndarray, guess: Guess, costs: Costs, wanted: np.ndarray
) -> Iterator[Move]:
    """An echo added, dropped or shaded differently; the likeliest first.

    Dark voxels are hidden from the receiver: they give no echo, but still shade their neighbours.
    A voxel that peeps out between two of them fits only when all three are added at once. So every
    subset of each voxel's likeliest blockers is screened.
    """
    fixed = shading.table.hidden(guess.bright)
    voxels = np.flatnonzero(guess.bright | (wanted & (shading.open_elements(fixed) > 0)))
    fields = shading.fields(voxels, fixed[voxels])
    # In nats: adding the echo through one element lowers the misfit by pull - energy.
    back = np.complex64(2 * guess.gain / guess.misfit) * (mixing @ guess.residual.conj())
    power = norms(mixing) * np.float32(abs(guess.gain) ** 2 / guess.misfit)
    pull, energy = np.ascontiguousarray((fields * back).real), abs(fields) ** 2 * power
    blockers, price, bits = _likeliest_blockers(shading, guess, costs, voxels, fixed, pull + energy)

    # Sum over the elements that the same blockers hide, and then over those a subset leaves open.
    signature = np.zeros(pull.shape, np.uint8)
    for index, hides in enumerate(unpack_bits(bits, shading.elements)):
        signature += hides.view(np.uint8) * np.uint8(1 << index)
    each, was = np.arange(len(voxels)), guess.bright[voxels, None]
    cells = (signature + (each << BLOCKERS)[:, None]).ravel()
    sums = np.zeros((2, len(voxels) << BLOCKERS), np.float32)
    np.add.at(sums[0], cells, pull.ravel())
    np.add.at(sums[1], cells, energy.ravel())
    pulls, energies = sums.reshape(2, len(voxels), -1) @ _DISJOINT

    now = ((blockers >= 0) & guess.dark[blockers]) @ (1 << np.arange(BLOCKERS)[:, None])
    pull_now, energy_now = (np.take_along_axis(v, now, 1) * was for v in (pulls, energies))
    kept = np.take_along_axis(energies, _SUBSETS | now, 1) * was
    prices, echo_cost = price @ _MEMBERS.T, costs.echo[voxels, None]
    worth = pulls - pull_now - (energies + energy_now - 2 * kept)
    worth -= prices - np.take_along_axis(prices, now, 1) + echo_cost * ~was
    worth[(energies == 0) | (was & (now == _SUBSETS))] = -np.inf
    best = np.argpartition(-worth, 1, axis=1)[:, :2]
    dropped = np.where(was, echo_cost - pull_now - energy_now, -np.inf)
    worth = np.hstack([np.take_along_axis(worth, best, 1), dropped])
    likeliest = np.argsort(-worth, axis=None)[: min(TRIES, np.sum(worth > -2))]
    for index, kind in zip(*np.divmod(likeliest, 3), strict=True):
        real = blockers[index] >= 0
        if kind == 2:
            yield Move([voxels[index]], [False])
        else:
            yield Move(
                [voxels[index]], [True], blockers[index, real], _MEMBERS[best[index, kind], real]
            )


def _likeliest_blockers(
    shading: Shading,
    guess: Guess,
    costs: Costs,
    voxels: np.ndarray,
    fixed: np.ndarray,
    loss: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each voxel: its blockers (-1 for none), the price of each, and the elements it hides.

    `loss` is what hiding each element from each voxel would add to the misfit.
    """
    table, rows = shading.table, shading.rows_of(voxels)
    rows = rows[~guess.bright[table.blocker[rows]]]
    shaded = table.bits.take(rows, axis=0) & (~fixed).take(table.target[rows], axis=0)
    rows = rows[np.bitwise_or.reduce(shaded, axis=1) > 0]
    target, blocker = table.target[rows], table.blocker[rows]
    owner = np.searchsorted(voxels, target)

    # A blocker also shades the echoes that are already there.
    new = guess.bright[target] & ~guess.dark[blocker]
    taken = (
        table.bits[rows[new]] & ~table.hidden(guess.dark, rows[guess.bright[target]])[target[new]]
    )
    some = taken.any(axis=1)
    new, taken = np.flatnonzero(new)[some], taken[some]
    own = np.zeros(len(rows))
    own[new] = np.vecdot(unpack_bits(taken, shading.elements).astype(np.float32), loss[owner[new]])
    harm = np.bincount(blocker, own, shading.count)[blocker]

    cells = np.unravel_index(blocker, shading.grid), np.unravel_index(target, shading.grid)
    apart = sum((there - here) ** 2 for there, here in zip(*cells, strict=True))
    doubt = costs.dark[blocker] + np.maximum(harm, -50) / 4 + apart / 50
    doubt[guess.dark[blocker]] = -100
    order = np.flatnonzero(harm < 2 * len(guess.residual))
    order = order[np.argsort(1e7 * owner[order] + doubt[order], kind="stable")]
    slot = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
    order, slot = order[slot < BLOCKERS], slot[slot < BLOCKERS]

    blockers, price = np.full((len(voxels), BLOCKERS), -1), np.full((len(voxels), BLOCKERS), 1e9)
    bits = np.zeros((BLOCKERS, len(voxels), fixed.shape[1]), np.uint64)
    blockers[owner[order], slot] = blocker[order]
    price[owner[order], slot] = (costs.dark[blocker] + harm - own)[order]
    bits[slot, owner[order]] = table.bits[rows[order]]
    return blockers, price, bits
