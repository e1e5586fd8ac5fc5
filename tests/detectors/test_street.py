import numpy as np
import pytest

from hil.beam.codebook import steered_codebook
from hil.beam.detectors.boxes import corners
from hil.rf.codebooks import focusing
from hil.rf.propagation import LIGHT_M_S
from hil.rf.rate import achievable_rate
from hil.rf.surface import SurfaceModel
from hil.sim.scenes.street.scene import STATION_M
from hil.sim.scenes.street.traffic import ROAD_Y_M, Vehicles
from hil.studies.detector.examples import lone_street

CARRIER = 28e9
MODEL = SurfaceModel.ideal(8, 32, LIGHT_M_S / CARRIER / 2, 2, CARRIER)
BAND = np.linspace(27.95e9, 28.05e9, 16)


def street(seed=0, **keys):
    return lone_street(seed, MODEL, **keys)


def parked(*rows):
    """Vehicles from rows of x, z, length and height."""
    x, z, length, height = np.array(rows, float).T
    zeros = np.zeros(len(x), int)
    feet, sizes = np.c_[x, zeros + ROAD_Y_M, z], np.c_[length, height, zeros + 2]
    return Vehicles(np.arange(len(x)), zeros, zeros, feet, sizes, np.zeros((len(x), 3)))


def test_rate_is_the_mean_capacity_of_the_subcarriers():
    assert achievable_rate(np.array([1j, np.sqrt(3), 0, -np.sqrt(7)]), 1.0) == pytest.approx(1.5)
    assert achievable_rate(np.array([[0.5]]), 12.0) == pytest.approx([2])


def test_the_channel_equals_the_papers_sum_over_delay_taps():
    radio = street().radio
    rays = radio.user_rays(parked((5, 14, 4, 1.5)), 0)
    spacing_s, taps = 1 / 100e6, np.arange(-4000, 4000)
    delays_s = rays.lengths_m / LIGHT_M_S
    azimuth = np.arctan2(rays.towards_m[:, 0], rays.towards_m[:, 2])
    elevation = np.arcsin(rays.towards_m[:, 1] / np.linalg.norm(rays.towards_m, axis=1))
    row, column = np.divmod(np.arange(256), 32)
    steps = np.outer(column - 15.5, np.sin(azimuth) * np.cos(elevation))
    array = np.exp(1j * np.pi * (steps + np.outer(3.5 - row, np.sin(elevation))))
    alpha = rays.gains * np.sqrt(np.cos(azimuth) * np.cos(elevation))
    alpha = alpha * np.exp(-2j * np.pi * CARRIER * delays_s)
    by_delay = (array * alpha) @ np.sinc(taps - delays_s[:, None] / spacing_s)  # equation 3
    k, count = np.arange(-20, 20), 64
    expected = by_delay @ np.exp(-2j * np.pi * np.outer(taps, k) / count)  # equation 4
    found = radio.response(rays, CARRIER + k / count / spacing_s)
    np.testing.assert_allclose(found, expected, atol=1e-3 * abs(expected).max())


def test_the_base_stations_beam_points_at_the_surface():
    radio = street(antennas=8).radio
    aim = -STATION_M[0] / np.linalg.norm(STATION_M)
    sines = np.array([aim, aim + 2 / 8])  # the peak and the first null
    gains = radio.station_gain(np.c_[sines, 0 * sines, np.sqrt(1 - sines**2)])
    np.testing.assert_allclose(abs(gains), [1, 0], atol=1e-9)


def test_snr_is_that_of_a_focused_user_on_average():
    scene, snrs = street(snr="6 dB", multipath=False, traffic=0.1), []
    for time_s in np.arange(0, 600, 1.7):
        vehicles = scene.traffic.at(time_s)
        for antenna in vehicles.antennas_m[vehicles.ids == scene.carriers(time_s)[0]]:
            pattern = focusing(MODEL, CARRIER, STATION_M, antenna)
            rate = scene.rates(MODEL.reflection(pattern, CARRIER)[..., 0], BAND, time_s)
            snrs.append(2 ** rate.item() - 1)
    assert 10 * np.log10(np.mean(snrs)) == pytest.approx(6, abs=0.7)


