"""The [control] job, driven as another program would drive it."""

import json
import queue
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zmq
from hypothesis import given, settings
from hypothesis import strategies as st
from support import core
from support.core import rf_is_on, write_bench, wrong_rows

import hil
from hil.campaign.outside.responder import Responder
from hil.errors import InputError, Stopped
from hil.net.keys import load_keys, make_keys
from hil.rf import codebooks

PATTERN = np.random.default_rng(0).integers(2, size=(16, 16))
HEX = f"0x{int(''.join(map(str, PATTERN.ravel())), 2):064X}"
CODEBOOK = {"steering": {"azimuth": [-20, 0, 20]}}


@contextmanager
def serving(folder, more="", **keys):
    """A running job, which the block must end."""
    events, control, out = queue.Queue(), hil.Control(), folder / "run.h5"
    campaign = {"control": {"listen": "127.0.0.1:0", **keys}}

    def listen(message):
        if message.topic == "run.event" and message.body["kind"] in ("listen", "client"):
            events.put(message.body["text"])

    with hil.load_bench(write_bench(folder, more)) as bench, ThreadPoolExecutor(1) as pool:
        run = pool.submit(
            hil.run_campaign, campaign, bench, out, control=control, listeners=[listen]
        )
        run.add_done_callback(lambda done: events.put(repr(done.exception())))
        ports = list(map(int, re.findall(r"127.0.0.1:(\d+)", text := events.get(timeout=60))))
        assert ports, text
        try:
            yield SimpleNamespace(bench=bench, ports=ports, events=events, out=out, control=control)
            run.result(timeout=60)
        finally:
            control.stop()


@contextmanager
def client(port):
    with socket.create_connection(("127.0.0.1", port), 60) as link, link.makefile("rw") as lines:

        def ask(do, **keys):
            print(json.dumps({"do": do, **keys}), file=lines, flush=True)
            return json.loads(lines.readline())

        yield ask


def trace_of(reply):
    return np.array(reply["re"]) + 1j * np.array(reply["im"])


def test_every_request_is_carried_out_and_recorded(tmp_path):
    with serving(tmp_path, "[positioner]", codebook=CODEBOOK) as job, client(job.ports[0]) as ask:
        model, world = job.bench.model, job.bench.stand_in.world
        beams = codebooks.steering(model, 5.55e9, [-1.0, 0.0, 1.5], [30, 20])
        focused = codebooks.focusing(model, 5.55e9, [-1.0, 0.0, 1.5], np.array([[0.5, 0.2, 2]]))
        assert ask("read", id="a")["id"] == "a" and ask("read")["pattern"] is None
        settings = [
            ("set", {"pattern": HEX}),
            ("set", {"pattern": (1 - PATTERN).tolist()}),
            ("steer", {"azimuth": 30}),
            ("beam", {"beam": 2}),
            ("focus", {"at": [0.5, 0.2, 2]}),
        ]
        shown, replies = [PATTERN, 1 - PATTERN, *beams, *focused], []
        for (do, keys), pattern in zip(settings, shown, strict=True):
            assert ask(do, **keys)["ok"] and ask("note", values={"rsrp": -80})["ok"]
            np.testing.assert_array_equal(world.pattern(np.inf), pattern)
            replies.append(ask("measure", label=do))
        assert rf_is_on(job.bench) and ask("rf_off")["ok"] and not rf_is_on(job.bench)
        assert ask("move", position=15)["positions"] == {"positioner": 15}
        assert ask("power", dbm=-20)["power_dbm"] == -20
        assert ask("measure", pattern=HEX)["pattern"] == HEX == ask("read")["pattern"]
        assert ask("end") == {"ok": True}
    with hil.open_run(job.out) as run:
        np.testing.assert_array_equal(run.held_states[:], shown)
        np.testing.assert_array_equal(run.response[:5], list(map(trace_of, replies)))
        assert run.held_at_notes("note").tolist() == [0, 1, 2, 3, 4]
        assert (run.beam[3], run.beam_azimuth_deg[2], run.label[4]) == (2, 30, "focus")
        assert (run.angle_deg[5], run.power_dbm[5], run.status) == (15, -20, "finished")
    assert wrong_rows(job.out, tmp_path / "bench.toml") == [5]  # the one at 15 degrees


