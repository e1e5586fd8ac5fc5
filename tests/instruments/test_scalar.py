"""Scalar receivers: real programs, functions and servers, and the modem that stands in for them."""

import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress

import numpy as np
import pytest
from support.instruments import measured, patterns, show, simulated

from hil.devices import Context, ScalarReceiver
from hil.drivers.scalar import command, function, tcp
from hil.errors import DeviceError, DeviceFault, InputError
from hil.files.settings import Place

MODULES = {"command": command, "python": function, "socket": tcp}


@pytest.fixture
def meter(tmp_path):
    with ExitStack() as cleanup:

        def meter(profile, **keys):
            table = {"profile": profile, "unit": "dBm"} | keys
            context = Context("phone", Place(tmp_path / "bench.toml"))
            receiver = cleanup.enter_context(
                closing(MODULES[profile].create_receiver(table, context))
            )
            receiver.open()
            return receiver

        yield meter


def read(receiver):
    receiver.acquire()
    return receiver.fetch().tolist()


def python(code):
    return [sys.executable, "-I", "-S", "-c", code]


def test_a_command_runs_beside_the_bench_file_after_the_lag_and_with_no_shell(meter, tmp_path):
    (tmp_path / "rsrp.py").write_text("import sys\nprint(open(sys.argv[1]).read())")
    (level := tmp_path / "$(a); b").write_text("-99")
    phone = meter("command", command=["python", "-S", "rsrp.py", level.name], lag="0.3 s")
    assert isinstance(phone, ScalarReceiver)
    phone.begin()
    level.write_text(" -87.5 dBm\r\n")
    assert read(phone) == [-87.5]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('-87,5')", "one number with a decimal point"),
        ("print(-87); print(-90)", "one number"),
        ("print('-87 dB')", "one number"),
        ("print('nan')", "one number"),
        ("pass", "one number"),
        ("print(-32768)", "no measurement"),
        ("print(-87); raise SystemExit('no modem found')", "status 1. no modem found"),
        ("while True: print('x' * 9999)", "keeps printing"),
    ],
)
def test_a_command_that_gives_no_sound_number_is_a_fault(meter, code, message):
    with pytest.raises(DeviceFault, match=message):
        read(meter("command", command=python(code)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_hung_command_is_a_fault_and_its_children_are_ended(meter, tmp_path):
    os.mkfifo(tmp_path / "alive")
    phone = meter("command", command=["sh", "-c", "sleep 100 > alive; true"], timeout=0.2)
    phone.begin()
    with (tmp_path / "alive").open() as alive:
        with pytest.raises(DeviceFault, match=r"no reading within 0\.2 s"):
            phone.acquire()
        phone.close()
        began_s = time.monotonic()
        assert alive.read() == ""
        assert time.monotonic() - began_s < 50


MODEM = """
import threading
answers = iter([None, 1 / 4, "7", KeyError("port"), 3])
release, both = threading.Event(), threading.Barrier(2)
def read():
    if (answer := next(answers)) is None:
        release.wait(20)
        return 99
    release.set()
    if isinstance(answer, Exception):
        raise answer
    return answer
def meet():
    return both.wait(20)
"""


def test_a_function_that_hangs_is_left_and_its_late_answer_never_counts(meter, tmp_path):
    (tmp_path / "modem.py").write_text(MODEM)
    phone = meter("python", function="modem:read", unit="Mbit/s", timeout=0.3)
    with pytest.raises(DeviceFault, match="no reading within"):
        read(phone)
    phone.open()
    phone.timeout_s = 20
    assert read(phone) == [0.25]
    for message in ("returned '7'", "raised KeyError"):
        with pytest.raises(DeviceFault, match=message):
            read(phone)
    assert read(phone) == [3]


def test_begun_readings_are_taken_at_the_same_time(meter, tmp_path):
    (tmp_path / "modem.py").write_text(MODEM)
    phones = [meter("python", function="modem:meet", timeout=30) for _ in range(2)]
    for phone in phones:
        phone.begin()
    assert sorted(read(phone) for phone in phones) == [[0], [1]]


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def server(serve):
            def run():
                with suppress(OSError), listener.accept()[0] as client:
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    serve(client)

            threading.Thread(target=run, daemon=True).start()
            return f"127.0.0.1:{listener.getsockname()[1]}"

        yield server


def test_a_server_that_streams_gives_no_line_from_before_the_switch(meter, server):
    def stream(client):
        while True:  # each line is the time at which it was made, and comes in two pieces
            line = f"{time.perf_counter()!r}\r\n".encode()
            for piece in (line[:3], line[3:]):
                client.sendall(piece)
                time.sleep(0.005)

    phone = meter("socket", address=server(stream), unit="s", lag="20 ms")
    for _ in range(3):
        time.sleep(0.05)
        switched_s = time.perf_counter()
        assert switched_s + 0.02 <= read(phone)[0] <= time.perf_counter()


def test_a_server_that_says_more_than_it_was_asked_is_a_fault(meter, server):
    def answer(client):
        while client.recv(99) == b"RSRP?\n":
            client.sendall(b"-80\n-81\n")

    phone = meter("socket", address=f"tcp://{server(answer)}", query="RSRP?")
    assert read(phone) == [-80]
    with pytest.raises(DeviceFault, match="unasked"):
        read(phone)


@pytest.mark.parametrize(
    ("profile", "keys", "error", "message"),
    [
        ("command", {"command": "python rsrp.py"}, InputError, "no shell splits it"),
        ("command", {"command": []}, InputError, "at least 1"),
        ("command", {"command": ["no-such-modem"]}, DeviceError, "there is no program"),
        ("python", {"function": "absent:read"}, InputError, "there is no file"),
        ("socket", {"address": "7600"}, InputError, "host and port"),
    ],
)
def test_a_wrong_table_is_refused(meter, profile, keys, error, message):
    with pytest.raises(error, match=message):
        meter(profile, **keys)


@pytest.mark.parametrize("route", ["memory", "wire"])
def test_the_simulated_modem_lags_and_rounds_and_the_users_program_is_not_run(route):
    keys = 'command = ["absent"]\nunit = "dBm"\nstep = 1\nlag = "40 ms"'
    with simulated("command", keys, route) as bench:
        phone, world, shown = bench.receiver, bench.stand_in.world, patterns(bench, 4)
        carrier_hz = np.array([bench.model.frequency_hz])
        due = [round(20 * np.log10(abs(world.s21_of(p, carrier_hz, 0)[0])) - 10) for p in shown]
        assert [measured(bench, pattern)[0] for pattern in shown] == due
        if route == "memory":
            phone.lag_s = 0.0
            assert measured(bench, shown[0])[0] == due[-1] != due[0]


def test_simulated_units_agree_with_each_other():
    values = {}
    for unit in ("dBm", "uW", "dB", "Mbit/s"):
        with simulated("python", f'unit = "{unit}"') as bench:
            show(bench, patterns(bench, 1)[0])
            (values[unit],) = read(bench.receiver)
    assert values["uW"] == pytest.approx(1e3 * 10 ** (values["dBm"] / 10))
    assert values["dB"] == pytest.approx(values["dBm"] + 174 - 73.01, abs=0.01)
    assert values["Mbit/s"] == pytest.approx(20 * np.log2(1 + 10 ** (values["dB"] / 10)))
