import json
import os
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
import zmq
from support.detectors import detect, square_scene

from hil.beam.detectors.boxes import iou
from hil.beam.detectors.create import STREET_MODEL, create_detector
from hil.beam.detectors.settings import DetectorSettings, read_detector_settings
from hil.devices import Frame
from hil.errors import DeviceFault, InputError
from hil.studies.detector.examples import clip_frames, open_clip, street_examples
from hil.studies.detector.scores import match_scores
from hil.studies.detector.train_and_score import score_detector


def last_boxes(images):
    detector = create_detector(DetectorSettings())
    return [detector.detect(Frame(image, 0.0, n)).boxes for n, image in enumerate(images)][-1]


def clip_image(path, index):
    with open_clip(path) as camera:
        return list(clip_frames(camera, index, 2))[1].image


def test_scores_count_misses_extras_and_hidden_objects():
    wanted = np.array(
        [[0.2, 0.2, 0.2, 0.2, 1, 0], [0.6, 0.6, 0.2, 0.2, 1, 1], [0.9, 0.1, 0.1, 0.1, 0.1, 0]]
    )
    found = wanted[[0, 0, 2]] + [0.02, 0, 0, 0, 0, 0]
    assert iou(found, wanted)[0] == pytest.approx([0.9 / 1.1, 0, 0])
    scores = match_scores([(found, wanted)])
    assert (scores["boxes"], scores["precision"], scores["recall"]) == (2, 0.5, 0.5)


@pytest.mark.parametrize("exposure", [1.0, 0.6])
def test_motion_finds_the_moving_square_even_as_the_exposure_jumps(exposure):
    images = [square_scene(3 * n)[0] for n in range(40)]
    images[-1] = cv2.convertScaleAbs(images[-1], alpha=exposure)
    np.testing.assert_allclose(last_boxes(images)[:, :4], [square_scene(117)[1]], atol=0.015)


def test_motion_finds_the_lone_walker_in_a_real_clip(data):
    with open_clip(data / "video/vtest-first-250.mp4") as camera:
        boxes = last_boxes(frame.image for frame in clip_frames(camera, limit=101))
    assert np.hypot(*(boxes[:, :2] - (0.79, 0.34)).T).min() < 0.02
    assert len(boxes) <= 9


def test_tags_are_found_by_number():
    image = np.full((240, 320, 3), 255, np.uint8)
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    assert len(detect(image, kind="aruco")) == 0
    for tag, left in ((7, 20), (42, 200)):
        image[100:170, left : left + 70] = dictionary.generateImageMarker(tag, 70)[..., None]
    boxes = detect(image, kind="aruco", dictionary="DICT_5X5_100", classes=[42])
    np.testing.assert_allclose(
        boxes, [[235 / 320, 135 / 240, 70 / 320, 70 / 240, 1, 42]], atol=0.006
    )
    with pytest.raises(InputError, match="Did you mean"):
        detect(image, kind="aruco", dictionary="5x5_10")


def test_boxes_arrive_from_a_plain_zeromq_publisher():
    frame = Frame(np.zeros((9, 9, 3), np.uint8), 10.0, 0)
    bodies = [
        {"camera": 1, "boxes": [[0.5, 0.25, 0.1, 0.2]], "age_s": 0.04},
        {"camera": 0, "boxes": [[0.1, 0.1, 0.1, 0.1]]},
        {"camera": 1, "boxes": [[320, 200, 40, 40]]},
        {"camera": 1, "boxes": [[0.1], [0.2, 0.3]]},
        {"camera": 1, "boxes": "none"},
    ]
    with zmq.Context.instance().socket(zmq.PUB) as sender:
        port = sender.bind_to_random_port("tcp://127.0.0.1")
        settings = DetectorSettings.model_validate(f"tcp://127.0.0.1:{port}")
        with closing(create_detector(settings, camera=1)) as detector:
            while not len((found := detector.detect(frame)).boxes):
                for body in bodies:
                    sender.send_multipart(
                        [b"boxes", json.dumps({"version": 1, "body": body}).encode()]
                    )
                time.sleep(0.02)
    np.testing.assert_allclose(found.boxes, [[0.5, 0.25, 0.1, 0.2, 1, 0]], atol=1e-6)
    assert found.captured_s == pytest.approx(9.96)


def test_a_silent_publisher_is_a_fault(monkeypatch):
    monkeypatch.setattr("hil.beam.detectors.outside._SILENT_S", 0.01)
    frame = Frame(np.zeros((9, 9, 3), np.uint8), 10.0, 0)
    with zmq.Context.instance().socket(zmq.PUB) as sender:
        address = f"tcp://127.0.0.1:{sender.bind_to_random_port('tcp://127.0.0.1')}"
        with closing(create_detector(DetectorSettings.model_validate(address))) as detector:
            time.sleep(0.02)
            with pytest.raises(DeviceFault, match=r"detector of camera 0 .* silent"):
                detector.detect(frame)


def test_the_shipped_model_finds_vehicles_on_unseen_streets():
    scores = score_detector(DetectorSettings(kind="street"), street_examples(90, seed=5))
    assert min(scores["precision"], scores["recall"]) > 0.85
    assert STREET_MODEL.stat().st_size < 1_000_000


def test_settings_come_from_a_word_or_a_campaign_file(tmp_path):
    path = tmp_path / "campaign.toml"
    path.write_text('[beam.detector]\nKind = "ArUco"\nclasses = [3]\n')
    assert read_detector_settings(str(path)).classes == [3]
    assert read_detector_settings("my.onnx").kind == "onnx"
    with pytest.raises(InputError, match='Did you mean "motion"'):
        read_detector_settings("moton")
    for text, message in [('kind = "onnx"', 'needs "model"'), ("threads = 2", "has no effect")]:
        path.write_text(f"[detector]\n{text}\n")
        with pytest.raises(InputError, match=message):
            read_detector_settings(str(path))


@pytest.mark.skipif(
    "HIL_DETR" not in os.environ, reason="set HIL_DETR to tools/export_detr.py's file"
)
@pytest.mark.parametrize(
    ("clip", "index", "wanted"),
    [
        ("vtest-first-250.mp4", 100, {1: (0.79, 0.34), 8: (0.90, 0.12), 3: (0.98, 0.12)}),
        ("person-bicycle-car-detection.gif", 32, {3: (0.16, 0.28), 2: (0.83, 0.18)}),
    ],
)
def test_pretrained_detr_on_real_clips(data, clip, index, wanted):
    boxes = detect(clip_image(data / "video" / clip, index), model=Path(os.environ["HIL_DETR"]))
    for kind, centre in wanted.items():
        assert np.hypot(*(boxes[boxes[:, 5] == kind, :2] - centre).T).min() < 0.02
