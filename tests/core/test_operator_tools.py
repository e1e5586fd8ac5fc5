import json
import os
import queue
import subprocess
import threading

import numpy as np
import pytest
from support.core import command, rf_is_on, write, write_bench, write_sweep
from support.core import hil as run_hil

import hil
from hil.campaign.operator import TerminalOperator
from hil.rf.propagation import direction


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr("hil.campaign.link_check._MAX_SEARCH_S", 2.0)


def test_doctor_reports_every_broken_device_at_once(tmp_path):
    silent = "".join(
        f'[[simulation.faults.schedule]]\nkind = "lost"\ndevice = "{name}"\ncount = 9999\n'
        for name in ("surface", "receiver")
    )
    report = hil.doctor(write_bench(tmp_path, f"{silent}[camera]\n"))
    failed = [name for name, device in report["devices"].items() if device["problems"]]
    assert not report["ok"] and failed == ["receiver", "surface"]


@pytest.mark.parametrize(("dead_share", "ok"), [(0, True), (1, False)])
@pytest.mark.usefixtures("short_search")
def test_doctor_notices_a_surface_that_acknowledges_but_does_nothing(tmp_path, dead_share, ok):
    report = hil.doctor(write_bench(tmp_path, f"dead_share = {dead_share}"))
    assert report["ok"] == ok
    assert report["devices"]["surface"]["round_trip_ms"] == pytest.approx(6.3, abs=0.2)
    # Thermal noise in 10 kHz, against -10 dBm.
    assert report["devices"]["link"]["noise_db"] == pytest.approx(-174 + 40 + 10, abs=1)


@pytest.mark.parametrize(("dead_share", "ok"), [(0, True), (1, False)])
@pytest.mark.usefixtures("short_search")
def test_doctor_hears_a_distant_link_through_a_beam(tmp_path, dead_share, ok):
    text = f"""
    surface.profile = "pin-32x8"
    geometry.tx = [20, 4, 35]
    simulation = {{ scene.kind = "street", seed = 1, dead_share = {dead_share} }}
    [receiver]
    profile = "keysight-pna"
    start = "27.95 GHz"
    stop = "28.05 GHz"
    points = 256
    if_bandwidth = "1 MHz"
    """
    report = hil.doctor(write(tmp_path / "street.toml", text))
    assert report["ok"] == ok == ("level_through_a_beam_db" in report["devices"]["link"])


def test_doctor_and_a_dry_run_accept_a_replay(tmp_path):
    sweep = write_sweep(tmp_path, "random = 3")
    hil.run_campaign(sweep, write_bench(tmp_path), tmp_path / "run.h5")
    replay = write(tmp_path / "replay.toml", '[replay]\nrun = "run.h5"')
    assert hil.doctor(replay)["ok"] and hil.dry_run(sweep, replay)["points"] == 3


@pytest.mark.parametrize("keys", ["random = 300\nreference_every = 7", "hadamard = true"])
def test_a_dry_run_predicts_points_time_and_size(tmp_path, keys):
    bench, sweep, out = write_bench(tmp_path), write_sweep(tmp_path, keys), tmp_path / "run.h5"
    estimate = hil.dry_run(sweep, bench)
    assert hil.run_campaign(sweep, bench, out)["points"] == estimate["points"]
    with hil.open_run(out) as run:
        assert np.ptp(run.time_s) == pytest.approx(estimate["time_s"], rel=0.1)
    assert out.stat().st_size == pytest.approx(estimate["bytes"], rel=0.1)


@pytest.mark.parametrize(
    "keys", ["random = 64\nrepeats = 20", "random = 3000\nseed = 1", "random = 5"]
)
def test_a_dry_run_predicts_a_stepped_sweep_with_rf_off(tmp_path, keys):
    sweep = write_sweep(tmp_path, f"{keys}\nstepped = true")
    with hil.load_bench(write_bench(tmp_path, "", "pin-32x8", 'frequency = "28 GHz"')) as bench:
        estimate = hil.dry_run(sweep, bench)
        assert not rf_is_on(bench)
        began_s = bench.clock.now()
        hil.run_campaign(sweep, bench, tmp_path / "run.h5")
        assert bench.clock.now() - began_s == pytest.approx(estimate["time_s"], 0.1, 0.005)


