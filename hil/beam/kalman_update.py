"""The Kalman filter's measurement update, which tracking and the camera regression share."""

import numpy as np


def kalman_update(
    state: np.ndarray,
    covariance: np.ndarray,
    row: np.ndarray,
    value: np.ndarray,
    variance: np.ndarray,
    outlier_sigmas: float = np.inf,
) -> None:
    """In place, for each axis: x += P h (z - h x) / s and P -= P h h' P / s, with s = h' P h + r.

    `state` x is (axes, n), `covariance` P is (axes, n, n) and `row` h is (n,). The `value` z and
    its `variance` r are (axes,). A miss of more than `outlier_sigmas` counts as that many.
    """
    lever, miss = covariance @ row, value - state @ row
    total = np.maximum(lever @ row + variance, (miss / outlier_sigmas) ** 2)[:, None]
    state += lever / total * miss[:, None]
    covariance -= lever[:, :, None] * (lever / total)[:, None, :]
