import csv
import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.detectors import detect, square_scene, write_clip
from typer.testing import CliRunner

from hil.errors import InputError
from hil.studies.detector.examples import clip_frames, open_clip
from hil.studies.detector.labels import read_label_file
from hil.ui.commands.detector import commands


def hil_detector(*words):
    result = CliRunner().invoke(
        commands, ["detector", *map(str, words), "--json"], catch_exceptions=False
    )
    return json.loads(result.stdout)


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "clip.mp4", [square_scene(3 * n)[0] for n in range(30)])


def test_a_folder_of_yolo_labels_trains_a_model_that_finds_the_object(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    (tmp_path / "classes.txt").write_text("unused\nrover\n")
    for index in range(30):
        image, box = square_scene(index, (96, 64))
        cv2.imwrite(str(tmp_path / f"images/{index}.png"), image)
        (tmp_path / f"labels/{index}.txt").write_text(" ".join(map(str, [1, *box])))
    out = tmp_path / "rover.onnx"
    summary = hil_detector(
        "train", "--labels", tmp_path, "--out", out, "--size", 96, "--steps", 120
    )
    assert summary["held_out"]["recall"] == 1
    image, box = square_scene(41, (96, 64))
    larger = cv2.resize(image, None, fx=3, fy=3)
    np.testing.assert_allclose(detect(larger, model=out, classes=["rover"])[0, :4], box, atol=0.05)
    with pytest.raises(InputError, match="already exists"):
        hil_detector("train", "--street", "--out", out)


def test_a_teacher_labels_a_clip_and_later_frames_are_held_out(tmp_path, clip):
    options = "--clip", clip, "--size", 64, "--steps", 1, "--every", 2, "--out", tmp_path / "m.onnx"
    with pytest.raises(InputError, match="no box to learn from"):
        hil_detector("train", *options, "--teacher", "aruco")
    summary = hil_detector("train", *options, "--teacher", "motion")
    assert summary["pictures"] == {"training": 12, "held_out": 3}


def test_a_run_writes_its_boxes_and_a_video(tmp_path, clip):
    table, video = tmp_path / "boxes.csv", tmp_path / "boxes.mp4"
    assert hil_detector("run", clip, "--out", table, "--video", video)["frames"] == 30
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["frame"] == "29"]
    assert float(rows[0]["time"]) == pytest.approx(2.9)
    assert min(abs(float(row["cx"]) - square_scene(87)[1][0]) for row in rows) < 0.02
    with open_clip(video) as camera:
        assert len(list(clip_frames(camera))) == 30
    with pytest.raises(InputError, match="names of their own"):
        hil_detector("run", clip, "--video", clip, "--overwrite")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 320 200 40 40", "Divide pixels"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("0 0.5 0.5 0.1", "cx, cy, w and h"),
        ("0.5 0.5 0.1 0.1 0", "whole number"),
        ("0 nan 0.5 0.1 0.1", "0..1"),
    ],
)
def test_a_wrong_label_names_its_line(tmp_path, line, message):
    (tmp_path / "a.txt").write_text(f"0 0.5 0.5 0.1 0.1\n\n{line}\n")
    with pytest.raises(InputError, match=f"line 3: .*{message}"):
        read_label_file(tmp_path / "a.txt")


@given(st.lists(st.tuples(st.integers(0, 79), *[st.floats(0.3, 0.55)] * 4), max_size=5))
def test_labels_survive_being_written_on_windows(tmp_path, rows):
    text = "".join("\t".join(map(str, row)) + "\r\n" for row in rows)
    (tmp_path / "a.txt").write_bytes(text.encode("utf-8-sig"))
    found = read_label_file(tmp_path / "a.txt")[:, [5, 0, 1, 2, 3]]
    np.testing.assert_allclose(found, np.reshape(rows, (-1, 5)), atol=1e-6)
