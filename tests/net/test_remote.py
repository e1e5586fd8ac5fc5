import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from support.core import SPAN, command, hil, write, write_bench, write_sweep, wrong_rows
from support.net import Outsider, eventually, far_bench, write_controller

from hil import load_bench, open_run, record, run_campaign
from hil.beam.detectors.create import create_detector
from hil.beam.detectors.remote import RemoteDetector, detector_offers
from hil.beam.detectors.settings import DetectorSettings
from hil.devices import (
    Context,
    Frame,
    RememberingReceiver,
    Source,
    SteppingSurface,
    TriggeredReceiver,
)
from hil.errors import DeviceError, DeviceFault
from hil.net import node
from hil.net.keys import make_keys
from hil.net.messages import Message
from hil.net.remote import create_device
from hil.net.service import Offer
from hil.net.sockets import bind

FAULTS = "[simulation.faults]\nrates = { reboot = 0.02, stale = 0.03, invalid = 0.03 }"


def remote(far, role, **context):
    table = {"remote": far.address, "timeout": 20}
    return closing(create_device(role, table, Context(role, **context)))


def test_a_sweep_with_faults_runs_unchanged_over_curve(tmp_path):
    bench, out = write_bench(tmp_path, FAULTS, "pin-32x8"), tmp_path / "run.h5"
    with far_bench(bench, make_keys(tmp_path / "keys")["node"]) as far:
        controller = write_controller(tmp_path, far.node.address, each='keys = "keys/controller"')
        sweep = write_sweep(tmp_path, "random = 40\npowers = [-10, -5]")
        summary = run_campaign(sweep, controller, out)
        assert not far.rf_on
    assert (summary["points"], wrong_rows(out, bench)) == (80, [])
    assert summary["faults"] > 0
    with open_run(out) as run:
        assert run.power_dbm.tolist() == [-10] * 40 + [-5] * 40
    secret = (tmp_path / "keys/controller/controller.key_secret").read_text().split('"')[3]
    assert secret.encode() not in out.read_bytes()


@pytest.mark.parametrize("surface", ["open-source-ris", "pin-32x8"])
def test_a_remote_device_can_do_what_the_real_one_can_and_no_more(tmp_path, surface):
    bench = write_bench(tmp_path, surface=surface)
    with (
        far_bench(bench) as far,
        load_bench(bench) as near,
        load_bench(write_controller(tmp_path, far.node.address)) as away,
    ):
        for name, device in near.devices.items():
            for protocol in (Source, SteppingSurface, TriggeredReceiver, RememberingReceiver):
                assert isinstance(away.devices[name], protocol) == isinstance(device, protocol)
        np.testing.assert_equal(away.receiver.frequencies_hz, near.receiver.frequencies_hz)
        np.testing.assert_equal(away.model.positions_m, near.model.positions_m)
        np.testing.assert_equal(away.model.states.values, near.model.states.values)


def test_a_stepped_sweep_on_a_turntable(tmp_path):
    bench = write_bench(
        tmp_path, '[positioner]\nprofile = "scpi"', "pin-32x8", 'frequency = "28 GHz"'
    )
    with far_bench(bench) as far:
        controller = write_controller(
            tmp_path, far.node.address, ("surface", "receiver", "positioner")
        )
        sweep = write_sweep(tmp_path, "random = 20\nstepped = true\nangles = [1, 0]")
        run_campaign(sweep, controller, tmp_path / "run.h5")
    with open_run(tmp_path / "run.h5") as run:
        assert run.angle_deg.round().tolist() == [1] * 20 + [0] * 20
    assert set(wrong_rows(tmp_path / "run.h5", bench)) <= set(range(20))  # judged at 0 degrees


def test_boards_on_a_node_tile_as_they_do_there(tmp_path):
    boards = '[[surface]]\nprofile = "pin-32x8"\ntile = [{}, 0]\nrotation = {}\n'
    bench = write(
        tmp_path / "b.toml",
        boards.format(1, 180) + boards.format(0, 0) + "[simulation]\n",
    )
    with far_bench(bench) as far:
        controller = write(tmp_path / "c.toml", f'[[surface]]\nremote = "{far.node.address}"\n' * 2)
        with load_bench(controller) as away, record(away, tmp_path / "run.h5") as session:
            (pattern,) = away.model.random_patterns(1, np.random.default_rng(0))
            session.hold(pattern)
        np.testing.assert_equal(far.simulation.world.pattern(np.inf), pattern)


