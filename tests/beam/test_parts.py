import itertools
import threading
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from support.beam import camera_site

from hil.beam import baselines
from hil.beam.codebook import beam_places, steered_codebook
from hil.beam.detectors.boxes import Detections, no_boxes
from hil.beam.pipeline import stages
from hil.beam.pipeline.ranker import Ranker
from hil.beam.pipeline.scheduler import RankingScheduler
from hil.beam.predictor.adaptation import AdaptivePredictor
from hil.beam.predictor.interface import Observation, PredictorSetup
from hil.beam.predictor.model import fit_model
from hil.beam.predictor.response import drawn_response, measured_response
from hil.beam.probing.readings import strengths
from hil.beam.tracking.jolts import JoltDetector
from hil.beam.tracking.tracks import Tracker
from hil.clock import RealClock
from hil.devices import Frame
from hil.errors import DeviceFault
from hil.net.messages import Message
from hil.rf.surface import SurfaceModel
from hil.sim.clock import VirtualClock


def test_each_users_signal_is_summed_along_its_own_delay():
    rng, values = np.random.default_rng(0), np.arange(2048)
    trace = np.where(values % 2, 0.5 * np.exp(0.37j * values), np.exp(-1.1j * values))
    noise = rng.normal(size=(200, 4096)).view(complex) / np.sqrt(2)
    amplitudes, spreads = np.transpose([strengths(trace + n, 2, True) for n in noise], (1, 0, 2))
    np.testing.assert_allclose(amplitudes.mean(axis=0), [1, 0.5], atol=0.01)
    np.testing.assert_allclose(spreads.mean(axis=0), amplitudes.std(axis=0), rtol=0.15)
    np.testing.assert_allclose(strengths(trace, 2, False)[0], [1, 0.5])


def test_the_drawn_response_is_the_array_factor():
    surface, feed_m = SurfaceModel.ideal(4, 16, 0.005, 4), (0, 0, 1e3)
    codebook = steered_codebook(surface, 29.9792458e9, feed_m, (-30, 30), (0, 0), (1, 21))
    response = drawn_response(codebook, surface, 29.9792458e9, feed_m)
    off_sine = (response.places[:, 0] - 7) * 0.05
    closed_form = abs(np.sinc(8 * off_sine) / np.sinc(off_sine / 2))
    np.testing.assert_allclose(response.amplitudes[:, 7], closed_form, atol=0.08)
    assert (response.ranked[response.entries(beam_places((1, 21))), 0] == np.arange(21)).all()
    sweep = response.amplitudes[response.entries(np.array([12.375, 0]))]
    assert response.locate(sweep)[0] == 12.375


def test_tracks_keep_their_identity_through_a_crossing_and_a_gap():
    tracker = Tracker()
    for frame in range(60):
        time_s = frame / 30
        boxes = [
            [0.1 + 0.4 * time_s, 0.5, 0.1, 0.1, 1, 0],
            [0.9 - 0.4 * time_s, 0.5, 0.1, 0.1, 1, 0],
        ]
        tracker.update(np.array(boxes[: 1 if 25 < frame < 38 else 2][::-1]), time_s)
    assert tracker.tracks["id"].tolist() == [0, 1]
    np.testing.assert_allclose(tracker.features(2.25)[:, [0, 4]], [[0, -0.4], [1, 0.4]], atol=1e-6)
    tracker.update(np.zeros((0, 6)), 5.0)
    assert len(tracker.tracks) == 0


@pytest.fixture
def drifting():
    """A lobe that moves one column a frame along the second of three rows."""
    places = np.column_stack([np.arange(5, 25), np.ones(20)])
    return np.exp(-((beam_places((3, 32)) - places[:, None]) ** 2).sum(axis=2) / 8)


