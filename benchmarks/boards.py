"""Boards against the wire's limit and a plain script: tiled, stepped, and with wide codes."""

import time
import tomllib
import tracemalloc
from functools import partial

import numpy as np
import serial
from common import emulators, pna_bench, scratch, span, table, write

import hil
from hil.rf.codebooks import steering

WIRE_S = 72 * 10 / 115200  # a pattern and its #OK
RIS = '[[surface]]\nprofile = "open-source-ris"\n'


def each_s(switch, patterns):
    """Median time, and mean CPU time, of one switch."""
    stamps, began_cpu_s = [time.perf_counter()], time.process_time()
    for pattern in patterns:
        switch(pattern)
        stamps.append(time.perf_counter())
    return np.median(np.diff(stamps)), (time.process_time() - began_cpu_s) / len(patterns)


def driver_s(served):
    with hil.load_bench(served) as bench:
        surface = bench.surface
        patterns = surface.model.random_patterns(300, np.random.default_rng(0))
        return each_s(lambda pattern: (surface.send(pattern), surface.wait()), patterns)


def script_s(served):
    """Write to a board and read its line, then the next board."""
    tables = tomllib.loads(served.read_text())["surface"]
    names = [t["port"] for t in (tables if isinstance(tables, list) else [tables])]
    ports = [serial.Serial(name, 115200, timeout=1) for name in names]

    def switch(parts):
        for port, part in zip(ports, parts, strict=True):
            port.write(b"!0x%s\n" % np.packbits(part).tobytes().hex().encode())
            assert port.readline() == b"#OK\n"

    times_s = each_s(switch, np.random.default_rng(0).integers(2, size=(150, len(ports), 256)))
    for port in ports:
        port.close()
    return times_s


def device_time_s(bench, session, patterns, stepped):
    began_s = bench.clock.now()
    session.measure(patterns, stepped=stepped)
    return (bench.clock.now() - began_s) / len(patterns)


def cost(action):
    """CPU seconds, and peak megabytes."""
    began_s = time.process_time()
    action()
    spent_s = time.process_time() - began_s
    tracemalloc.start()
    action()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return spent_s, megabytes


def element_costs(folder, side, bits):
    """Of working out 100 beams, and of simulating a sweep of them."""
    name = f"{side}-{bits}.toml"
    write(folder / name, f'rows = {side}\ncolumns = {side}\nbits = {bits}\nfrequency = "5.5 GHz"')
    with hil.load_bench(pna_bench(folder / "wide.toml", span(51), surface=name)) as bench:
        beams = partial(steering, bench.model, 5.5e9, [0, 0, 1], np.linspace(-60, 60, 100))
        with hil.record(bench, folder / f"{name}.h5") as session:
            return cost(beams), cost(partial(session.measure, beams()))


with scratch() as folder:
    rows = []
    for count in (1, 4):
        with emulators(write(folder / f"{count}.toml", count * RIS)) as served:
            (ours_s, ours_cpu_s), (plain_s, plain_cpu_s) = driver_s(served), script_s(served)
        ratios = (plain_s / ours_s, plain_cpu_s / ours_cpu_s)
        rows.append([count, f"{WIRE_S / ours_s:.1%}", *(f"{ratio:.2f}×" for ratio in ratios)])
    table(["Open Source RIS boards", "Of the wire's limit", "Script's time", "Script's CPU"], rows)

    rows = []
    for baud in (115_200, 2_000_000):
        profile = f'rows = 8\ncolumns = 32\nbits = 2\nfrequency = "28 GHz"\nprotocol.baud = {baud}'
        write(folder / f"{baud}.toml", f'settling = "2 us"\n{profile}')
        one_point = 'frequency = "28 GHz"\nif_bandwidth = "100 kHz"'
        path = pna_bench(folder / "stepped.toml", one_point, surface=f"{baud}.toml")
        with hil.load_bench(path) as bench, hil.record(bench, folder / f"{baud}.h5") as session:
            patterns = bench.model.random_patterns(1024, np.random.default_rng(0))
            handshake_s, new_s, held_s = (
                device_time_s(bench, session, patterns, stepped) for stepped in (False, True, True)
            )
        rows.append([f"{baud:,}", f"{handshake_s / new_s:.1f}×", f"{handshake_s / held_s:.1f}×"])
    table(["Baud (devices' time alone)", "Stepped, with upload", "Stepped, table held"], rows)

    rows = []
    element_costs(folder, 4, 2)  # imports and caches
    for side in (16, 50):
        few, many = (element_costs(folder, side, bits) for bits in (2, 16))
        ratios = np.divide(many, few).ravel()
        rows.append([f"{side} × {side}", *(f"{ratio:.1f}×" for ratio in ratios)])
    table(["16 bits against 2", "Beams' time", "Their memory", "Simulating", "Its memory"], rows)
