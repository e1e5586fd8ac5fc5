"""The linear half of expectation propagation (Braunstein et al., arXiv:1904.05777).

Each unknown has a Gaussian stand-in for its prior. One solve then tells every unknown what the
data say about it, with all the others integrated out. Unlike GAMP, this does not assume that the
columns are independent, and those of a surface are far from it.
"""

from typing import NamedTuple

import numpy as np


class Cavity(NamedTuple):
    """What the data alone say about each unknown."""

    mean: np.ndarray
    variance: np.ndarray
    surprise: float  # the factor by which the noise power should grow to fit the residual


def cavities(
    columns: np.ndarray, data: np.ndarray, mean: np.ndarray, variance: np.ndarray, noise: float
) -> Cavity:
    """For `data = x @ columns + noise`, in single precision, real or complex."""
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    factorise, invert = get_lapack_funcs(("potrf", "trtri"), (columns,))
    (multiply,) = get_blas_funcs(("trmm",), (columns,))
    energy = variance * norms(columns)
    kept = energy > 1e-3 * noise
    spread = columns[kept] * np.sqrt(variance[kept, None], dtype=np.float32)
    covariance = spread.T @ spread.conj()
    # The last term keeps rounding from making the matrix indefinite.
    covariance[np.diag_indices(len(data))] += noise + 2e-6 * energy.sum() / len(data)
    whiten = invert(factorise(covariance, lower=1)[0], lower=1, overwrite_c=1)[0]
    white = multiply(1, whiten, columns.T, lower=1).T
    error = whiten @ (data - mean.astype(columns.dtype) @ columns)
    precision = norms(white).astype(float) + 1e-12
    pull = error.conj() @ whiten
    return Cavity(
        mean + (white @ error.conj()).conj() / precision,
        np.maximum(1 / precision - variance, 1e-3 / precision),
        float(np.vdot(pull, pull).real / norms(whiten.T).sum()),
    )


def norms(rows: np.ndarray) -> np.ndarray:
    """The squared length of each row, in single precision."""
    parts = np.ascontiguousarray(rows).view(np.float32)
    return np.einsum("nk,nk->n", parts, parts)


class Mixture(NamedTuple):
    """A prior for each unknown: one Gaussian for each of its possible kinds."""

    log_weights: np.ndarray  # (kinds, unknowns)
    means: np.ndarray  # (kinds, 1)
    variances: np.ndarray


def match(cavity: Cavity, prior: Mixture) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probability of each kind, and the stand-in prior's new mean and variance."""
    said, doubt = cavity.mean, cavity.variance
    total, half = doubt + prior.variances, 1 if np.iscomplexobj(said) else 0.5
    score = prior.log_weights - half * (np.log(total) + abs(said - prior.means) ** 2 / total)
    kinds = np.exp(score - score.max(axis=0))
    kinds /= kinds.sum(axis=0)
    means = prior.means + prior.variances / total * (said - prior.means)
    mean = (kinds * means).sum(axis=0)
    variance = (kinds * (prior.variances * doubt / total + abs(means - mean) ** 2)).sum(axis=0)
    variance = np.minimum(variance, 0.9 * doubt)
    stand_in = variance * doubt / (doubt - variance)
    return kinds, mean + stand_in / doubt * (mean - said), stand_in
