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


def whole_run_s(sweep, bench, out):
    """For each point, from the start of the run to its last point, on the bench's clock."""
    stamps = []
    with hil.load_bench(bench) as bench:

        def stamp(message):
            if message.topic in ("run.start", "run.point"):
                stamps.append(bench.clock.now())

        hil.run_campaign(sweep, bench, out, listeners=[stamp])
    return (stamps[-1] - stamps[0]) / (len(stamps) - 1)


def point_time_s(sweep, bench, out):
    """Measured, and as a dry run predicts it."""
    estimate = hil.dry_run(sweep, bench)
    return whole_run_s(sweep, bench, out), estimate["time_s"] / estimate["points"]


def plain_loop_s(served, patterns, ahead=False):
    """What a careful script does: no sleeps, binary blocks, nothing stored or checked."""
    tables = tomllib.loads(served.read_text())
    board = serial.Serial(tables["surface"]["port"], 115200, timeout=1)
    vna = pyvisa.ResourceManager("@py").open_resource(
        tables["receiver"]["resource"], read_termination="\n", write_termination="\n"
    )
    vna.visalib.sessions[vna.session].interface.setsockopt(6, socket.TCP_NODELAY, 1)
    with board, vna:
        vna.query("FORM REAL,32;:FORM:BORD SWAP;:SENS1:SWE:MODE HOLD;*OPC?")
        frames = [b"!0x%s\n" % np.packbits(p).tobytes().hex().encode() for p in patterns]
        board.write(frames[0])
        assert board.read(4) == b"#OK\n"
        began_s = time.perf_counter()
        for frame in frames[1:]:
            if ahead:
                board.write(frame[:-1])
            vna.query("SENS1:SWE:MODE SING;*OPC?")
            if ahead:
                board.write(frame[-1:])
            vna.query_binary_values("CALC1:DATA? SDATA", "f", container=np.array)
            if not ahead:
                board.write(frame)
            assert board.read(4) == b"#OK\n"
        return (time.perf_counter() - began_s) / (len(frames) - 1)


with scratch() as folder:
    patterns, sweep = listed_sweep(folder, 1500)
    with emulators(pna_bench(folder / "a.toml", span(201, "50 kHz"))) as served:
        with hil.load_bench(served) as bench:
            sweep_s = bench.receiver.sweep_time_s
        in_turn = served.read_text().replace("[surface]", "[surface]\nsend_ahead = false")
        in_turn = write(folder / "in-turn.toml", in_turn)
        # In rounds, so that a busy spell of the machine does not fall on one of them alone.
        rounds_s = [
            (
                *point_time_s(sweep, served, folder / f"a{number}.h5"),
                point_time_s(sweep, in_turn, folder / f"b{number}.h5")[0],
                plain_loop_s(served, patterns),
                plain_loop_s(served, patterns, ahead=True),
            )
            for number in range(3)
        ]
    times_s = np.median(rounds_s, axis=0)
    names = (
        "ris-hil",
        "Predicted by `--dry-run`",
        "ris-hil, `send_ahead = false`",
        "Plain sequential loop",
        "Bare loop that sends ahead",
    )
    table(
        [f"6.25 ms board, {sweep_s * 1e3:.2f} ms sweep", "Points/s", "Against plain", "Wire busy"],
        [
            [name, f"{1 / each_s:.1f}", f"{times_s[3] / each_s:.2f}×", f"{BOARD_S / each_s:.1%}"]
            for name, each_s in zip(names, times_s, strict=True)
        ],
    )
    rows = []
    one_point = 'frequency = "28 GHz"\nif_bandwidth = "100 kHz"'
    simulated = pna_bench(folder / "b.toml", one_point, surface="pin-32x8")
    with emulators(simulated) as served:
        for name, keys in [
            ("Handshake", "random = 1000"),
            ("Stepped, every pattern new", "random = 8000\nstepped = true"),
            ("Stepped, 256 held", "random = 256\nrepeats = 80\nstepped = true"),
            ("Stepped, 1,024 held", "random = 1024\nrepeats = 20\nstepped = true"),
        ]:
            sweep = write(folder / "b-sweep.toml", f"[sweep]\n{keys}")
            # On the simulator's own clock, only the devices take time.
            least_s = whole_run_s(sweep, simulated, folder / f"least{len(rows)}.h5")
            rows.append((name, *point_time_s(sweep, served, folder / f"{len(rows)}.h5"), least_s))
    table(
        [
            "One frequency, `pin-32x8`",
            "Points/s",
            "Against handshake",
            "Over the devices' time",
            "Dry run's error",
        ],
        [
            [
                name,
                f"{1 / each_s:,.0f}",
                f"{rows[0][1] / each_s:.1f}×",
                f"{each_s / least_s - 1:+.0%}",
                f"{guess_s / each_s - 1:+.0%}",
            ]
            for name, each_s, guess_s, least_s in rows
        ],
    )
