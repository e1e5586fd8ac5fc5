import json
import re
import socket
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest
from support.detectors import write_clip

from hil.bench.bench import load_bench
from hil.clock import RealClock
from hil.devices import Context
from hil.drivers.camera import create_camera
from hil.errors import DeviceError, DeviceFault, InputError
from hil.sim.clock import VirtualClock
from hil.sim.emulators.camera_rtsp import RtspServer


def opened(**table):
    camera = create_camera(table, Context("camera", clock=VirtualClock()))
    camera.open()
    return closing(camera)


@pytest.fixture
def clip(tmp_path):
    """Frame n has the grey level 20 n."""
    frames = [np.full((48, 64, 3), 20 * n, np.uint8) for n in range(10)]
    return str(write_clip(tmp_path / "Straße 1.mp4", frames))


def number(frame):
    return round(frame.image.mean() / 20)


def street_bench(tmp_path, route="memory", cameras="[camera]", kind="street"):
    path = tmp_path / "bench.toml"
    path.write_text(
        f'[surface]\nprofile = "pin-32x8"\n{cameras}\n'
        f'[simulation]\nroute = "{route}"\n[simulation.scene]\nkind = "{kind}"\n',
        encoding="utf-8",
    )
    return load_bench(path)


def test_a_real_clip_gives_every_frame_at_its_own_rate(data):
    with opened(source=str(data / "video/person-bicycle-car-detection.gif")) as camera:
        frames = list(iter(camera.read, None))
    assert [frame.sequence for frame in frames] == list(range(41))
    assert frames[-1].image.shape == (270, 480, 3)
    assert frames[-1].captured_s == pytest.approx(40 / 12.5)


def test_a_file_can_loop_and_be_resized(clip):
    with opened(source=clip, loop=True, width=32) as camera:
        frames = [camera.read() for _ in range(12)]
    assert [number(frame) for frame in frames] == [*range(10), 0, 1]
    assert frames[0].image.shape == (24, 32, 3)


@pytest.mark.parametrize(("real_time", "expected"), [(False, 1), (True, 4)])
def test_only_a_file_played_in_real_time_drops_frames(clip, real_time, expected):
    with opened(source=clip, real_time=real_time) as camera:
        camera.read()
        camera.clock.sleep(0.45)
        assert number(camera.read()) == expected


@pytest.mark.parametrize("damaged", [[0], [20], [20, 21, 22]])
def test_damaged_frames_leave_a_gap_and_a_cut_clip_is_an_error(tmp_path, damaged):
    path = tmp_path / "clip.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for n in range(60):
        writer.write(np.full((48, 64, 3), 4 * n, np.uint8))
    writer.release()
    stored = bytearray(path.read_bytes())
    starts = [match.start() for match in re.finditer(b"\xff\xd8\xff", stored)]
    for n in damaged:
        stored[starts[n] : starts[n + 1] - 12] = bytes(starts[n + 1] - 12 - starts[n])
    path.write_bytes(stored)
    with opened(source=str(path)) as camera:
        frames = list(iter(camera.read, None))
    sound = [n for n in range(60) if n not in damaged]
    assert [f.sequence for f in frames] == [round(f.image.mean() / 4) for f in frames] == sound
    assert frames[-1].captured_s == pytest.approx((59 - sound[0]) / 10)
    path.write_bytes(stored[: starts[40]])
    with opened(source=str(path)) as camera, pytest.raises(DeviceError, match="ends after 40"):
        list(iter(camera.read, None))


def test_a_missing_or_wrong_file_says_so(tmp_path):
    (tmp_path / "notes.mp4").write_text("not a video")
    with pytest.raises(DeviceError, match="does not exist"):
        opened(source=str(tmp_path / "absent.mp4"))
    with pytest.raises(DeviceError, match="not a video"):
        opened(source=str(tmp_path / "notes.mp4"))


