import os
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import platformdirs
import pytest
import zmq
from support.core import write_bench, write_sweep
from support.net import eventually

from hil import open_run, run_campaign
from hil.bench.file import BenchFile
from hil.control import Control
from hil.errors import InputError, Stopped
from hil.net.live import find_run, request, serve_run
from hil.net.messages import Message
from hil.net.registry import live_runs
from hil.net.sockets import connect


def test_a_late_watcher_gets_the_newest_of_each_topic(tmp_path):
    with serve_run(
        tmp_path / "run.h5", Control(), BenchFile.parse("", tmp_path / "bench.toml")
    ) as listener:
        listener(Message("odd", {"no wire form": object()}))
        for index in range(1000):
            listener(Message("run.point", {"index": index}, {"response": np.ones(3)}))
            listener(Message("run.event", {"kind": "fault", "point": index}))
        listener(Message("run.start", {"total": 1000}))
        with connect(zmq.SUB, find_run(tmp_path / "bench.toml").feed) as feed:
            heard = [feed.receive(30) for _ in range(5)]
    bodies = {message.topic: message.body for message in heard}
    assert heard[0].topic == "run.start"
    assert bodies["run.point"] == {"index": 999}
    assert (bodies["run.log"]["faults"], bodies["run.log"]["events"][-1]["point"]) == (1000, 999)
    with pytest.raises(InputError, match="no such run is going on"):
        find_run(tmp_path / "run.h5")


def test_requests_need_the_secret_and_make_sense(tmp_path):
    control, path = Control(), tmp_path / "run.h5"
    with serve_run(path, control, BenchFile.parse("", tmp_path / "bench.toml")):
        entries = platformdirs.user_state_path("ris-hil").glob("live/*.json")
        assert os.name == "nt" or {entry.stat().st_mode & 0o777 for entry in entries} == {0o600}
        with pytest.raises(InputError, match="wrong secret"):
            request(msgspec.structs.replace(find_run(path), secret="guess"), "stop")
        with pytest.raises(InputError, match="cx"):
            request(path, "steer", cx=1.5, cy=0.5)
        assert not control.stopped and control.requests.empty()
        request(path, "steer", cx=0.25, cy=0.5, camera=1)
        assert control.requests.get() == {"steer": {"cx": 0.25, "cy": 0.5, "camera": 1, "user": 0}}


def test_a_run_is_paused_continued_and_stopped_from_outside(tmp_path):
    bench, out = write_bench(tmp_path, "real_time = true"), tmp_path / "run.h5"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_campaign, write_sweep(tmp_path, "random = 99999"), bench, out)
        eventually(lambda: any(run.run == str(out) for run in live_runs()))
        for action, rf_on in (("state", True), ("pause", False), ("continue", True)):
            request(out, action)
            eventually(lambda rf_on=rf_on: request(out, "state")["rf_on"] == rf_on)
        request(bench, "stop")
        with pytest.raises(Stopped):
            running.result()
    with open_run(out) as run:
        assert [event["kind"] for event in run.events] == ["pause", "continue"]
