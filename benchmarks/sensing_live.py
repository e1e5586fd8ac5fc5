"""How soon the shape follows the last point, and how near the last preview was, at true timing."""

import time

from common import scratch, table

import hil
from hil.studies.sensing.scores import iou
from hil.studies.sensing.trial import trial_tables


def row(views, if_bandwidth):
    bench, campaign = trial_tables({"object": "armchair"}, views=views)
    bench["simulation"]["real_time"] = True
    bench["receiver"] = bench["receiver"] | {"if_bandwidth": if_bandwidth}
    latest, points_s, shapes = {}, [], []

    def watch(message):
        latest[message.topic] = time.perf_counter(), message
        if message.topic == "run.point":
            points_s.append(time.perf_counter())
        elif message.topic == "sense.preview" and "complete" in message.arrays:
            shapes.append(message.arrays["complete"])

    with scratch() as folder:
        hil.run_campaign(campaign, bench, folder / "run.h5", listeners=[watch])
    ready_s, result = latest["sense.result"]
    ends = [f"{iou(shape, result.arrays['complete']):.2f}" for shape in shapes[:1] + shapes[-1:]]
    times = [f"{s:.2f} s" for s in (points_s[-1] - points_s[0], ready_s - points_s[-1])]
    return [views, if_bandwidth, *times, len(shapes), " to ".join(ends)]


if __name__ == "__main__":
    table(
        ["Views", "IF bandwidth", "Measuring", "Then ready in", "Previews", "Their IoU with it"],
        [row(1, "10 kHz"), row(1, "500 Hz"), row(8, "10 kHz")],
    )
