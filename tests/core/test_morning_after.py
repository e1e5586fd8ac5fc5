import html
import json
import re
import shutil
from datetime import date, timedelta

import h5py
import numpy as np
import pytest
from support import core
from support.core import write, write_bench, write_sweep

import hil
from hil.errors import Stopped
from hil.sim.serve import emulated


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    bench, sweep = write_bench(folder), write_sweep(folder, "random = 6")
    hil.run_campaign(sweep, bench, folder / "a.h5", note="Old <b>cable</b>")
    lossy = write(folder / "lossy.toml", bench.read_text() + "cable_gain = -6\n")
    write(lossy, lossy.read_text().replace("10 kHz", "1 kHz"))
    hil.run_campaign(sweep, lossy, folder / "deep" / "b.h5", note="new cable")
    with pytest.raises(Stopped), hil.record(bench, folder / "c.h5") as session:
        session.measure(np.zeros((16, 16)))
        raise Stopped
    with h5py.File(folder / "theirs.h5", "w") as file:
        file["x"] = 1
    shutil.copy(folder / "a.h5", folder / "cut.h5")
    with (folder / "cut.h5").open("rb+") as file:
        file.truncate(5000)
    return folder


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ({}, "abc"),
        ({"job": "sweep"}, "ab"),
        ({"note": "OLD"}, "a"),
        ({"board": "source-ris", "since": date.today() - timedelta(1)}, "abc"),
        ({"board": "teensy"}, ""),
        ({"until": date.today() - timedelta(2)}, ""),
    ],
)
def test_runs_are_found(folder, wanted, names):
    found = hil.list_runs(folder, **wanted)
    assert "".join(entry["run"][-4] for entry in found["runs"]) == names
    assert len(found["unreadable"]) == 1 and "cut.h5" in found["unreadable"][0]


def test_the_commands_print_them(folder):
    lines = core.hil("list", folder, "--note", "new").stdout.splitlines()
    assert len(lines) == 2 and re.search(r"b\.h5 .* sweep +finished +6 .* new cable$", lines[1])
    info = json.loads(core.hil("info", folder / "c.h5", "--json").stdout)
    assert (info["status"], info["arrays"]["states"]) == ("stopped", [1, 16, 16])


def body_of(page):
    return page.read_text("utf-8").partition("<body>")[2]


def test_two_runs_are_overlaid_and_their_difference_named(folder):
    body = body_of(hil.write_comparison(folder / "a.h5", folder / "deep" / "b.h5"))
    assert re.search(r"if_bandwidth\w*</td><td>10000</td><td>1000<", body)
    assert "The campaigns are the same" in body and html.escape("<b>cable") in body
    median_db = re.search(r"B less A, median</dt><dd>(\S+) dB", body)[1]
    assert float(median_db) == pytest.approx(-6, abs=0.05)


def test_a_simulation_beside_real_devices_is_one_difference(folder, tmp_path):
    with emulated(folder / "bench.toml") as served:
        real = write(tmp_path / "real.toml", served.bench_text.replace("10 kHz", "1 kHz"))
        hil.run_campaign(folder / "sweep.toml", real, tmp_path / "real.h5")
    body = body_of(hil.write_comparison(tmp_path / "real.h5", folder / "a.h5"))
    differences = re.search(r"The benches differ in: (.*?)\. ", body)[1].split(", ")
    assert len(differences) == 2 and "if_bandwidth" in "".join(differences)


def test_a_stopped_runs_report_says_that_it_is_partial(folder):
    assert "partial: it was stopped after 1 point," in body_of(hil.write_report(folder / "c.h5"))
