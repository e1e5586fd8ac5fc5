"""Logging the wire, packing the log, and replaying it against the drivers."""

import json
import tomllib
import zipfile
from importlib.resources import files

import numpy as np
import pytest
import tomli_w
from support.core import write, write_bench, write_sweep
from typer.testing import CliRunner

import hil
from hil.drivers.wire_log import logging_wire, read_wire_log
from hil.errors import DeviceError, InputError
from hil.sim.serve import emulated
from hil.ui.cli import build

VNA = {"profile": "keysight-pna", "start": 5.5e9, "stop": 5.6e9, "points": 11, "power": -10}
RESOURCE = {"resource": "memory://none"}
BENCH = {"surface": {"profile": "open-source-ris", "port": "none"}, "receiver": VNA | RESOURCE}


def invoke(*arguments):
    return CliRunner().invoke(build(), [str(argument) for argument in arguments])


def measure(bench, out):
    with hil.record(bench, out) as session:
        traces = session.measure(session.bench.model.random_patterns(30, np.random.default_rng(0)))
    with hil.open_run(out) as run:
        return traces, sum(event["kind"] == "fault" for event in run.events)


def test_any_command_logs_and_never_over_an_older_log(tmp_path):
    run = ["run", write_sweep(tmp_path, "random = 2"), "--bench", write_bench(tmp_path)]
    log = ["--log-wire", tmp_path / "wire.jsonl"]
    assert invoke(*run, "--out", tmp_path / "run.h5", *log).exit_code == 0
    events = read_wire_log(log[1])
    said = [event.data for event in events if (event.device, event.step) == ("receiver", "write")]
    assert "*IDN?\n" in said and {event.device for event in events} == {"receiver", "surface"}
    assert (np.diff([event.time_s for event in events]) >= 0).all()
    assert "already exists" in str(invoke(*log, *run, "--dry-run").exception)
    assert invoke(*run, "--dry-run").exit_code == 0 and read_wire_log(log[1]) == events


@pytest.mark.parametrize("wire", [False, True])
def test_a_replay_repeats_the_traces_and_the_faults(tmp_path, hil_wire_replay, wire):
    bench = BENCH | {"receiver": BENCH["receiver"] | {"timeout": 0.5}}
    kinds = [("garbled", "receiver", 60), ("drop", "receiver", 150), ("lost", "surface", 20)]
    schedule = [{"kind": kind, "device": device, "after": after} for kind, device, after in kinds]
    simulation = {"faults": {"schedule": schedule}, "route": "wire" if wire else "memory"}
    with logging_wire(tmp_path / "wire.jsonl"):
        traces, faults = measure(bench | {"simulation": simulation}, tmp_path / "lab.h5")
    again, faults_again = measure(
        hil_wire_replay(tmp_path / "wire.jsonl", bench), tmp_path / "here.h5"
    )
    np.testing.assert_array_equal(again, traces)
    assert faults == faults_again >= 2


@pytest.mark.parametrize(
    ("board", "receiver"),
    [
        ("pin-32x8", {"profile": "nanovna", "port": "none", "frequency": "1 GHz"}),
        ("teensy-codebook", {"profile": "nanovna-v2", "port": "none", "frequency": "1 GHz"}),
        ("openris", {"profile": "librevna", "frequency": "3.5 GHz"} | RESOURCE),
    ],
)
def test_sequence_numbers_are_repeated(tmp_path, hil_wire_replay, board, receiver):
    bench = {"surface": {"profile": board, "port": "socket://127.0.0.1:1"}, "receiver": receiver}
    with logging_wire(tmp_path / "wire.jsonl"):
        found = hil.doctor(bench | {"simulation": {}})["devices"]
    again = hil.doctor(hil_wire_replay(tmp_path / "wire.jsonl", bench))["devices"]
    assert again["link"] == found["link"] and not again["surface"]["problems"]


def test_a_request_that_the_device_never_got_is_an_error(tmp_path, hil_wire_replay):
    with logging_wire(tmp_path / "wire.jsonl"), hil.load_bench(BENCH | {"simulation": {}}):
        pass
    other = BENCH | {"receiver": VNA | RESOURCE | {"points": 12}}
    with pytest.raises(DeviceError, match=r"no write of .*12"):
        hil_wire_replay(tmp_path / "wire.jsonl", other).__enter__()


def test_a_bundle_holds_no_secret_and_replays_by_itself(tmp_path, hil_wire_replay):
    for suffix in (".csv", ".toml"):  # the profile names the table
        profile = tmp_path / f"open-source-ris{suffix}"
        profile.write_bytes((files("hil.firmware_profiles") / profile.name).read_bytes())
    lab = {"surface": {"profile": profile}, "receiver": VNA, "positioner": {}, "camera": {}}
    with emulated(lab) as served:
        tables = tomllib.loads(served.bench_text)
        tables["positioner"]["setup"] = ['SYST:PASS:CEN "hunter1"']
        login = "://admin:hunter2@"
        tables["camera"]["source"] = (
            tables["camera"]["source"].replace("://", login) + "?token=hunter3"
        )
        bench = write(tmp_path / "bench.toml", "# root is hunter4\n" + tomli_w.dumps(tables))
        done = invoke("doctor", bench, "--bundle", tmp_path / "lab.zip", "--json")
    assert done.exit_code == 0, done.output
    profile.unlink()
    with zipfile.ZipFile(tmp_path / "lab.zip") as bundle:
        assert not any(b"hunter" in bundle.read(name) for name in bundle.namelist())
        assert json.loads(bundle.read("versions.json"))["packages"]["numpy"] == np.__version__
        found = json.loads(bundle.read("doctor.json"))["devices"]
    again = hil.doctor(hil_wire_replay(tmp_path / "lab.zip"))
    assert again["ok"] and list(again["devices"]) == ["receiver", "surface", "positioner", "link"]
    assert again["devices"]["link"] == found["link"]


def test_a_bundle_runs_no_code_that_it_names(tmp_path, hil_wire_replay):
    marker = write(tmp_path / "driver.py", "raise SystemExit")
    with zipfile.ZipFile(tmp_path / "lab.zip", "w") as bundle:
        bundle.writestr("wire.jsonl", '{"time_s": 0, "device": "surface", "step": "open"}')
        bundle.writestr("bench.toml", f"[surface]\nprofile = '{marker}:create'")
    with pytest.raises(InputError, match="may not name"):
        hil_wire_replay(tmp_path / "lab.zip")