def test_faults_are_survived(tmp_path):
    with serving(tmp_path) as job, client(job.ports[0]) as ask:
        for number, kind in enumerate(["lost", "garbled", "reboot", "unplug"] * 2):
            job.bench.stand_in.faults.inject(kind, "surface")
            assert ask("measure", pattern=np.roll(PATTERN, number).tolist())["point"] == number
        ask("end")
    assert hil.run_info(job.out)["faults"] and wrong_rows(job.out, tmp_path / "bench.toml") == []


def test_bad_requests_are_refused_and_change_nothing(tmp_path):
    refused = [
        ("stear", {}, "steer, focus"),
        ("steer", {"azimuth": 120}, "90"),
        ("steer", {"azimuth": 1, "elevaton": 2}, "elevaton"),
        ("steer", {"azimuth": 1, "surface": "wall"}, "no surface"),
        ("set", {"pattern": HEX[:-1]}, "63 hex digits"),
        ("set", {"pattern": [[0, 1], [0]]}, "no pattern"),
        ("set", {"pattern": [2] * 256}, "states 0 to 1"),
        ("set", {"pattern": [None] * 256}, "states 0 to 1"),
        ("focus", {"at": [0, 0, -1]}, "in front"),
        ("beam", {"beam": 0}, "codebook"),
        ("move", {"position": 5}, "positioner"),
        ("power", {"dbm": 5}, "limit"),
        ("power", {"dbm": -900}, "refused"),
        ("note", {"kind": "a/b"}, "cannot name"),
        ("note", {"values": {"a": json.loads("[" * 99 + "]" * 99)}}, "nested"),
    ]
    with serving(tmp_path, "[limits]\nmax_power = 0") as job, client(job.ports[0]) as ask:
        before = ask("measure", pattern=HEX)
        for do, keys, words in refused:
            reply = ask(do, **keys)
            assert not reply["ok"] and words in reply["error"], reply
        assert (after := ask("measure"))["pattern"] == HEX
        assert after["level_db"] == pytest.approx(before["level_db"], abs=0.5)
        assert ask("read")["power_dbm"] == -10
        ask("end")


def test_no_request_ends_the_run_by_mistake(tmp_path):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
    values = st.recursive(leaves, st.lists, max_leaves=6)
    keys = ["pattern", "surface", "azimuth", "at", "beam", "position", "axis", "label", "kind"]
    kinds = ["set", "steer", "focus", "beam", "move", "measure", "note"]

    @settings(max_examples=4 * settings().max_examples)
    @given(st.sampled_from(kinds), st.dictionaries(st.sampled_from(keys), values, max_size=1))
    def ask(do, given):
        reply = responder.answer({"do": do, **given})
        assert reply["ok"] or reply["error"]

    with hil.record(write_bench(tmp_path, "[positioner]"), tmp_path / "run.h5") as session:
        responder = Responder(session, lambda surface: 5.5e9)
        ask()


def test_rf_goes_off_with_the_client_and_other_text_closes_the_connection(tmp_path):
    with pytest.raises(Stopped), serving(tmp_path) as job:
        with client(job.ports[0]) as ask:
            assert ask("measure")["ok"] and rf_is_on(job.bench)
        assert "gone" in job.events.get(timeout=60) and not rf_is_on(job.bench)
        with socket.create_connection(("127.0.0.1", job.ports[0]), 60) as form:
            form.sendall(b'POST / HTTP/1.1\r\nHost: localhost\r\n\r\n{"do": "measure"}\n')
            assert form.recv(100) == b""
        with client(job.ports[0]) as ask:
            assert ask("read")["points"] == 1
        job.control.stop()


def test_a_resumed_run_listens_again(tmp_path):
    with pytest.raises(Stopped), serving(tmp_path) as job, client(job.ports[0]) as ask:
        ask("measure", pattern=HEX)
        job.control.stop()

    def carry_on(message):
        if message.topic == "run.event" and message.body["kind"] == "listen":
            link.connect(("127.0.0.1", int(message.body["text"].rpartition(":")[2])))
            link.sendall(b'\xef\xbb\xbf{"do": "measure"}\r\n{"do": "end"}\n')

    with socket.socket() as link:
        assert hil.resume(job.out, listeners=[carry_on])["points"] == 2


