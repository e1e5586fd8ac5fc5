"""Small clips and stand-in ONNX models for the detector tests."""

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import Frame


def detect(image, **table):
    return create_detector(DetectorSettings(**table)).detect(Frame(image, 0.0, 0)).boxes


def square_scene(index, size=(160, 96)):
    """A red square that crosses a fixed, mottled background; and its box."""
    width, height = size
    image = np.random.default_rng(0).integers(90, 130, (height, width, 3), dtype=np.uint8)
    left, top = 4 + 7 * index % (width - 30), 10 + 11 * index % (height - 40)
    image[top : top + 20, left : left + 20] = 30, 30, 230
    return image, [(left + 10) / width, (top + 10) / height, 20 / width, 20 / height]


def write_clip(path, images, rate_hz=10):
    size = images[0].shape[1::-1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate_hz, size)
    for image in images:
        writer.write(image)
    writer.release()
    return path


def fixed_model(path, inputs, outputs, metadata=None, peek=None, dtype=np.float32):
    """A model with constant outputs. `peek = (input place, output place, gain)` adds one value
    of the first input to one value of the first output, which shows what the model was fed."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, constants, results = [], {}, []
    for name, value in outputs.items():
        constants[f"{name}_value"] = value = (
            value if value.dtype.kind == "i" else value.astype(dtype)
        )
        own_kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        results.append(helper.make_tensor_value_info(name, own_kind, value.shape))
        if peek and not nodes:
            constants["place"], constants["gain"] = np.array([peek[0]]), np.zeros_like(value)
            constants["gain"][peek[1]] = peek[2]
            nodes += [
                helper.make_node("GatherND", [next(iter(inputs)), "place"], ["seen"]),
                helper.make_node("Mul", ["seen", "gain"], ["change"]),
                helper.make_node("Add", [f"{name}_value", "change"], [name]),
            ]
        else:
            nodes.append(helper.make_node("Identity", [f"{name}_value"], [name]))
    graph = helper.make_graph(
        nodes,
        "fixed",
        [helper.make_tensor_value_info(name, kind, shape) for name, shape in inputs.items()],
        results,
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path