def test_one_controller_at_a_time_and_the_lower_power_limit_holds(tmp_path):
    with far_bench(write_bench(tmp_path, "[limits]\nmax_power = -3")) as far:
        with remote(far.node, "receiver") as first, remote(far.node, "receiver") as second:
            first.open()
            first.set_rf(True)
            with pytest.raises(DeviceError, match="in use by another controller"):
                second.open()
            assert far.rf_on
            with pytest.raises(DeviceError, match="limit"):
                first.set_power(-2)
        assert not far.rf_on
        with remote(far.node, "receiver", max_power_dbm=-8) as careful:
            careful.open()
            with pytest.raises(DeviceError, match="limit"):
                careful.set_power(-7)
        with (
            remote(far.node, "receiver", max_power_dbm=-20) as timid,
            pytest.raises(DeviceError, match="limit"),
        ):
            timid.open()


def test_a_repeated_command_is_done_once_and_nonsense_never_reaches_the_board(tmp_path):
    with far_bench(write_bench(tmp_path)) as far:
        with closing(Outsider(far.node, "receiver")) as client:
            assert client.call("measure").topic == "fault"
            client.call("open")
            first, again = client.call("measure", id=5), client.call("measure", id=5)
            fresh = client.call("measure", id=6)
            traces = [reply.arrays["response"].tobytes() for reply in (first, again, fresh)]
            assert traces[0] == traces[1] != traces[2]
            client.send("set_rf", on=True, id=4)  # overtaken on its way
            assert client.call("measure", id=7).body["id"] == 7
            assert not far.rf_on
        with closing(Outsider(far.node, "surface")) as client:
            client.call("open")
            for states in (np.full((16, 16), 2, np.uint8), np.ones((16, 16)), np.ones(9, np.uint8)):
                assert client.call("switch", {"states": states}).topic == "error"
            assert client.call("__init__").topic == "error"
        assert not far.simulation.world.pattern(np.inf).any()
        assert far.node.directory()["dropped"] == 4


def test_rf_goes_off_in_the_middle_of_a_long_sweep(tmp_path):
    bench = write_bench(tmp_path, sweep=SPAN.replace("11", "1001"))
    write(bench, bench.read_text().replace("10 kHz", "10 Hz"))  # 100 s
    with far_bench(bench) as far, closing(Outsider(far.node, "receiver")) as client:
        client.call("open")
        client.call("set_rf", on=True)
        client.send("measure")
        eventually(lambda: not far.rf_on)
        assert client.reply().topic == "fault"


def test_a_node_that_ends_switches_off_and_its_controller_hears_of_it(tmp_path):
    with ExitStack() as cleanup:
        with far_bench(write_bench(tmp_path)) as far:
            table = {"remote": far.node.address}
            receiver = cleanup.enter_context(closing(create_device("receiver", table, Context())))
            receiver.open()
            receiver.set_rf(True)
        assert not far.rf_on
        with pytest.raises(DeviceFault, match="no reply"):
            receiver.acquire()


def test_the_beam_loop_runs_on_a_remote_camera_board_and_detector(tmp_path):
    street = '[camera]\nwidth = 320\nheight = 180\n[simulation.scene]\nkind = "street"'
    bench = write(
        tmp_path / "street.toml",
        f'[surface]\nprofile = "pin-32x8"\n[receiver]\nprofile = "keysight-pna"\n{street}',
    )
    with far_bench(bench) as far, node.serve(detector_offers(DetectorSettings())) as stage:
        controller = write_controller(tmp_path, far.node.address, ("surface", "receiver", "camera"))
        campaign = f'[beam]\nframes = 15\n[beam.detector]\nremote = "{stage.address}"'
        run_campaign(write(tmp_path / "beam.toml", campaign), controller, tmp_path / "run.h5")
    with open_run(tmp_path / "run.h5") as run:
        decisions = list(run.notes("decision"))
        assert len(decisions) == 15 and len(run) > 0
        assert any(decision["tracks"] for decision in decisions)


def test_no_point_is_measured_after_a_generator_switched_itself_off(tmp_path):
    bench = write(
        tmp_path / "bench.toml",
        '[surface]\nprofile = "pin-32x8"\n'
        '[source]\nprofile = "rs-generator"\nfrequency = "28 GHz"\npower = 10\n'
        '[receiver]\nprofile = "rs-fsw"\nfrequency = "28 GHz"\nmeasure = "power"\n'
        "[simulation]\nnoise_figure = 0\n",
    )
    with far_bench(bench) as far:
        roles = ("surface", "receiver", "source")
        with (
            load_bench(write_controller(tmp_path, far.node.address, roles)) as away,
            record(away, tmp_path / "run.h5") as session,
        ):
            before = session.measure(np.zeros(away.model.shape, int))
            away.source._link.heartbeat.stop()
            eventually(lambda: not far.rf_on)
            after = session.measure(np.zeros(away.model.shape, int))
    np.testing.assert_allclose(after, before, rtol=0.05)


