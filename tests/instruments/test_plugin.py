"""The example of docs/adding-a-driver.md, taken from that page and found by entry point."""

import re
import sys
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support.instruments import simulated
from support.instruments_pna import Server

from hil import load_bench, open_run, record
from hil.bench.file import BenchFile
from hil.errors import InputError
from hil.files.plugins import installed
from hil.sim.simulation import Simulation

PAGE = Path(__file__).parents[2] / "docs" / "adding-a-driver.md"
BOARD = '[surface]\nprofile = "open-source-ris"\n'


@pytest.fixture
def receiver_table(tmp_path, monkeypatch):
    project, module, table = re.findall(r"```\w+\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    (tmp_path / "acme_meter.py").write_text(module)
    (info := tmp_path / "acme_meter-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme-meter\nVersion: 1.0\n")
    ((name, target),) = tomllib.loads(project)["project"]["entry-points"]["hil.drivers"].items()
    (info / "entry_points.txt").write_text(f"[hil.drivers]\n{name} = {target}\n")
    monkeypatch.syspath_prepend(tmp_path)
    installed.cache_clear()
    yield table
    installed.cache_clear()
    sys.modules.pop("acme_meter", None)


class Meter:
    """Reads -60 dBm, plus a tenth of a decibel for each element that is on."""

    def __init__(self, simulation):
        self.simulation, self.level_dbm = simulation, None

    def answer(self, line):
        if line == "INIT;*OPC?":
            self.level_dbm = -60 + self.simulation.world.pattern(float("inf")).sum() / 10
        replies = {"*IDN?": "ACME,PM1,7,1.0", "SYST:ERR?": '0,"No error"', "SENS:FREQ?": 5.53e9}
        reply = (replies | {"INIT;*OPC?": 1, "FETC?": self.level_dbm}).get(line)
        return b"" if reply is None else f"{reply}\n".encode()


def test_the_example_measures_a_sweep(receiver_table, tmp_path):
    simulation = Simulation(BenchFile.parse(f'{BOARD}[simulation]\nroute = "wire"', Path("b.toml")))
    with closing(simulation), closing(Server(Meter(simulation))) as server:
        table = re.sub("TCPIP0.*SOCKET", server.resource, receiver_table)
        (path := tmp_path / "bench.toml").write_text(
            f"{BOARD}port = '{simulation.attach()[0].table['port']}'\n{table}"
        )
        with load_bench(path) as bench, record(bench, tmp_path / "run.h5") as session:
            shown = bench.model.random_patterns(5, np.random.default_rng(0))
            session.measure(shown)
    with open_run(tmp_path / "run.h5") as run:
        level_dbm = 20 * np.log10(np.abs(run.response[:][:, 0]))
    np.testing.assert_allclose(level_dbm, -60 + shown.sum(axis=(1, 2)) / 10, atol=1e-4)


def test_its_profile_is_suggested_and_not_simulated(receiver_table):
    with pytest.raises(InputError, match='Did you mean "acme-meter"'):
        simulated("acme-metre", "")
    with pytest.raises(InputError, match="no emulator"):
        simulated("acme-meter", "")
