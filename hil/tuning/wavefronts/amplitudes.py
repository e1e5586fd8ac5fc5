"""First guesses from amplitudes, where the phase is not measured."""

import numpy as np

from hil.tuning.wavefronts.probes import Probes


def power_scores(probes: Probes, sums: np.ndarray, which: np.ndarray) -> np.ndarray:
    """Power is linear in 1, Re z, Im z and |z|^2 of the right candidate z among (K, N) `sums`.

    Returns the power that each candidate explains, at the frequencies `which`.
    """
    left = probes.whiten((probes.values[which] ** 2).T)
    left /= np.linalg.norm(left - left.mean(axis=0), axis=0) + 1e-7
    constant = probes.whiten(np.ones((len(sums), 1), np.float32))
    done, explained = [constant / np.linalg.norm(constant)], np.zeros(sums.shape[1])
    for regressor in (sums.real, sums.imag, sums.real**2 + sums.imag**2):
        column = probes.whiten(np.ascontiguousarray(regressor))
        for earlier in done:
            column -= earlier * (earlier * column).sum(axis=0)
        column /= np.sqrt((column * column).sum(axis=0)) + 1e-4
        explained += ((left.T @ column) ** 2).sum(axis=0)
        done.append(column)
    return explained


def power_gains(amplitudes: np.ndarray, response: np.ndarray) -> np.ndarray:
    """(F, 2) static s and gain g for which |s + g response| is near the (F, K) amplitudes."""
    power = abs(response) ** 2
    design = np.stack([np.ones_like(power), response.real, response.imag, power], axis=2)
    fitted = (np.linalg.pinv(design) @ amplitudes[..., None] ** 2)[..., 0]
    cross = (fitted[:, 1] - 1j * fitted[:, 2]) / 2
    static, gain = np.sqrt(np.maximum(fitted[:, [0, 3]], 1e-7)).T
    # The smaller of the two is known better from their product.
    strong = static**2 > gain**2 * power.mean(axis=1)
    return np.where(strong, [static, cross / static], [cross.conj() / gain, gain]).T