def test_baselines_count_their_probes(drifting):
    best = drifting.argmax(axis=1)
    chosen, probes = baselines.local_search(drifting, (3, 32), 3)
    assert (chosen == best).all()
    assert probes.tolist() == [96] + [3] * 19
    chosen, probes = baselines.hierarchical(drifting, (3, 32))
    assert (chosen == best).all()
    assert set(probes) == {8 + 4 + 2}
    chosen, probes = baselines.most_frequent(drifting, np.array([40, 40, 50, 50, 3]), 2)
    assert (set(chosen), set(probes)) == ({40, 50}, {2})


def test_a_live_camera_that_falls_silent_is_lost_before_its_driver_says_so():
    clock, response = VirtualClock(), measured_response((1, 8), np.zeros((0, 2)), np.zeros((0, 8)))
    pace = RankingScheduler(Ranker(1, {}, response), [0.1], True, clock)
    tick = {"camera": 0, "sequence": 0, "captured_s": 0.0}
    pace.take(Message("beam.ticks", {"ticks": [tick]}))
    boxes = {"boxes": np.array([[0.5, 0.5, 0.1, 0.1, 1, 0]])}
    pace.take(Message("beam.boxes", tick | {"took_s": 0.01}, boxes))
    seen = []
    for _ in range(2):
        clock.sleep(pace.wait_s())
        body, arrays = (message := pace.ranked()).body, message.arrays
        seen.append((body["captured"], body["cameras"][0]["alive"], len(arrays["keys"])))
    assert seen == [(True, True, 1), (False, False, 0)]
    assert clock.now() == pytest.approx(0.3)


def test_after_a_long_hold_up_the_ranking_is_fresh_and_no_event_is_lost(monkeypatch):
    monkeypatch.setattr(stages, "_QUEUE", 4)
    monkeypatch.setattr(stages, "_RETRY_S", 0.01)
    sequences, clock = itertools.count(), RealClock()
    fault_at, done = 40, threading.Event()

    def read():
        clock.sleep(0.002)
        if (sequence := next(sequences)) == fault_at:
            raise DeviceFault("camera: unplugged")
        if sequence == fault_at + 20:
            done.set()
        return Frame(np.zeros((8, 8, 3), np.uint8), clock.now(), sequence)

    camera = SimpleNamespace(live=True, frame_rate_hz=100, read=read, open=bool, close=bool)
    detector = SimpleNamespace(detect=lambda frame: Detections(no_boxes(), frame.captured_s))
    response = measured_response((1, 8), np.zeros((0, 2)), np.zeros((0, 8)))
    with stages.Stages([camera], [detector], Ranker(1, {}, response), clock) as running:
        assert done.wait(60)
        body = next(iter(running)).body
    assert body["cameras"][0]["sequence"] > fault_at
    assert ["fault", "camera: unplugged"] in body["news"]


def test_people_do_not_move_a_real_picture_but_a_knock_does(data):
    clip, jolts = cv2.VideoCapture(str(data / "video" / "vtest-first-250.mp4")), JoltDetector()
    lefts = [0] * 60 + [12] * 20
    moved = [jolts.moved(clip.read()[1][:, x : x + 740], n / 9) for n, x in enumerate(lefts)]
    assert np.flatnonzero(moved).tolist() == [60]


@pytest.mark.parametrize(("borne_out", "jolted", "shifts"), [(30, 0, 0), (30, 1, 1), (0, 0, 1)])
def test_a_radio_beside_a_box_is_a_knock_only_if_the_picture_may_have_moved(
    borne_out, jolted, shifts
):
    response = measured_response((1, 48), np.zeros((0, 2)), np.zeros((0, 48)))
    predictor = AdaptivePredictor(PredictorSetup(0, response, fit_model(camera_site(200)).views[0]))
    box = np.array([[0.5, 0.5, 0.1, 0.1, 0, 0]])
    before = predictor.predict(box).places[0]
    for n, away in enumerate([0] * borne_out + [4] * 4):
        place, moved = before + np.array([away, 0]), bool(jolted and n == borne_out)
        costs = np.array([10.0 * away**2])
        predictor.learn(Observation(0, place, np.full(2, 0.05), np.ones(1), box, costs, moved))
    assert predictor.predict(box).places[0, 0] - before[0] == pytest.approx(4 * shifts, abs=0.5)
