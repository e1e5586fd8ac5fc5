"""One triggered trace from a PNA: our driver beside pyvisa, PyMeasure and scikit-rf.

Each talks to the same emulator on a loopback socket. CPU is that of the calling thread alone.
"""

import logging
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyvisa
from pymeasure.instruments.keysight import KeysightPNA
from skrf.vi.vna.keysight import PNA

from hil.bench.file import BenchFile
from hil.sim.simulation import Simulation

BENCH = """
[surface]
profile = "open-source-ris"
[receiver]
profile = "keysight-pna"
points = {points}
if_bandwidth = "5 MHz"
[simulation]
route = "wire"
"""


def ours(slot, cleanup):
    vna = cleanup.enter_context(closing(slot.create()))
    vna.open()
    return lambda: (vna.acquire(), vna.fetch())


def plain_pyvisa(slot, cleanup):
    vna = pyvisa.ResourceManager("@py").open_resource(
        slot.table["resource"], read_termination="\n", write_termination="\n"
    )
    cleanup.callback(vna.close)
    vna.query("FORM REAL,32;:FORM:BORD SWAP;*OPC?")
    return lambda: (
        vna.query("SENS1:SWE:MODE SING;*OPC?"),
        vna.query_binary_values("CALC1:DATA? SDATA", container=np.array),
    )


def pymeasure(slot, cleanup):
    vna = KeysightPNA(
        slot.table["resource"], data_format="real32", visa_library="@py", write_termination="\n"
    )
    cleanup.callback(vna.adapter.close)
    return lambda: (vna.ch_1.single(), vna.complete, vna.ch_1.tr_2.y_data_complex)


def scikit_rf(slot, cleanup):
    vna = PNA(slot.table["resource"])
    cleanup.callback(vna._resource.close)
    return vna.ch1.get_active_trace


def timed(driver, slot):
    """Median wall and CPU seconds for a trace."""
    with ExitStack() as cleanup:
        trace, times = driver(slot, cleanup), []
        until_s = time.perf_counter() + 1.0
        while len(times) < 5 or time.perf_counter() < until_s:
            start = np.array([time.perf_counter(), time.thread_time()])
            trace()
            times.append([time.perf_counter(), time.thread_time()] - start)
    return np.median(times, axis=0)


def main():
    logging.getLogger("skrf").setLevel(logging.ERROR)  # it warns of every model but two
    peers = {"pyvisa, no checks": plain_pyvisa, "PyMeasure": pymeasure, "scikit-rf": scikit_rf}
    print("| Points | Driver | Wall, ms | CPU, ms | Wall over ours | CPU over ours |")
    print("|---|---|---|---|---|---|")
    for points in (11, 201, 10_001):
        file = BenchFile.parse(BENCH.format(points=points), Path("bench.toml"))
        with closing(Simulation(file)) as simulation:
            (slot,) = [slot for slot in simulation.attach() if slot.role == "receiver"]
            results = {name: timed(d, slot) for name, d in ({"ris-hil": ours} | peers).items()}
        for name, result in results.items():
            figures = " | ".join(f"{x:.3g}" for x in (*1e3 * result, *result / results["ris-hil"]))
            print(f"| {points} | {name} | {figures} |")


if __name__ == "__main__":
    main()