def test_the_simulated_camera_shows_the_world_at_the_frames_time(tmp_path):
    with street_bench(tmp_path, cameras="[[camera]]\n[[camera]]") as bench:
        for camera in bench.cameras:
            camera.read()
        bench.clock.sleep(1.01)
        for view, camera in enumerate(bench.cameras):
            frame = camera.read()
            assert frame.sequence >= 30
            assert 0 <= bench.clock.now() - frame.captured_s < 1 / 30
            truth = bench.stand_in.scene.render(view, frame.captured_s)
            np.testing.assert_array_equal(frame.image, truth)
        assert camera.read().sequence == frame.sequence + 1


def test_a_simulated_bench_keeps_a_clip_and_refuses_a_fourth_view(tmp_path, clip):
    with street_bench(tmp_path, cameras="[camera]\nsource = 'Straße 1.mp4'") as bench:
        assert [number(bench.cameras[0].read()) for _ in range(3)] == [0, 1, 2]
    with pytest.raises(InputError, match="only 3 cameras"):
        street_bench(tmp_path, cameras="[[camera]]\n" * 4)


@pytest.mark.parametrize("route", ["memory", "wire"])
def test_a_frozen_camera_is_a_fault_that_reopening_cures(tmp_path, route):
    with street_bench(tmp_path, route, "[camera]\ntimeout = 1.5", kind="link") as bench:
        camera = bench.cameras[0]
        before = camera.read()
        assert camera.read().sequence > before.sequence  # a still scene is not a frozen camera
        bench.stand_in.faults.inject("frozen", "camera")
        with pytest.raises(DeviceFault, match="frozen"):
            for _ in range(300):
                camera.read()
        camera.close()
        camera.open()
        assert camera.read().captured_s > before.captured_s + 1.5


def test_a_stream_gives_the_newest_frame_and_survives_a_dropped_connection():
    drop, shown = threading.Event(), []

    def connect():
        drop.clear()
        shown.append([])
        return picture

    def picture(time_s):
        shown[-1].append(time_s)
        return np.full((48, 64, 3), 20 * (len(shown[-1]) % 12), np.uint8)

    with closing(RtspServer(connect, 60, RealClock(), drop.is_set)) as server:
        address = server.address.replace("//", "//admin:hunter2@")
        with closing(create_camera({"source": address, "timeout": 30}, Context())) as camera:
            camera.open()
            assert "hunter2" not in json.dumps(camera.describe())
            first, sent = camera.read(), len(shown[0])
            while len(shown[0]) < sent + 30:
                time.sleep(0.05)
            later = camera.read()
            assert later.sequence > first.sequence + 1
            assert number(later) == (number(first) + later.sequence - first.sequence) % 12
            drop.set()
            while len(shown) < 2 or later.captured_s < shown[1][0]:
                later = camera.read()
    assert len(shown) == 2


def test_the_wire_route_carries_the_streets_picture(tmp_path):
    with street_bench(tmp_path, "wire") as bench:
        frame = bench.cameras[0].read()
        truth = bench.stand_in.scene.render(0, frame.captured_s - bench.stand_in.world.began_s)
    assert bench.cameras[0].live
    assert cv2.PSNR(frame.image[:100], truth[:100]) > 28  # the houses, which stand still


@pytest.mark.parametrize("url", ["rtsp://me:hunter2@{}/1", "http://{}/v?user=me&pwd=hunter2"])
def test_a_password_reaches_no_error_and_no_log(url, capfd):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        source = url.format(f"127.0.0.1:{refusing.getsockname()[1]}")
        with pytest.raises(DeviceFault, match="Check the address") as error:
            create_camera({"source": source}, Context()).open()
    assert "hunter2" not in str(error.value) + "".join(capfd.readouterr())


def test_an_absent_device_says_what_to_check():
    with pytest.raises(DeviceFault, match="Check its cable"):
        create_camera({"source": "/dev/v4l/by-id/no-such-camera"}, Context()).open()
