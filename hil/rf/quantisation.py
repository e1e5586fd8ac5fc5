"""Choose the code of each control line: phase quantisation, for any element and any wiring.

A line takes the code c that maximises Re(sum over its elements of w_m G_m(c)), which for ideal
elements is the nearest phase. Many codes are searched by bisection on that merit's slope. A limit
on conducting diodes is met by Lagrangian relaxation: each diode is given a price.
"""

import numpy as np

from hil.rf.elements import StateTable

# Tried for each line before the bisection. At most 12 degrees apart, there is one peak between two.
SEARCH_STATES = 32
_PRICE_BISECTIONS = 40


def by_line(merit: np.ndarray, line_of: np.ndarray | None) -> np.ndarray:
    """(K, elements, S) summed over each control line. None: every element has its own."""
    if line_of is None:
        return merit
    members = line_of == np.arange(line_of.max() + 1)[:, None]
    return members.astype(merit.dtype) @ merit


def searched_codes(
    states: StateTable, frequency_hz: float, weights: np.ndarray, line_of: np.ndarray | None
) -> np.ndarray:
    """(K, lines) codes for (K, elements) weights, without listing the codes."""
    table = StateTable(np.zeros(1), states.at(frequency_hz), states.codes)
    few_knots = len(table.knots) <= 2 * SEARCH_STATES
    tried = np.union1d(
        table.spread(SEARCH_STATES, 0.0), table.knots if few_knots else table.knots[[0, -1]]
    )
    best = by_line((weights[..., None] * table.at(0.0, tried)[..., 0]).real, line_of).argmax(2)

    def merit(codes: np.ndarray) -> np.ndarray:
        reflection = table.reflect(codes if line_of is None else codes[:, line_of], 0.0)
        return by_line((weights[..., None] * reflection).real, line_of)[..., 0]

    low, high = tried[np.maximum(best - 1, 0)], tried[np.minimum(best + 1, len(tried) - 1)]
    while (low < high).any():
        middle = (low + high) // 2
        rising = merit(np.minimum(middle + 1, high)) > merit(middle)
        low, high = np.where(rising, middle + 1, low), np.where(rising, high, middle)
    return np.where(merit(low) > merit(tried[best]), low, tried[best])


def within_supply(merit: np.ndarray, diodes: np.ndarray, limit: int) -> np.ndarray:
    """(K, lines) states of most (K, lines, S) merit, where (lines, S) `diodes` would conduct."""
    rows = np.arange(len(diodes))
    # Unequal prices break ties, which would otherwise switch many elements off at once.
    cost = diodes * (1 + 1e-6 * rows[:, None])
    low, high = np.zeros(len(merit)), np.ptp(merit, axis=(1, 2)) + 1e-30
    for _ in range(_PRICE_BISECTIONS):
        price = (low + high) / 2
        chosen = (merit - price[:, None, None] * cost).argmax(axis=2)
        fits = diodes[rows, chosen].sum(axis=1) <= limit
        low, high = np.where(fits, low, price), np.where(fits, price, high)
    return (merit - 1.000001 * high[:, None, None] * cost).argmax(axis=2)
