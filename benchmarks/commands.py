"""Every command that ends by itself, on a usual input and on one ten times its size.

Each is timed from a cold start with its peak memory. The call is what a Python script would wait
for: the same less the interpreter's start and all imports. Devices are simulated on the virtual
clock, so this is all computing. Words on the command line pick cases by their names.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from common import DATA, FAILURES, cost, listed_sweep, pna_bench, scratch, span, table, timed, write

import hil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.proof import BENCH as NAMED

# What is measured, its usual size, and the command. {n} is the size and {o} the name and size.
CASES = [
    ("init", None, "init {o}"),
    ("doctor", None, "doctor link.toml"),
    ("profile show", None, "profile show pin-32x32-2bit"),
    ("keys", None, "keys {o}"),
    ("run --dry-run: points", 2000, "run {n}.toml --bench link.toml --dry-run"),
    ("run [sweep]: points", 2000, "run {n}.toml --bench link.toml --out {o}.h5"),
    (
        "run --log-wire: points",
        2000,
        "run {n}.toml --bench link.toml --out {o}.h5 --log-wire {o}.log",
    ),
    ("run, named devices: points", 500, "run grid-{n}.toml --bench named.toml --out {o}.h5"),
    ("set", None, "set --azimuth 20 --bench table.toml"),
    ("measure", None, "measure --bench link.toml"),
    ("list: runs", 50, "list runs-{n}"),
    ("info: points", 2000, "info run-[sweep]-{n}.h5"),
    ("resume, finished: points", 2000, "resume run-[sweep]-{n}.h5"),
    ("report: points", 2000, "report run-[sweep]-{n}.h5 --out {o}.html"),
    (
        "report of two: points",
        2000,
        "report run-[sweep]-{n}.h5 run---log-wire-{n}.h5 --out {o}.html",
    ),
    ("export .npz: points", 2000, "export run-[sweep]-{n}.h5 {o}.npz"),
    ("export .mat: points", 2000, "export run-[sweep]-{n}.h5 {o}.mat"),
    ("export .csv: points", 2000, "export run-[sweep]-{n}.h5 {o}.csv"),
    ("export .sigmf: points", 2000, "export run-[sweep]-{n}.h5 {o}.sigmf"),
    ("export .s2p: points", 2000, "export run-[sweep]-{n}.h5 {o}.s2p"),
    (
        "import: files",
        2000,
        "import export-s2p-{n} --patterns {n}.csv --bench link.toml --out {o}.h5",
    ),
    ("run [optimise]: elements", 256, "run optimise.toml --bench {n}-el.toml --out {o}.h5"),
    ("run [calibrate]: elements", 256, "run calibrate.toml --bench {n}-el.toml --out {o}.h5"),
    ("run [optimise], two users: budget", 64, "run users-{n}.toml --bench named.toml --out {o}.h5"),
    ("compare: rounds", 2, "compare optimise.toml --bench link.toml --rounds {n} --out {o}"),
    ("run [characterise]: beams", 5, "run beams-{n}.toml --bench table.toml --out {o}.h5"),
    ("characterise: beams", 5, "characterise run-[characterise]-{n}.h5 --out {o}"),
    ("beam fit: samples", 1500, "beam fit samples-{n}.csv --out {o}.model"),
    (
        "beam predict: samples",
        1500,
        "beam predict beam-fit-{n}.model samples-{n}.csv --out {o}.csv",
    ),
    (
        "beam calibrate: sweeps",
        20,
        "beam calibrate beam-60.toml --bench street.toml --sweeps {n} --out {o}.h5",
    ),
    ("run [beam]: frames", 60, "run beam-{n}.toml --bench street.toml --out {o}.h5"),
    ("detector run: frames", 25, "detector run $HIL_DATA/video/vtest-first-250.mp4 --frames {n}"),
    ("run [sense]: patterns", 200, "run sense-{n}.toml --bench room.toml --out {o}.h5"),
    ("run [sense], turntable: views", 2, "run views-{n}.toml --bench turned.toml --out {o}.h5"),
    ("sense reconstruct: patterns", 200, "sense reconstruct run-[sense]-{n}.h5 --out {o}.npz"),
    (
        "sense design: patterns",
        50,
        "sense design sense-200.toml --bench room.toml --patterns {n} --out {o}.csv",
    ),
    ("demo", None, "demo --out {o}"),
]


def write_inputs(folder):
    pna_bench(folder / "link.toml", span(51))
    for count in (2000, 20_000):
        listed_sweep(folder, count)
    for rows, columns in ((16, 16), (40, 64)):
        name = f"{rows * columns}-board.toml"
        write(folder / name, f'rows = {rows}\ncolumns = {columns}\nfrequency = "5.53 GHz"')
        pna_bench(folder / f"{rows * columns}-el.toml", span(11), surface=name)
    write(folder / "optimise.toml", '[optimise]\nfrequency = "5.53 GHz"\nbudget = 48')
    write(folder / "calibrate.toml", "[calibrate]")
    write(folder / "named.toml", NAMED)
    for count in (500, 5000):
        axes = "{ azimuth = [0, 5], x = [0, 0.1] }"
        keys = f'surface = "side"\nrandom = {count // 4}\naxes = {axes}'
        write(folder / f"grid-{count}.toml", f"[sweep]\n{keys}")
    for budget in (64, 640):
        keys = f'readings = ["tone", "phone"]\ncombine = "min"\nbudget = {budget}'
        write(folder / f"users-{budget}.toml", f"[optimise]\n{keys}")
    hil.run_campaign({"sweep": {"random": 200}}, folder / "link.toml", folder / "one.h5")
    for count in (50, 500):
        (folder / f"runs-{count}").mkdir()
        for number in range(count):
            shutil.copy(folder / "one.h5", folder / f"runs-{count}" / f"{number}.h5")
    table = "[positioner]\n[geometry]\ntx = [0, -0.1, 0.6]\nrx = [0, 0, 4]"
    pna_bench(folder / "table.toml", 'start = "5.1 GHz"\nstop = "5.9 GHz"\npoints = 101', table)
    for count in (5, 50):
        steering = f"steering = {{ azimuth = {np.linspace(-45, 45, count).tolist()} }}"
        angles = "angles = { start = -60, stop = 60, step = 1 }"
        write(folder / f"beams-{count}.toml", f"[characterise]\n{steering}\n{angles}")
    rng = np.random.default_rng(0)
    for count in (1500, 15_000):
        track, step = np.divmod(np.arange(count), 50)
        cx, cy = (step + rng.random(count)) / 50, 0.5 + 0.1 * (track % 3)
        beam = np.clip(np.round(32 + 60 * np.sin(cx - 0.5) + rng.normal(size=count)), 0, 63)
        rows = np.column_stack([cx, cy, np.arange(count) / 7, track, beam])
        np.savetxt(
            folder / f"samples-{count}.csv", rows, "%.6g", ",", header="cx,cy,time,track,beam"
        )
    street = '[simulation.scene]\nkind = "street"\n[camera]\n[geometry]\ntx = [20, 4, 35]'
    band = 'start = "27.95 GHz"\nstop = "28.05 GHz"\npoints = 256\nif_bandwidth = "1 MHz"'
    pna_bench(folder / "street.toml", band, street, "pin-32x8")
    for frames in (60, 600):
        codebook = "codebook = { elevation = [-22, -7], elevations = 4 }"
        write(
            folder / f"beam-{frames}.toml",
            f'[beam]\ndetector = "street"\nframes = {frames}\n{codebook}',
        )
    room = '[simulation.scene]\nkind = "room"\n[geometry]\ntx = [-2.12, 0, 2.12]\nrx = [2, 0, 0]'
    band = 'start = "2.7 GHz"\nstop = "3.3 GHz"\npoints = 16'
    pna_bench(folder / "room.toml", band, room, "pin-32x32-2bit")
    for count in (200, 2000):
        region = "roi_center = [0, 0, 2.5]\nroi_size = 3"
        write(folder / f"sense-{count}.toml", f"[sense]\n{region}\npatterns = {count}")
    pna_bench(folder / "turned.toml", band, f"{room}\n[positioner]", "pin-32x32-2bit")
    for count in (2, 20):
        angles = np.linspace(-180, 180, count, endpoint=False).tolist()
        write(folder / f"views-{count}.toml", f"[sense]\n{region}\nangles = {angles}")


def start_up():
    def best(*arguments):
        return min(timed([sys.executable, *arguments])[0] for _ in range(7))

    opening = "import hil, sys; hil.load_bench(sys.argv[1]).__enter__().close()"
    numpy_s = best("-c", "import numpy")
    times_s = {
        "`import numpy`": numpy_s,
        "`hil --help`": best("-m", "hil", "--help"),
        "Start Python and open a simulated bench": best("-c", opening, folder / "link.toml"),
    }
    rows = [[name, f"{s:.2f}", f"{s / numpy_s:.1f}×"] for name, s in times_s.items()]
    table(["Start-up", "Seconds", "Against numpy"], rows)


def measure(name, size, template):
    out = f"{name.partition(':')[0].replace(' ', '-').replace('.', '').replace(',', '')}-{size}"
    return cost(template.format(n=size, o=out), folder)


with scratch() as folder:
    write_inputs(folder)
    start_up()
    rows = (
        [
            f"`{name.replace(':', '`:')}" + (f", {usual:,}" if usual else "`"),
            measure(name, usual, template),
            measure(name, 10 * usual, template) if usual else "",
        ]
        for name, usual, template in CASES
        if ("$HIL_DATA" not in template or DATA.is_dir())
        and (not sys.argv[1:] or any(word in name for word in sys.argv[1:]))
    )
    table(["Command, and usual size", "Usual: command s / call s / MB", "Ten times that"], rows)
sys.exit("\n".join(FAILURES) or 0)
