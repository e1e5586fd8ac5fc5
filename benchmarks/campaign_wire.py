"""How close a sweep comes to the wire's limit, against emulators at true timing."""

import socket
import time
import tomllib

import numpy as np
import pyvisa
import serial
from common import emulators, listed_sweep, pna_bench, scratch, span, table, write

import hil

BOARD_S = 72 * 10 / 115200  # a pattern and its #OK on the wire


def point_time_s(sweep, bench, out):
    """Measured, and as a dry run predicts it."""
    predicted_s = hil.dry_run(sweep, bench)["point_time_s"]
    stamps = []
    hil.run_campaign(sweep, bench, out, listeners=[lambda _: stamps.append(time.perf_counter())])
    return (stamps[-1] - stamps[0]) / (len(stamps) - 2), predicted_s


def plain_loop_s(served, patterns):
    """What a careful script does: no sleeps, binary blocks, nothing stored or checked."""
    tables = tomllib.loads(served.read_text())
    board = serial.Serial(tables["surface"]["port"], 115200, timeout=1)
    vna = pyvisa.ResourceManager("@py").open_resource(
        tables["receiver"]["resource"], read_termination="\n", write_termination="\n"
    )
    vna.visalib.sessions[vna.session].interface.setsockopt(6, socket.TCP_NODELAY, 1)
    with board, vna:
        vna.query("FORM REAL,32;:FORM:BORD SWAP;:SENS1:SWE:MODE HOLD;*OPC?")
        began_s = time.perf_counter()
        for pattern in patterns:
            board.write(b"!0x%s\n" % np.packbits(pattern).tobytes().hex().encode())
            assert board.read(4) == b"#OK\n"
            vna.query("SENS1:SWE:MODE SING;*OPC?")
            vna.query_binary_values("CALC1:DATA? SDATA", "f", container=np.array)
        return (time.perf_counter() - began_s) / len(patterns)


with scratch() as folder:
    patterns, sweep = listed_sweep(folder, 800)
    with emulators(pna_bench(folder / "a.toml", span(201, "50 kHz"))) as served:
        with hil.load_bench(served) as bench:
            busy_s = BOARD_S + bench.receiver.sweep_time_s
        ours_s, predicted_s = point_time_s(sweep, served, folder / "a.h5")
        plain_s = plain_loop_s(served, patterns)
    table(
        [f"6.25 ms board, {(busy_s - BOARD_S) * 1e3:.2f} ms sweep", "Points/s", "Devices busy"],
        [
            [name, f"{1 / each_s:.1f}", f"{busy_s / each_s:.1%}"]
            for name, each_s in [
                ("ris-hil", ours_s),
                ("Plain sequential loop", plain_s),
                ("Predicted by `--dry-run`", predicted_s),
            ]
        ],
    )
    rows = []
    one_point = 'frequency = "28 GHz"\nif_bandwidth = "100 kHz"'
    with emulators(pna_bench(folder / "b.toml", one_point, surface="pin-32x8")) as served:
        for name, keys in [
            ("Handshake", "random = 1000"),
            ("Stepped, every pattern new", "random = 8000\nstepped = true"),
            ("Stepped, table held", "random = 256\nrepeats = 40\nstepped = true"),
        ]:
            sweep = write(folder / "b-sweep.toml", f"[sweep]\n{keys}")
            rows.append((name, *point_time_s(sweep, served, folder / f"{len(rows)}.h5")))
    table(
        ["One frequency, `pin-32x8`", "Points/s", "Against handshake", "Dry run's error"],
        [
            [
                name,
                f"{1 / each_s:,.0f}",
                f"{rows[0][1] / each_s:.1f}×",
                f"{guess_s / each_s - 1:+.0%}",
            ]
            for name, each_s, guess_s in rows
        ],
    )
