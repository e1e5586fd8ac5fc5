"""CPU time for each stored point of 201 complex values, with devices that answer at once."""

import contextlib
import io
import itertools
import json
import logging
import time

import numpy as np
from common import pna_bench, scratch, span, table, write

import hil

COUNT = 3000
FREQUENCIES = np.linspace(5.5e9, 5.6e9, 201)
RNG = np.random.default_rng(0)
TRACES = itertools.cycle(RNG.normal(size=(64, 402)).astype("f4").view("c8"))
PATTERNS = [RNG.bytes(32).hex() for _ in range(COUNT)]


def ours(folder):
    sweep = write(folder / "sweep.toml", '[sweep]\npatterns = "patterns.csv"')
    write(folder / "patterns.csv", "\n".join(PATTERNS))
    with hil.load_bench(pna_bench(folder / "bench.toml", span(201))) as bench:
        surface, receiver = bench.surface, bench.receiver
        surface.send = surface.wait = surface.confirm = receiver.acquire = lambda *_: None
        receiver.fetch = lambda: next(TRACES)
        yield
        hil.run_campaign(sweep, bench, folder / "run.h5")


def with_qcodes(folder):
    from qcodes.dataset import Measurement, initialise_or_create_database_at, new_experiment

    initialise_or_create_database_at(folder / "runs.db")
    measurement = Measurement(new_experiment("sweep", "surface"))
    measurement.register_custom_parameter("pattern", paramtype="text")
    measurement.register_custom_parameter("s21", paramtype="array", setpoints=["pattern"])
    yield
    with measurement.run(in_memory_cache=False) as saver:
        for pattern in PATTERNS:
            saver.add_result(("pattern", pattern), ("s21", next(TRACES)))
            saver.flush_data_to_database()


def with_bluesky(folder):
    from bluesky import RunEngine, plan_stubs, preprocessors
    from ophyd import Signal

    engine, pattern, s21 = (
        RunEngine(),
        Signal(name="p", value=""),
        Signal(name="s", value=next(TRACES)),
    )

    @preprocessors.run_decorator()
    def plan():
        for value in PATTERNS:
            yield from plan_stubs.mv(pattern, value)
            s21.put(next(TRACES))
            yield from plan_stubs.trigger_and_read([pattern, s21])

    with (folder / "run.jsonl").open("w", buffering=1) as file:
        as_hex = json.JSONEncoder(default=lambda array: array.tobytes().hex()).encode
        engine.subscribe(lambda _, document: file.write(as_hex(document) + "\n"))
        yield
        engine(plan())


def with_pymeasure(folder):
    from pymeasure.experiment import Procedure, Results, Worker

    class Sweep(Procedure):
        DATA_COLUMNS = ["pattern", "s21"]

        def execute(self):
            for pattern in PATTERNS:
                self.emit("results", {"pattern": pattern, "s21": next(TRACES).tolist()})

    worker = Worker(Results(Sweep(), str(folder / "run.csv")))
    yield
    worker.start()
    worker.join(timeout=600)


def cpu_ms(contender):
    """The best of up to three. A contender sets itself up, yields, and then measures."""
    times_s = []
    while len(times_s) < 3 and sum(times_s) < 5:
        with scratch() as folder:
            steps = contender(folder)
            next(steps)
            began_s = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                next(steps, None)
            times_s.append(time.process_time() - began_s)
    return 1e3 * min(times_s) / COUNT


logging.disable(logging.WARNING)
results = {
    "ris-hil (journal, then HDF5)": cpu_ms(ours),
    "QCoDeS (SQLite, flushed, cache off)": cpu_ms(with_qcodes),
    "Bluesky (JSON lines)": cpu_ms(with_bluesky),
    "PyMeasure (CSV)": cpu_ms(with_pymeasure),
}
least = next(iter(results.values()))
table(
    ["Controller", "CPU per point (ms)", "Against ris-hil"],
    [[name, f"{ms:.3f}", f"{ms / least:.1f}×"] for name, ms in results.items()],
)
