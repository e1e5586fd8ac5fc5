"""Each family's published layout, filled in by hand for one object in a 1280 x 720 frame.

The object spans x 400..600 and y 200..300. At 640 the frame is halved, and a centred letterbox
adds 140 rows above it.
"""

import numpy as np
import pytest
from support.detectors import detect, fixed_model

from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.errors import InputError

FRAME = np.full((720, 1280, 3), (10, 100, 200), np.uint8)  # blue, green, red
BOX = [500 / 1280, 250 / 720, 200 / 1280, 100 / 720]
IMAGES = {"images": [1, 3, 640, 640]}
CAR = 2


def ultralytics(cells=8400, classes=80):
    output = np.zeros((1, 4 + classes, cells))
    output[0, :4, 7], output[0, 4 + CAR, 7] = (250, 265, 100, 50), 0.9
    output[0, :4, 8], output[0, 4 + CAR, 8] = (252, 265, 100, 50), 0.8  # a duplicate
    output[0, :4, 9], output[0, 4, 9] = (50, 300, 20, 20), 0.1  # too weak
    return IMAGES, {"output0": output}


def end_to_end():
    output = np.zeros((1, 300, 6))
    output[0, 0] = 200, 240, 300, 290, 0.9, CAR
    return IMAGES, {"output0": output}, {"names": "['person', 'bicycle', 'car']"}


def yolov5(cells=25200):
    output = np.zeros((1, cells, 85))
    output[0, 11, :5], output[0, 11, 5 + CAR] = (250, 265, 100, 50, 0.9375), 0.96
    output[0, 12, :5], output[0, 12, 5] = (50, 300, 20, 20, 0.1), 0.99  # no object there
    return IMAGES, {"output": output}


def old_yolov5():
    return IMAGES, yolov5()[1] | {f"map{n}": np.zeros((1, 3, 2, 2, 85)) for n in range(3)}


def yolox(decoded=False):
    output = np.zeros((1, 8400, 85))
    cell = 80 * 80 + 7 * 40 + 15  # stride 16, row 7, column 15
    raw = 250 / 16 - 15, 125 / 16 - 7, np.log(100 / 16), np.log(50 / 16)
    if decoded:
        output[0, -1, :2] = 624
    output[0, cell, :4] = (250, 125, 100, 50) if decoded else raw
    output[0, cell, 4], output[0, cell, 5 + CAR] = 0.9375, 0.96
    return IMAGES, {"output": output}


def zoo_yolov3(tiny=False):
    boxes, scores = np.zeros((1, 10647, 4)), np.zeros((1, 80, 10647))
    boxes[0, 5], scores[0, CAR, 5] = (156, 130, 188.5, 195), 0.9  # at 416: x 0.325, 91 rows above
    chosen = np.array([[0, CAR, 5]], np.int32)
    inputs = {"input_1": ["n", 3, "h", "w"], "image_shape": ["n", 2]}
    return inputs, {"boxes": boxes, "scores": scores, "indices": chosen[None] if tiny else chosen}


def detr(masked=False):
    logits, boxes = np.full((1, 100, 92), -30.0), np.full((1, 100, 4), 0.5)
    logits[0, :, 91] = 0
    logits[0, 3, 3], boxes[0, 3] = np.log(9), BOX
    mask = {"pixel_mask": [1, 64, 64]} if masked else {}
    return {"pixel_values": [1, 3, "h", "w"]} | mask, {"logits": logits, "pred_boxes": boxes}


def rt_detr():
    logits, boxes = np.full((1, 300, 80), -9.0), np.full((1, 300, 4), 0.5)
    logits[0, 3, CAR], boxes[0, 3] = np.log(9), BOX
    return IMAGES, {"logits": logits, "pred_boxes": boxes}


def exported(task="detect", **more):
    """What Ultralytics writes into every export."""
    return {"names": "{0: 'person', 1: 'bicycle', 2: 'car'}", "task": task, **more}


def ultralytics_rt_detr(chosen=True, **more):
    output = np.tile([0.5, 0.5, 0.1, 0.1, 0.01, 0 if chosen else 0.01], (1, 300, 1))
    output = output if chosen else np.dstack([output, np.full((1, 300), 0.01)])
    output[0, 3] = (*BOX, 0.9, CAR) if chosen else (*BOX, 0.01, 0.01, 0.9)
    return IMAGES, {"output0": output}, exported(**more)


