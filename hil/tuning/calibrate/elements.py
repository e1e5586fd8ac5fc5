"""Tell the elements' own behaviour from the waves that light them.

Arrays are at the lines' frequencies. `expected` (F, G) is the field that wavefronts predict, and
`states` (F, S) is what a typical element reflects, less the mean over its states.
"""

import numpy as np
from scipy.ndimage import uniform_filter

from hil.tuning.calibrate.affine import Affine
from hil.tuning.control_lines import Lines
from hil.tuning.wavefronts.probes import independent_count

# Tuned on the rooms of `hil study calibrate`.
_LEAK = 0.005  # of its neighbours' power, which a dead element may still seem to switch
_MOST_SPREAD = 0.3  # rms error of working elements; more than this is the room, not the surface


def typical_states(contributions: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """(F, S). A link shows only their shape, so size and common phase follow the `drawn` ones."""
    shapes = np.linalg.eigh(contributions.mT @ contributions.conj())[1][..., -1]
    overlap = shapes.conj() * drawn
    # State 0 settles the phase where the shape is nothing like the drawing's.
    phase = np.angle(overlap.sum(axis=1) + 0.05 * overlap[:, 0])
    size = np.maximum(np.linalg.norm(drawn, axis=1), 1e-6)
    return shapes * (size * np.exp(1j * phase))[:, None]


def field_of(contributions: np.ndarray, states: np.ndarray) -> np.ndarray:
    """(F, G)."""
    weights = states.conj() / (abs(states) ** 2).sum(axis=1, keepdims=True)
    return (contributions @ weights[..., None].astype(np.complex64))[..., 0]


def failures(count: int) -> np.ndarray:
    """(H, S) state taken for each state told: working, dead, then each diode stuck off or on.

    Diodes may follow the state's number or its Gray code.
    """
    told = np.arange(count)
    found = [told, 0 * told]
    if count > 2 and count.bit_count() == 1:
        for code in (told, told ^ told >> 1):
            for bit in 1 << np.arange(count.bit_length() - 1):
                found += [np.argsort(code)[stuck] for stuck in (code & ~bit, code | bit)]
    return np.array(list(dict.fromkeys(map(tuple, found))))


def find_broken(
    fit: Affine, states: np.ndarray, expected: np.ndarray, trusted: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """(G,) row of `kinds` for each line: 0 unless that failure is far likelier than a fade."""
    count = states.shape[1]
    misfit = (field_of(fit.contributions, states) - expected)[:, trusted]
    power = np.mean(abs(expected[:, trusted]) ** 2, axis=1, keepdims=True) + 1e-300
    # Per line: what echoes that were not fitted may add to its field, and its own share of error.
    unsure = np.mean(abs(misfit) ** 2, axis=1, keepdims=True) * (1 + abs(expected) ** 2 / power) / 2
    size = (abs(states) ** 2).sum(axis=1, keepdims=True)
    floor = fit.noise[:, None] * count / (count - 1) + _LEAK * size * abs(expected) ** 2
    costs = []
    for taken in kinds:
        shape = states[:, taken] - states[:, taken].mean(axis=1, keepdims=True)
        error = fit.contributions - expected[..., None] * shape[:, None]
        own = (abs(shape) ** 2).sum(axis=1, keepdims=True) + 1e-300
        along = abs(error @ shape.conj()[..., None])[..., 0] ** 2 / own
        wide, narrow = floor + unsure * own, floor + 0.02 * own * abs(expected) ** 2
        across = (abs(error) ** 2).sum(axis=2) - along
        cost = along / wide + np.log(wide) + across / narrow + (count - 2) * np.log(narrow)
        costs.append(cost.mean(axis=0) * independent_count(misfit))
    costs[0] = costs[0] - np.log(len(trusted)) - 3
    return np.argmin(costs, axis=0)


def own_errors(
    lines: Lines, fit: Affine, states: np.ndarray, expected: np.ndarray, working: np.ndarray
) -> np.ndarray:
    """(G, S) by which each line differs from `states[0]`, shrunk as far as it could be noise."""
    field = field_of(fit.contributions, states)
    size = (abs(states) ** 2).sum(axis=1)
    errors = _gain_errors(lines, field, expected, float(np.mean(fit.noise / size)), working)
    errors = errors[:, None] * states[0]
    if states.shape[1] > 2:  # differences between a line's states owe nothing to the room
        # Turned to the first frequency's phase.
        turn = np.exp(1j * np.angle(states.conj() @ states[0]))
        rest = (fit.contributions - field[..., None] * states[:, None]) * turn[:, None, None]
        power = (abs(field) ** 2).sum(axis=0) + 1e-300
        rest = np.einsum("fg,fgs->gs", field.conj(), rest) / power[:, None]
        noise = fit.noise.mean() / power
        spread = max(float(np.median((np.mean(abs(rest) ** 2, axis=1) - noise)[working])), 0.0)
        errors += rest * (spread / (spread + noise))[:, None]
    return errors * working[:, None]


def _gain_errors(
    lines: Lines, field: np.ndarray, expected: np.ndarray, noise: float, working: np.ndarray
) -> np.ndarray:
    """(G,). Elements err one by one, and alike at all frequencies. Echoes do neither."""
    matched, powers = expected.conj() * (field - expected), abs(expected) ** 2 + 1e-300
    errors, noises = matched.sum(axis=0) / powers.sum(axis=0), 2 * noise / powers.sum(axis=0)
    weights = working / np.sqrt(1 + noises / 0.01) * (abs(errors) < 1)
    total = (weights**2).sum() + 1e-300
    (xs, column), (ys, row) = lines.lattice(slice(None))
    grid = np.zeros((len(ys), len(xs)), complex)
    grid[row, column] = weights * errors
    spectrum = np.fft.fft2(grid)
    level = uniform_filter(abs(spectrum) ** 2, 5, mode="wrap") + 1e-300
    flat = np.quantile(level, 0.25) / 0.86  # where a white spectrum has its lower quartile
    spread = (flat - (weights**2 * noises).sum()) / total
    if len(field) > 1:
        halves = np.array_split(np.argsort(lines.frequencies_hz), 2)
        low, high = (matched[half].sum(axis=0) / powers[half].sum(axis=0) for half in halves)
        spread = min(spread, (weights**2 * low * high.conj()).real.sum() / total)
    if not 0 < spread < _MOST_SPREAD**2:
        return np.zeros(lines.count, complex)
    white = np.fft.ifft2(spectrum * np.minimum(flat / level, 1))[row, column]
    return white / np.maximum(weights, 1e-3) * (weights > 0) * spread / (spread + noises)