def test_zeromq_with_keys(tmp_path):
    folders = make_keys(tmp_path / "keys")
    keys = {"listen": None, "listen_zmq": "tcp://127.0.0.1:*", "keys": folders["node"]}
    with serving(tmp_path, **keys) as job, zmq.Context() as context:
        own = load_keys(folders["controller"])

        def connected(with_keys):
            link = context.socket(zmq.REQ)
            link.linger, link.rcvtimeo = 0, 60_000
            if with_keys:
                link.curve_publickey, link.curve_secretkey = own.public, own.secret
                link.curve_serverkey = own.trusted[0]
            link.connect(f"tcp://127.0.0.1:{job.ports[0]}")
            return link

        with connected(True) as link:
            link.send(b"measure")
            assert not link.recv_json()["ok"]
            link.send_json({"do": "measure", "pattern": HEX})
            assert len(link.recv_json()["re"]) == 11 and rf_is_on(job.bench)
        assert "gone" in job.events.get(timeout=60) and not rf_is_on(job.bench)
        with connected(False) as link:
            link.send_json({"do": "measure"})
            assert not link.poll(200)
        with connected(True) as link:
            link.send_json({"do": "end"})
            assert link.recv_json()["ok"]
    assert hil.run_info(job.out)["points"] == 1


def test_an_address_is_checked_before_there_is_a_run(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for keys, words in [
            ({"listen": "0.0.0.0:7500"}, "only on loopback"),
            ({"listen_zmq": "tcp://0.0.0.0:7500"}, "needs keys"),
            ({"listen": "seven"}, "write the address"),
            ({"listen": f"127.0.0.1:{taken.getsockname()[1]}"}, "Cannot listen"),
        ]:
            with pytest.raises(InputError, match=words):
                hil.run_campaign({"control": keys}, write_bench(tmp_path), tmp_path / "run.h5")
    assert not list(tmp_path.glob("*run*"))


def test_what_follows_the_last_point_is_vouched_for_while_the_client_idles(tmp_path):
    with serving(tmp_path) as job, client(job.ports[0]) as ask:
        for _ in range(3):
            ask("measure")
        job.bench.clock.sleep(1.0)
        ask("note", text="an hour later")
        with hil.open_run(job.out) as run:
            assert (len(run), len(list(run.notes("note")))) == (3, 1)
        ask("end")


def test_the_manuals_matlab_example_under_octave(tmp_path, require):
    require(shutil.which("octave-cli"), "Octave is not installed")
    assert core.hil("matlab", tmp_path).returncode == 0
    manual = (Path(__file__).parents[2] / "docs" / "control.md").read_text("utf-8")
    example = re.search(r"```matlab\n(.*?)```", manual, re.DOTALL)[1]
    ours = """
        pattern = zeros(ris.shape); pattern(1, 2) = 1; ris.set(pattern);
        try, ris.steer(200); catch refusal, disp(refusal.identifier); end
        trace = ris.measure('label', 'é'); fprintf('%.9g %.9g\\n', real(trace(2)), imag(trace(2)));
        ris.finish();
    """
    with serving(tmp_path) as job:
        script = example.replace("RisHil();", f"RisHil({job.ports[0]});").replace(
            "ris.finish();", ours
        )
        core.write(tmp_path / "example.m", script)
        done = subprocess.run(["octave-cli", "-qf", "example.m"], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr
    *_, refusal, value = done.stdout.decode().splitlines()
    with hil.open_run(job.out) as run:
        assert run.beam_azimuth_deg[:13].tolist() == list(range(-60, 61, 10))
        assert np.argwhere(run.states[13]).tolist() == [[0, 1]] and run.label[13] == "é"
        assert complex(*map(float, value.split())) == pytest.approx(run.response[13, 1])
        assert next(run.notes("note"))["rsrp_dbm"] == -81 and refusal == "RisHil:refused"


def test_measure_from_the_shell_uses_the_pattern_last_set(tmp_path):
    bench = write_bench(tmp_path)
    assert core.hil("set", HEX, "--bench", bench).stdout == f"pattern: {HEX}\n"
    reply = json.loads(core.hil("measure", "--bench", bench, "--json").stdout)
    with hil.load_bench(bench) as opened:
        truth = opened.stand_in.world.s21_of(PATTERN, np.array(reply["frequencies"]), 0.0)
    np.testing.assert_allclose(trace_of(reply), truth, atol=5e-6)