def authors_rt_detr():
    """At 640 x 320, with boxes scaled to the width and height that it is given."""
    labels, boxes, scores = np.zeros((1, 300), np.int64), np.zeros((1, 300, 4)), np.zeros((1, 300))
    labels[0, 0], boxes[0, 0], scores[0, 0] = CAR, (200, 200 / 2.25, 300, 300 / 2.25), 0.9
    inputs = {"images": ["n", 3, 320, 640], "orig_target_sizes": ["n", 2]}
    return (
        inputs,
        {"labels": labels, "boxes": boxes, "scores": scores},
        {"names": exported()["names"]},
    )


def end_to_end_with(task, extras):
    output = np.dstack([end_to_end()[1]["output0"], np.full((1, 300, extras), 7)])
    masks = {"output1": np.zeros((1, 32, 8, 8))} if task == "segment" else {}
    return IMAGES, {"output0": output} | masks, exported(task)


def oriented(chosen):
    output = np.zeros((1, 300, 7) if chosen else (1, 8400, 8))
    output[0, 0] = 250, 265, 50, 100, *((0.9, CAR) if chosen else (0, 0, 0.9)), np.pi / 2
    return IMAGES, {"output0": output if chosen else output.transpose(0, 2, 1)}, exported("obb")


def unnamed_segmentation():
    output = ultralytics(classes=80 + 32)[1]["output0"]
    output[0, 84:] = 5
    return IMAGES, {"output0": output, "output1": np.zeros((1, 32, 8, 8))}


def yolov6():
    output = np.zeros((1, 8400, 85))
    output[..., 4], output[0, 11, :4], output[0, 11, 5 + CAR] = 1, (250, 265, 100, 50), 0.9
    return IMAGES, {"outputs": output}


MODELS = {
    "ultralytics rt-detr": lambda: ultralytics_rt_detr(head="RTDETRDecoder"),
    "ultralytics rt-detr, no head named": ultralytics_rt_detr,
    "ultralytics rt-detr before 8.4": lambda: ultralytics_rt_detr(chosen=False),
    "the authors' rt-detr": authors_rt_detr,
    "end-to-end segmentation": lambda: end_to_end_with("segment", 32),
    "end-to-end pose": lambda: end_to_end_with("pose", 51),
    "oriented": lambda: oriented(chosen=False),
    "end-to-end oriented": lambda: oriented(chosen=True),
    "segmentation with no names": unnamed_segmentation,
    "yolov6": yolov6,
    "ultralytics": ultralytics,
    "ultralytics v3-tiny": lambda: ultralytics(2000),
    "end-to-end": end_to_end,
    "yolov5": yolov5,
    "classic v3-tiny": lambda: yolov5(6000),
    "yolov5 with raw maps": old_yolov5,
    "yolox": yolox,
    "yolox decoded": lambda: yolox(decoded=True),
    "zoo yolov3": zoo_yolov3,
    "zoo tiny yolov3": lambda: zoo_yolov3(tiny=True),
    "detr": detr,
    "detr with a mask": lambda: detr(masked=True),
    "rt-detr": rt_detr,
}


@pytest.mark.parametrize("family", MODELS)
def test_each_layout_is_recognised_and_decoded(tmp_path, family):
    model = fixed_model(tmp_path / "m.onnx", *MODELS[family]())
    kind = 3 if family.startswith("detr") else CAR
    np.testing.assert_allclose(detect(FRAME, model=model), [[*BOX, 0.9, kind]], atol=1e-5)
    assert len(detect(FRAME, model=model, classes=["Car"])) == 1
    assert len(detect(FRAME, model=model, classes=["person"])) == 0


