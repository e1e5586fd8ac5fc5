"""The solvers beside plain NumPy, the command from a cold start, and the largest bench's memory."""

import time
from dataclasses import replace

import numpy as np
from common import HIL, scratch, table, timed
from sensing_accuracy import spread

from hil.rf.propagation import leg, wave, wavenumber
from hil.sensing.gamp import OCCUPIED_ABOVE, occlusion_aware_gamp
from hil.sensing.passes import reflections
from hil.sensing.solve import find_visible
from hil.sensing.wideband.backprojection import BACKPROJECTION_ABOVE
from hil.sim.scenes.room.objects import Body
from hil.studies import sensing_setting as setting
from hil.studies.sensing.scores import f_score, iou


def plain_clear(viewpoints_m, centres_m, occupied, threshold_m):
    """The paper's three conditions, vectorised over voxels and viewpoints."""
    path = centres_m[:, None] - viewpoints_m
    length2 = np.sum(path**2, axis=2)
    clear = np.ones(length2.shape, bool)
    for blocker in np.flatnonzero(occupied):
        other = centres_m[blocker] - viewpoints_m
        along = np.einsum("nma,ma->nm", path, other)
        near = np.sum(other**2, axis=1) - along**2 / length2 < threshold_m**2
        blocked = near & (along > 0) & (along < length2)
        blocked[blocker] = False
        clear &= ~blocked
    return clear


def plain_algorithm_1(m):
    layout, centres_m = m.layout, m.layout.region.centres_m
    back_m = np.linalg.norm(centres_m - layout.rx_m, axis=1, keepdims=True)
    channel = (
        wave(layout.elements_m, centres_m, m.frequencies_hz)[..., 0]
        * layout.feed(m.frequencies_hz).T
    )
    channel *= np.exp(-1j * wavenumber(m.frequencies_hz) * back_m) / back_m
    threshold_m = layout.region.voxel_m.min() / 2

    def paths(occupied):
        ends = layout.elements_m, layout.rx_m[None]
        return np.logical_and(*(plain_clear(end, centres_m, occupied, threshold_m) for end in ends))

    coefficients = occlusion_aware_gamp(channel, m.reflection, m.response[:, 0], paths)
    return (abs(coefficients) >= OCCUPIED_ABOVE).reshape(layout.region.grid)


def plain_backprojection(m):
    layout, centres_m = m.layout, m.layout.region.centres_m
    amplitude, length_m = leg(layout.elements_m, centres_m)
    length_m += np.linalg.norm(centres_m - layout.rx_m, axis=1, keepdims=True)
    field = (m.reflection.conj().T @ m.response) * layout.feed(m.frequencies_hz).conj()
    image = sum(
        (amplitude * np.exp(1j * k * length_m)) @ column
        for k, column in zip(wavenumber(m.frequencies_hz), field.T, strict=True)
    )
    image = abs(image) / np.linalg.norm(amplitude, axis=1)
    return image >= BACKPROJECTION_ABOVE * image.max()


def ours(m):
    # A fresh layout, so that nothing is cached from simulating or from an earlier object.
    return find_visible(replace(m, layout=replace(m.layout))).visible


def compared(name, cases, plain, score):
    ours(cases[0][0])  # imports
    seconds, scores = [], []
    for solve in (ours, plain):
        began_s = time.process_time()
        answers = [solve(measurement) for measurement, _ in cases]
        seconds.append((time.process_time() - began_s) / len(cases))
        scores.append(
            np.mean([score(a, truth) for a, (_, truth) in zip(answers, cases, strict=True)])
        )
    times = [f"{s:.3f} s" for s in seconds]
    return [name, *times, f"{seconds[1] / seconds[0]:.1f}×", *(f"{s:.2f}" for s in scores)]


def command(name, measurement, folder):
    np.savez(folder / "in.npz", **measurement.arrays())
    arguments = [*HIL, "sense", "reconstruct", "in.npz", "--out", "shape.npz", "--overwrite"]
    seconds, megabytes = timed(arguments, folder)
    return [name, f"{seconds:.2f} s", f"{megabytes:.0f} MB"]


def main():
    rng, model = np.random.default_rng(0), setting.paper_surface()
    reflection = model.reflection(model.random_patterns(200, rng), setting.PAPER_HZ)[..., 0]
    coarse, fine = setting.paper_layout(), setting.paper_layout(grid=20)
    narrow = [
        (
            setting.measure_voxels(coarse, occupied, reflection, rng),
            coarse.shadows.visible(occupied),
        )
        for _, occupied in setting.paper_objects(spread(12), coarse.region, 0)
    ]
    placed = [Body.inside(shape, fine.region, 30) for shape in spread(2)]
    wide = [setting.measure_body(fine, body, reflection, rng) for body in placed]
    # First, while this process is small: a child's peak memory counts what it inherited.
    model, band_hz = setting.paper_surface(64), np.linspace(2.7e9, 3.3e9, 101)
    reflection = reflections(model, model.random_patterns(200, rng), band_hz)
    large = setting.measure_body(setting.paper_layout(64, 32), placed[0], reflection, rng, band_hz)[
        0
    ]
    # The largest form of the file: double precision, and a reflection for each frequency.
    each = np.broadcast_to(reflection[..., None].astype(complex), (*reflection.shape, len(band_hz)))
    cases = {
        "one frequency, 10³": narrow[0][0],
        "16 frequencies, 20³": wide[0][0],
        "16 frequencies, 20³, 96 patterns": replace(
            wide[0][0], reflection=wide[0][0].reflection[:96], response=wide[0][0].response[:96]
        ),
        "64×64, 101 frequencies, 32³": replace(large, reflection=each),
    }
    with scratch() as folder:
        rows = [command(name, measurement, folder) for name, measurement in cases.items()]
    table(["`hil sense reconstruct`, cold", "Time", "Peak memory"], rows)

    rows = [
        compared("Algorithm 1, damped GAMP: 10³, K = 200 (IoU)", narrow, plain_algorithm_1, iou),
        compared(
            "Back-projection: 20³, K = 200, 16 frequencies (F-score)",
            wide,
            plain_backprojection,
            lambda answer, surface_m: f_score(fine.region, answer, surface_m),
        ),
    ]
    table(["Against", "Ours", "Plain NumPy", "Ratio", "Our score", "Its score"], rows)


if __name__ == "__main__":
    main()
