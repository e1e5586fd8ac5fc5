"""The camera driver against a real RTSP server and a real encoder."""

import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hil.devices import Context
from hil.drivers.camera import create_camera
from hil.errors import DeviceFault


def test_a_still_scene_is_alive_until_its_server_goes(require):
    for needed in ("girepository-1.0/GstRtspServer-1.0.typelib", "gstreamer-1.0/libgstx264.so"):
        require(any(Path("/usr/lib").glob(f"*/{needed}")), "needs GStreamer's RTSP server and x264")
    command = ["/usr/bin/python3", "-I", Path(__file__).with_name("h264_camera.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        table = {"source": run.stdout.readline().strip(), "timeout": 2}
        with closing(create_camera(table, Context("camera"))) as camera:
            camera.open()
            frames = [camera.read() for _ in range(20)]
            run.stdin.close()
            with pytest.raises(DeviceFault, match="no frame came"):
                for _ in range(300):
                    camera.read()
    assert np.array_equal(frames[-1].image, frames[-2].image)
    assert frames[-1].sequence - frames[0].sequence >= 19
    # The colour bars begin white, yellow and cyan.
    bars = frames[-1].image[10, [10, 34, 57]] > 128
    assert bars.tolist() == [[True, True, True], [False, True, True], [True, True, False]]