def test_references_keep_their_step_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("hil.campaign.patterns._BLOCK_ELEMENTS", 4 * 256)
    sweep = write_sweep(tmp_path, 'random = 10\nreference_every = 3\nprompts = " "')
    hil.run_campaign(sweep, write_bench(tmp_path), tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert "".join(tag[0] for tag in run.tag) == "rppprppprppprpr"


def test_an_enter_pressed_before_a_prompt_does_not_answer_it(monkeypatch, capsys):
    class Terminal:
        lines = queue.Queue()
        readline, isatty = lines.get, lambda self: True

    monkeypatch.setattr("sys.stdin", Terminal())
    monkeypatch.setattr("hil.campaign.operator._DRAIN_S", 0.5)
    Terminal.lines.put("\n")
    asking = threading.Thread(target=TerminalOperator(hil.Control()), args=("Place it.", "place"))
    asking.start()
    while "Place it." not in capsys.readouterr().err:
        asking.join(0.01)
    asking.join(0.1)
    assert asking.is_alive()
    Terminal.lines.put("\n")
    asking.join()


def test_a_steering_sweep_finds_the_receiver_and_keeps_stills(tmp_path):
    rx = (4 * direction(20)).tolist()
    bench = write_bench(tmp_path, f"[simulation.scene]\nrx = {rx}\n[camera]")
    sweep = write_sweep(
        tmp_path, "steering.azimuth = {start = -10, stop = 50, step = 5}\nstills = true"
    )
    hil.run_campaign(sweep, bench, tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert abs(run.response[:, 3]).argmax() == 6
        assert sorted(run.image_names) == sorted(f"camera-{point}" for point in range(13))


def test_init_keeps_existing_files(tmp_path):
    write(tmp_path / "sweep.toml", "mine")
    assert run_hil("init", tmp_path).returncode == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_json_is_utf_8_whatever_the_code_page(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output(command("init", tmp_path / "实验é", "--json"), env=environment)
    assert "实验é" in json.loads(output)["next"]


def test_overwrite_never_replaces_a_commands_own_input(tmp_path):
    samples = write(tmp_path / "s.csv", "cx,cy,beam\n" + "0.1,0.5,1\n0.9,0.5,7\n" * 5)
    done = run_hil("beam", "fit", samples, "--out=s.csv", "--overwrite", cwd=tmp_path)
    assert "named twice" in done.stderr and samples.read_text().startswith("cx")


def test_emulate_serves_another_process_through_link_faults(tmp_path):
    faults = "".join(
        f'[[simulation.faults.schedule]]\nkind = "{kind}"\ndevice = "{device}"\nafter = {at}\n'
        for kind, device, at in [("unplug", "surface", 25), ("drop", "receiver", 150)]
    )
    bench, served = write_bench(tmp_path, faults), tmp_path / "served.toml"
    arguments = command("emulate", bench, "--out", served, "--json")
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as server:
        try:
            assert "127.0.0.1" in json.loads(server.stdout.readline())["receiver"]
            sweep = write_sweep(tmp_path, "random = 50")
            assert hil.run_campaign(sweep, served, tmp_path / "wire.h5")["faults"] >= 2
        finally:
            server.terminate()
    hil.run_campaign(sweep, write_bench(tmp_path), tmp_path / "memory.h5")
    with hil.open_run(tmp_path / "wire.h5") as wire, hil.open_run(tmp_path / "memory.h5") as memory:
        np.testing.assert_allclose(wire.response, memory.response, atol=1e-5)
