"""The sum over the elements of a two-state surface in a still scene, as one matrix product.

With states s of 0 or 1, and a term that joins only neighbours, that sum is exactly

    c + sum_m a_m s_m + sum_(m,n) b_mn s_m s_n,

whose coefficients are found once. That is several times quicker than every element's reflection.
"""

import numpy as np

from hil.rf.neighbours import Neighbours


class TwoStateSum:
    def __init__(self, paths: np.ndarray, own: np.ndarray, neighbours: Neighbours | None) -> None:
        """`paths` is (M, F), and `own` the (M, 2, F) reflections without the neighbour term."""
        self._constant = (paths * own[:, 0]).sum(axis=0)
        rows, factors = [paths * (own[:, 1] - own[:, 0])], [np.arange(len(paths))]
        # To the right and above, so that each pair comes once.
        sides = (
            zip(neighbours.beside[1::2], neighbours.terms[1::2], strict=True) if neighbours else ()
        )
        for other, terms in sides:
            weight = terms[:, None] * (paths + paths[other])
            (neither, theirs), (mine, both) = (
                [weight * (own[other, n] - own[:, m]) ** 2 for n in (0, 1)] for m in (0, 1)
            )
            self._constant += neither.sum(axis=0)
            rows[0] += mine - neither
            paired = other != factors[0]
            rows[0][other[paired]] += (theirs - neither)[paired]
            rows.append(both - mine - theirs + neither)
            factors.append(other)
        self._factors = np.array(factors)  # the first row is s_m s_m, which is s_m
        self._rows = np.concatenate(rows, dtype=np.complex64).view(np.float32)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        products = (states.take(self._factors) & states).astype(np.float32).ravel()
        return self._constant + (products @ self._rows).view(np.complex64)
