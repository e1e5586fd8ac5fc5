"""The constants of the pairing checks.

They follow from the tails of the F distribution, and are scored by `benchmarks/pairing.py` on
benches that lag, drop patterns, drift and move.
"""

START_SWEEPS = 12  # the allowance of each sitting
ROWS_PER_SWEEP = 100  # and what it earns afterwards
QUICK_SWEEPS = 4  # that a sound bench spends at the start
LAST_RECHECKS = 3  # and at the end

LEAK = 0.02  # share of the previous pattern's trace that may remain
REST_S = 1.0  # after which a pattern is taken to have settled; the longest wait that is found
SHORTEST_WAIT_S = 2.5e-4
WAIT_MARGIN = 1.25  # on a wait that sufficed once, for the jitter of the host
NOISE_SIGMAS = 5.0
COARSE_SHARE = 0.035  # rms error in the amplitude of a reading in whole decibels

REMEMBERED_ROWS = 200
REMEMBERED_BYTES = 16_000_000
COMPARED_VALUES = 16  # of each trace; more would cost time and tell little more
ALIKE = 0.1  # of the difference between unlike rows: two traces this close are the same
DIFFERENT = 0.25  # likewise: a row that has changed by this much needs an explanation
CLEAR = 5.0  # how much better an explanation must fit than the row does
CLEAR_FOR_ONE_NUMBER = 10.0  # since single numbers agree by chance
FLAT_SINGLE_ROWS = 12  # of one level in a row, which unlike patterns seldom give by chance
LONGEST_SLIP = 8  # rows, by which traces may follow their patterns


def contrast_ratio(freedom: int) -> float:
    """A ratio of variances that chance seldom reaches, with so many numbers in a trace."""
    return 2 + 60 / freedom**1.3


def certain_ratio(freedom: int) -> float:
    """One that chance reaches less than once in ten thousand, with so many spare traces."""
    return 1 + 2000 / freedom**1.7