def test_at_least_forty_beams_are_optimal():
    scene = street()
    patterns = steered_codebook(MODEL, CARRIER, STATION_M).patterns
    reflections = MODEL.reflection(patterns, CARRIER)[..., 0]
    rates = np.vstack([scene.rates(reflections, BAND, t) for t in np.arange(0, 60, 0.25)])
    assert len(set(rates[rates.any(axis=1)].argmax(axis=1))) >= 40


def test_a_bus_hides_a_car_from_the_radio_but_a_car_does_not():
    radio, car = street().radio, (0, 14, 4.4, 1.5)
    clear, bus, low, aside = (
        abs(radio.user_rays(parked(car, *others), 0).gains[0])
        for others in ([], [(0, 10.5, 11, 3.1)], [(0, 10.5, 4, 1.5)], [(9, 10.5, 11, 3.1)])
    )
    assert bus < 0.1 * clear
    assert [low, aside] == pytest.approx([clear, clear], rel=0.05)


def test_each_user_has_its_own_pilots_and_the_direct_path_is_optional():
    scene = street(users=3, direct="-10 dB")
    seen = set()
    for time_s in np.arange(0, 30, 0.5):
        carriers, channel = scene.carriers(time_s), scene.channel(BAND, time_s, 0)
        riding = carriers[carriers >= 0]
        assert len(set(riding)) == len(riding)
        for user, vehicle in enumerate(carriers):
            assert (
                channel.elements[:, user::3].any()
                == channel.static[user::3].any()
                == (vehicle >= 0)
            )
            seen.add((user, vehicle >= 0))
    assert len(seen) == 6
    assert not street().channel(BAND, 1.0, 0).static.any()


@pytest.mark.parametrize("start_s", [0, 30 * 86400])
def test_traffic_keeps_its_distance_for_ever_and_in_any_order(start_s):
    scene, kinds = street(traffic=1), set()
    for time_s in start_s + np.arange(0, 40, 0.7):
        vehicles = scene.traffic.at(time_s)
        kinds |= set(vehicles.kinds)
        for lane in range(4):
            x, length = vehicles.feet_m[:, 0], vehicles.sizes_m[:, 0]
            order = np.flatnonzero(vehicles.lanes == lane)[x[vehicles.lanes == lane].argsort()]
            assert (np.diff(x[order]) > (length[order][1:] + length[order][:-1]) / 2).all()
    assert len(kinds) == 4
    np.testing.assert_array_equal(scene.render(1, time_s), street(traffic=1).render(1, time_s))
    assert (scene.render(1, time_s) != street(1, traffic=1).render(1, time_s)).mean() > 0.5


@pytest.mark.parametrize("camera", range(3))
def test_true_boxes_enclose_the_pixels_that_vehicles_change(camera):
    busy, empty = street(pixel_noise=0), street(pixel_noise=0, traffic=1e-9)
    changed = (busy.render(camera, 7.0) != empty.render(camera, 7.0)).any(axis=2)
    boxed = np.zeros_like(changed)
    for left, top, right, bottom in corners(busy.boxes(camera, 7.0)[0]) * [640, 360, 640, 360]:
        boxed[int(top) : int(bottom) + 1, int(left) : int(right) + 1] = True
    assert boxed[changed].mean() > 0.85  # shadows spill over
    assert changed[boxed].mean() > 0.75


def test_a_knock_moves_the_middle_of_one_picture():
    steady, knocked = street(traffic=1), street(traffic=1, knock={"time": "5 s", "shift": 0.05})
    np.testing.assert_array_equal(steady.render(0, 4.9), knocked.render(0, 4.9))
    np.testing.assert_array_equal(steady.render(1, 6.0), knocked.render(1, 6.0))
    (before, ids), (after, later_ids) = steady.boxes(0, 6.0), knocked.boxes(0, 6.0)
    middle = abs(before[:, 0] - 0.5).argmin()
    shift = after[later_ids == ids[middle], 0] - before[middle, 0]
    assert shift == pytest.approx([0.05], abs=0.008)