def test_frame_ages_are_true_when_the_clocks_differ(monkeypatch):
    ahead = SimpleNamespace(perf_counter=lambda: time.perf_counter() + 5000)
    monkeypatch.setattr(node, "time", ahead)
    image = np.tile(np.arange(64, dtype=np.uint8)[:, None], (48, 1, 3))
    camera = SimpleNamespace(
        open=lambda: None,
        close=lambda: None,
        describe=lambda: {"identity": "", "settings": {}},
        read=lambda: Frame(image, ahead.perf_counter() - 100, 7),
        live=True,
        frame_rate_hz=30,
    )
    with (
        node.serve([Offer("camera", "camera", lambda _: camera)]) as served,
        remote(served, "camera") as away,
    ):
        away.open()
        asked_s, frame, given_s = time.perf_counter(), away.read(), time.perf_counter()
    doubt_s = away.describe()["round_trip_s"] / 2 + 1e-3
    assert asked_s - doubt_s <= frame.captured_s + 100 <= given_s + doubt_s
    assert frame.sequence == 7 and np.abs(frame.image - image.astype(int)).max() <= 2


def test_a_remote_detector_finds_what_a_local_one_does():
    import cv2

    image = np.full((240, 320, 3), 255, np.uint8)
    tags = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
    image[40:120, 200:280] = cv2.aruco.generateImageMarker(tags, 17, 80)[..., None]
    frame, settings = Frame(image, 3.5, 0), DetectorSettings(kind="aruco")
    with (
        node.serve(detector_offers(settings, cameras=2)) as served,
        closing(RemoteDetector(served.address, None, camera=1, patience_s=0)) as detector,
    ):
        boxes, captured_s = detector.detect(frame)
    assert captured_s == 3.5 and len(boxes) == 1
    np.testing.assert_allclose(boxes, create_detector(settings).detect(frame).boxes, atol=0.01)


def test_a_silent_node_or_a_missing_device_says_what_to_check(tmp_path):
    with bind(zmq.ROUTER) as silent:
        device = create_device("receiver", {"remote": silent.address, "timeout": 0.1}, Context())
        with pytest.raises(DeviceFault, match=r"no reply from the node.*hil serve"):
            device.open()
    with (
        far_bench(write_bench(tmp_path)) as far,
        remote(far.node, "camera") as camera,
        pytest.raises(DeviceError, match=r"no camera\. It offers: receiver, surface"),
    ):
        camera.open()


def test_a_node_that_starts_late_is_waited_for(tmp_path, caplog):
    def open_bench(path):
        with load_bench(path):
            pass

    with bind(zmq.ROUTER) as late, ThreadPoolExecutor(1) as background:
        text = f'[surface]\nremote = "{late.address}"\ntimeout = 0.01\n[limits]\npatience = 90'
        opening = background.submit(open_bench, write(tmp_path / "bench.toml", text))
        eventually(lambda: "Waiting up to" in caplog.text)
        time.sleep(1)  # far longer than three tries take
        assert late.receive(30).topic == "hello"
        late.send(Message("ok", {"devices": {"camera": {"role": "camera", "port": 0}}}))
        with pytest.raises(DeviceError, match="It offers: camera"):
            opening.result()


def test_the_documented_client_measures_through_hil_serve(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "messages.md").read_text("utf-8")
    (client,) = re.findall(r"```python\n(# client\.py\n.*?)```", manual, re.DOTALL)
    assert "hil" not in client
    bench = write_bench(tmp_path)
    assert "needs keys" in hil("serve", bench, "--listen", "tcp://*:7400").stderr
    arguments = command("serve", bench, "--listen", "tcp://127.0.0.1:*")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            printed = subprocess.check_output([sys.executable, "-c", client, address], text=True)
        finally:
            server.terminate()
    with closing(load_bench(bench)) as near:
        truth = [
            near.stand_in.world.s21_of(np.full((16, 16), s), np.array([5.5e9]), 0) for s in (0, 1)
        ]
    np.testing.assert_allclose(list(map(complex, printed.split())), np.ravel(truth), atol=5e-6)
