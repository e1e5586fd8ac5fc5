"""A clip as a scene: its track file, its bodies, and the loop on people who stop or cross."""

import numpy as np
import pytest

from hil import load_bench, open_run
from hil.errors import InputError
from hil.sim.scenes.video.bodies import HEIGHT_M, shadow
from hil.studies.beam.comparison import with_interval
from hil.studies.beam.drawn import RATE_HZ, STANDING_FRAMES, drawn, standing_trial


@pytest.mark.parametrize("v", [-0.7, 0, 0.5, 1, 2.4])
def test_a_wide_screen_is_the_knife_edge_of_itu_r_p526(v):
    wavelength_m = 0.0001  # so short that the edge below the ground adds nothing
    height_m = HEIGHT_M - v / np.sqrt(2 * (1 / 4 + 1 / 6) / wavelength_m)
    start_m, ends_m = np.array([0, height_m, 0]), np.array([[0, height_m, 10]])
    gain = shadow(start_m, ends_m, np.array([[0, 0, 4]]), wavelength_m, width_m=1000)
    loss_db = 6.9 + 20 * np.log10(np.hypot(v - 0.1, 1) + v - 0.1)
    assert -20 * np.log10(abs(gain[0])) == pytest.approx(loss_db, abs=0.35)


def test_the_radio_and_the_picture_follow_the_files(tmp_path):
    people = {"ann": lambda t: (2 * t - 4, 12), "bob": lambda t: (0, 10)}
    tables = drawn(tmp_path, people, 20)
    tables["simulation"]["scene"]["carriers"] = ["Ann"]
    with load_bench(tables) as bench:
        frames = [bench.cameras[0].read() for _ in range(23)]
        scene, carrier_hz = bench.stand_in.scene, np.array([28e9])
        waves = [scene.channel(carrier_hz, t, 0).elements.reshape(8, 32) for t in (0, 1, 2, 3.8)]
    assert frames[-1].captured_s == pytest.approx(22 / RATE_HZ)
    columns = [np.flatnonzero(frames[n].image[60, :, 1] < 40).mean() for n in (0, 5, 20)]
    assert columns == pytest.approx([76.7, 118.3, 76.7], abs=1.5)
    # Half a wavelength apart, elements differ by pi times the sine. The surface's +x is the left.
    steps = [np.angle((wave[:, 1:] * wave[:, :-1].conj()).sum()) / np.pi for wave in waves]
    assert steps[0] - steps[3] == pytest.approx(4 / 12.76 + 3.6 / 12.64, abs=0.02)
    levels_db = [10 * np.log10((abs(wave) ** 2).sum()) for wave in waves]
    assert levels_db[2] < min(levels_db[0], levels_db[1], levels_db[3]) - 6  # behind Bob


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        ("4,a,0,9", {}, "line 6, column frame: .* 0 to 3"),
        ("2,A,0,9", {}, "line 6, column person: .* already"),
        ("2,b,,9", {}, "line 6, column x_m: the value is missing"),
        ("", {"carriers": ["c"]}, 'no person "c"'),
        ("", {"carriers": ["a"], "users": 2}, "each of the 2 users"),
        ("", {"wall": {"through": [[0, 5], [1, 5]]}}, "between the surface and a person"),
        ("", {"wall": {"through": [[9, 5], [9, 5]]}}, "two different points"),
        ("", {"clip": __file__}, "not a video"),
    ],
)
def test_what_cannot_be_played_is_refused(tmp_path, row, keys, message):
    tables = drawn(tmp_path, {"a": lambda t: (t, 10)}, 4)
    with (tmp_path / "tracks.csv").open("a") as file:
        file.write(f"\n{row}")
    tables["simulation"]["scene"] |= keys
    with pytest.raises(InputError, match=message), load_bench(tables):
        pass


@pytest.mark.parametrize("seed", [0, 703])  # in the second, her track leaves with the passer-by
def test_someone_who_stands_for_a_minute_or_is_crossed_keeps_their_beam(tmp_path, seed):
    truth = standing_trial(tmp_path, seed).run(STANDING_FRAMES)
    kept = (
        truth.powers[np.arange(len(truth.held)), 0, truth.held[:, 0]] / truth.powers.max(axis=2).T
    )
    best = truth.powers.max(axis=2)[:, 0]
    clear = best > 0.5 * np.median(best)
    assert 0 < (~clear).sum() < 10
    assert np.percentile(kept[0, 5:][clear[5:]], 1) > 0.85 and truth.power_share > 0.98
    with open_run(tmp_path / "beam.h5") as run:
        states = [decision["users"][0]["state"] for decision in run.notes("decision")]
        assert not run.events  # such as a second path, of which this scene has none
    assert "sweep" not in states[5:] and states[-10:].count("camera") >= 9
    assert truth.knocks == 0


def test_an_interval_is_students():
    assert with_interval([1, 2, 3, 4, 5]) == "3.00 +- 1.96"  # t = 2.776
