"""From frame capture to the first board command, on the simulated street in real time.

Drawing the frame happens after its time stamp and in this process, so every row includes it.
"""

import time
from unittest import mock

import numpy as np
import onnx
from common import scratch, table
from onnx import helper, numpy_helper

from hil import load_bench, open_run
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.settings import DetectorSettings
from hil.beam.pipeline import watch
from hil.studies.beam.street import StreetTrial

FRAMES, YOLO_FRAMES = 450, 60
REAL_TIME = {"simulation": {"real_time": True}}


def nano_yolo(path):
    """The layers of YOLOv8n at 640, 3.15 million weights, untrained: its speed and no more."""
    nodes, weights, rng = [], [], np.random.default_rng(0)

    def node(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(array):
        weights.append(numpy_helper.from_array(array, f"w{len(weights)}"))
        return weights[-1].name

    def conv(x, outputs, size=1, stride=1, silu=True):
        kernel = rng.normal(0, (x[1] * size**2) ** -0.5, (outputs, x[1], size, size)).astype("f4")
        y = node("Conv", x[0], constant(kernel), strides=[stride] * 2, pads=[size // 2] * 4)
        return node("Mul", y, node("Sigmoid", y)) if silu else y, outputs

    def join(*parts):
        return node("Concat", *(p[0] for p in parts), axis=1), sum(p[1] for p in parts)

    def block(x, outputs, repeats=1):
        parts = [conv(x, outputs // 2), conv(x, outputs // 2)]
        for _ in range(repeats):
            parts.append(conv(conv(parts[-1], outputs // 2, 3), outputs // 2, 3))
        return conv(join(*parts), outputs)

    def doubled(x):
        return node("Resize", x[0], "", constant(np.array([1, 1, 2, 2], "f4"))), x[1]

    p3 = block(conv(block(conv(conv(("images", 3), 16, 3, 2), 32, 3, 2), 32), 64, 3, 2), 64, 2)
    p4 = block(conv(p3, 128, 3, 2), 128, 2)
    pools = [conv(block(conv(p4, 256, 3, 2), 256), 128)]
    for _ in range(3):
        pools.append((node("MaxPool", pools[-1][0], kernel_shape=[5, 5], pads=[2] * 4), 128))
    p5 = conv(join(*pools), 256)
    middle = block(join(doubled(p5), p4), 128)
    fine = block(join(doubled(middle), p3), 64)
    middle = block(join(conv(fine, 64, 3, 2), middle), 128)
    coarse = block(join(conv(middle, 128, 3, 2), p5), 256)
    heads = []
    for x in (fine, middle, coarse):
        both = [conv(conv(conv(x, n, 3), n, 3), k, silu=False) for n, k in ((64, 4), (80, 80))]
        heads.append(node("Reshape", join(*both)[0], constant(np.array([1, 84, -1]))))
    node("Mul", node("Concat", *heads, axis=2), constant(np.array(1e-3, "f4")))
    image = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 640, 640])
    out = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, [1, 84, 8400])
    graph = helper.make_graph(nodes, "nano", [image], [out], weights)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)
    return path


def yolo_on_each_frame(trial):
    """Spared all tracking and ranking: the command follows the detector at once."""
    detector = create_detector(DetectorSettings(model=nano_yolo(trial.folder / "nano.onnx")))
    text = trial.bench_file.read_text().replace("[simulation]", "[simulation]\nreal_time = true")
    (trial.folder / "yolo.toml").write_text(text)
    latencies_s, sequences = [], []
    with load_bench(trial.folder / "yolo.toml") as bench:
        for _ in range(YOLO_FRAMES + 3):
            frame = bench.cameras[0].read()
            detector.detect(frame)
            latencies_s.append(bench.clock.now() - frame.captured_s)
            sequences.append(frame.sequence)
    return latencies_s[3:], sequences[3:], None


def loop(trial, name):
    truth = trial.run(FRAMES, name, REAL_TIME)
    with open_run(trial.folder / f"{name}.h5") as run:
        decisions = list(run.notes("decision"))[15:]  # the first frames build the scenery
    latencies_s = [d["latency_s"] for d in decisions if d["latency_s"] is not None]
    return latencies_s, [d["cameras"][0]["sequence"] for d in decisions], truth.share


def slowed(settings, camera=0):
    detector = create_detector(settings, camera)
    detect = detector.detect
    detector.detect = lambda frame: (time.sleep(0.5), detect(frame))[1]
    return detector


def main():
    with scratch() as folder:
        trial = StreetTrial(folder, seed=0, points=256)
        trial.calibrate(20, interval="0.5 s")
        results = {"Small detector": loop(trial, "small")}
        with mock.patch.object(watch, "create_detector", slowed):
            results["500 ms detector"] = loop(trial, "slow")
        results["Nano YOLO at 640 on each frame"] = yolo = yolo_on_each_frame(trial)
    rows = []
    for name, (latencies_s, sequences, share) in results.items():
        median_ms, p99_ms = 1000 * np.percentile(latencies_s, [50, 99])
        ratio = p99_ms / 1000 / np.percentile(yolo[0], 99)
        decided = len(set(sequences)) / (np.ptp(sequences) + 1)
        rate = f"{share:.1%}" if share else ""
        times = f"{median_ms:.1f}", f"{p99_ms:.1f}"
        rows.append([name, *times, f"{ratio:.2f}", f"{decided:.1%}", rate])
    table(["Loop", "Median (ms)", "p99 (ms)", "p99 / YOLO's", "Frames decided", "Rate"], rows)


main()