@pytest.mark.parametrize(
    ("family", "table", "pixel", "expected"),
    [
        ("ultralytics", {}, (320, 320), 200 / 255),
        ("ultralytics", {}, (139, 320), 114 / 255),
        ("yolox", {}, (0, 0), 10),
        ("yolox", {"colours": "rgb"}, (359, 0), 200),
        ("yolox", {}, (360, 0), 114),
        ("zoo yolov3", {}, (90, 0), 128 / 255),
        ("detr", {}, (719, 1279), (200 / 255 - 0.485) / 0.229),
        ("rt-detr", {}, (0, 0), 200 / 255),
    ],
)
def test_each_family_is_fed_as_it_was_trained(tmp_path, family, table, pixel, expected):
    inputs, outputs = MODELS[family]()
    carrier, place = {
        "ultralytics": ("output0", (0, 4 + CAR, 7)),
        "yolox": ("output", (0, 6695, 5 + CAR)),
        "zoo yolov3": ("boxes", (0, 5, 3)),
    }.get(family, ("pred_boxes", (0, 3, 0)))
    outputs = {carrier: outputs[carrier]} | outputs
    if family == "detr":
        inputs = {"pixel_values": [1, 3, 720, 1280]}
    gain = 0.02 / (255 if family == "yolox" else 1)
    fed = fixed_model(tmp_path / "a.onnx", inputs, outputs, peek=((0, 0, *pixel), place, gain))
    outputs[carrier][place] += gain * expected
    told = fixed_model(tmp_path / "b.onnx", inputs, outputs)
    np.testing.assert_allclose(
        detect(FRAME, model=fed, **table), detect(FRAME, model=told, **table), atol=2e-6
    )


def test_names_in_the_file_cut_off_a_segmentation_models_extra_rows(tmp_path):
    inputs, outputs = ultralytics(classes=3 + 32)
    outputs["output0"][0, 7:] = 5
    metadata = {"names": "{0: 'drone', 1: 'mast', 2: 'cart'}"}
    model = fixed_model(tmp_path / "m.onnx", inputs, outputs, metadata, dtype=np.float16)
    np.testing.assert_allclose(
        detect(FRAME, model=model, classes=["cart"]), [[*BOX, 0.9, CAR]], atol=1e-3
    )


def test_a_one_class_yolov5_is_not_taken_for_end_to_end(tmp_path):
    output = np.zeros((1, 25200, 6))
    output[0, 0] = 250, 265, 100, 50, 0.9, 1
    model = fixed_model(tmp_path / "m.onnx", IMAGES, {"output": output})
    np.testing.assert_allclose(detect(FRAME, model=model), [[*BOX, 0.9, 0]], atol=1e-5)


def test_an_unclear_layout_must_be_stated(tmp_path):
    transposed = {"output0": ultralytics()[1]["output0"].transpose(0, 2, 1)}
    model = fixed_model(tmp_path / "m.onnx", IMAGES, transposed)
    with pytest.raises(InputError, match="Set layout"):
        detect(FRAME, model=model)
    with pytest.raises(InputError, match="do not fit"):
        detect(FRAME, model=model, layout="detr")
    np.testing.assert_allclose(detect(FRAME, model=model, layout="ultralytics")[0, :4], BOX, 1e-5)


def test_shapes_that_two_families_share_are_never_guessed(tmp_path):
    queries = {"logits": rt_detr()[1]["logits"][:, :100], "boxes": np.full((1, 100, 4), 0.5)}
    three_classes = {"output": yolox(decoded=True)[1]["output"][..., :8]}
    for outputs in (queries, three_classes, ultralytics_rt_detr()[1]):
        model = fixed_model(tmp_path / "m.onnx", IMAGES, outputs)
        with pytest.raises(InputError, match="Set layout"):
            detect(FRAME, model=model)
    with pytest.raises(InputError, match="do not fit"):
        detect(FRAME, model=model, layout="end-to-end")
    np.testing.assert_allclose(detect(FRAME, model=model, layout="rt-detr")[0, :4], BOX, 1e-5)


def test_models_that_cannot_work_are_refused_at_once(tmp_path):
    (tmp_path / "weights.pt").write_bytes(b"PK\3\4 not onnx")
    flat = fixed_model(tmp_path / "flat.onnx", {"x": [1, 10]}, {"y": np.zeros((1, 10))})
    newer = fixed_model(tmp_path / "newer.onnx", *ultralytics(), {"hil_detector": "2"})
    good = fixed_model(tmp_path / "good.onnx", *ultralytics())
    sorter = fixed_model(tmp_path / "c.onnx", IMAGES, {"y": np.zeros((1, 3))}, exported("classify"))
    for table, message in [
        ({"model": sorter}, "finds no boxes"),
        ({"model": tmp_path / "weights.pt"}, "Export the model as ONNX"),
        ({"model": flat}, "one float picture"),
        ({"model": newer}, "newer release"),
        ({"model": good, "size": (320, 320)}, "only 640 x 640"),
        ({"model": good, "classes": ["persn"]}, 'Did you mean "person"'),
    ]:
        with pytest.raises(InputError, match=message):
            create_detector(DetectorSettings(**table))
