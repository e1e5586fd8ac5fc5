"""Boards that chatter, refuse or answer freely, played by devices that are not our emulators."""

import json
import socket
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest
from support.boards import board, pty_device, show

from hil.errors import DeviceFault

PATTERN = np.array([[1, 0, 1, 1]], np.uint8)
STATUS = b"status 21 C\n"


@contextmanager
def talking(folder, keys, answer):
    (folder / "mine.toml").write_text(
        "rows = 1\ncolumns = 4\npitch = 0.02\n[protocol]\ntimeout = 0.3\nboot_time = 0.05\n"
        f'frame = "P {{payload}}\\n"\nencoding = "bits"\n{keys}'
    )
    with pty_device(answer) as port, closing(board(folder / "mine.toml", port)) as surface:
        surface.open()
        yield surface


def after(delay_s, reply):
    return lambda line: (time.sleep(delay_s), reply)[1]


ACK, CHATTER, REFUSAL = 'ack = "OK\\n"\n', 'chatter = "status"\n', 'refusal = ".*ERROR"\n'


@pytest.mark.parametrize(
    ("keys", "reply", "cause"),
    [
        (CHATTER, STATUS + b"ERROR not written\n" + STATUS, "ERROR not written"),
        (CHATTER, STATUS + b"ERROR", "ERROR"),
        ("", b"ERROR not written\n", "ERROR not written"),
        (CHATTER + REFUSAL, b"status ERROR\n", "refused the pattern: b'status ERROR'"),
        (CHATTER + ACK, STATUS + b"OK\nERROR not written\n", "ERROR not written"),
        (CHATTER + ACK, STATUS * 3, "no reply"),
        ('chatter = "."\n' + ACK, b"OK\nOK\n", "unasked"),
        ('chatter = "."\nbanner = "up\\nready\\n"\n' + ACK, b"up\nready\nOK\n", "restarted"),
        ('ack = "written well\\n"\n' + REFUSAL, b"ERROR\n", "refused the pattern"),
        ('ack = "<06 06>"\nrefusal = "\\u0015"', b"\x15", "refused the pattern"),
        ("ack_pattern = 'OK (?P<payload>[01]+)'", b"OK 1010\n", "not its ack_pattern"),
        ("ack_pattern = 'OK'", b"NOT OK\n", "not its ack_pattern"),
    ],
)
def test_only_chatter_is_passed_over(tmp_path, keys, reply, cause):
    # As late as an FTDI adapter's reply is on Windows, and with time to spare on a busy machine.
    with (
        talking(tmp_path, "reply_time = 0.2\n" + keys, after(0.016, reply)) as surface,
        pytest.raises(DeviceFault, match=cause),
    ):
        show(surface, PATTERN)


@pytest.mark.parametrize(
    ("keys", "reply"),
    [
        (CHATTER, STATUS),
        (CHATTER + ACK + REFUSAL, STATUS + b"OK\n" + STATUS),
        ("ack_pattern = 'OK (?P<payload>[01]+) in'", b"OK 1011 in 12 us\r\n"),
        ("ack_pattern = 'T=\\d+'\nline_end = '>'", b"T=1234>"),
        ("ack_pattern = '(?s)\\x06.'\nack = '<06 00>'", b"\x06\n"),
    ],
)
def test_a_sound_reply_may_vary(tmp_path, keys, reply):
    heard = []
    with talking(tmp_path, keys, lambda line: (heard.append(line), reply)[1]) as surface:
        show(surface, PATTERN)
        surface.confirm()
    assert heard == [b"P 1011"] * 2


def test_a_late_reply_is_cleared_and_its_frame_closed(tmp_path):
    heard = []

    def answer(line):
        heard.append(line)
        time.sleep(0.4 if len(heard) == 1 else 0)
        return b"" if line == b"END" else b"is OK\n"

    with talking(tmp_path, 'ack_pattern = "(?=.*OK)"\nclosing = "END\\n"', answer) as surface:
        with pytest.raises(DeviceFault, match="no reply"):
            show(surface, PATTERN)
        surface.close()
        surface.open()
        show(surface, PATTERN)
        assert heard[:3] == [b"P 1011", b"END", b"P 1011"]


def test_a_refused_setup_is_a_fault(tmp_path):
    with (
        pytest.raises(DeviceFault, match=r"refused `setup`.*no supply"),
        talking(tmp_path, REFUSAL + 'setup = "ON\\n"\n', lambda line: b"ERROR no supply\n"),
    ):
        pass


def test_a_refusal_is_not_waited_out_and_a_teardown_is_sent(tmp_path):
    keys, heard = ACK + REFUSAL + 'longest_delay = 60\nteardown = "OFF\\n"', []
    replies = {0: b"ERROR busy\n", 2: b"OK\n"}

    def answer(line):
        heard.append(line)
        return replies.get(len(heard) - 1, b"")

    with talking(tmp_path, keys, answer) as surface:
        with pytest.raises(DeviceFault, match="busy"):
            show(surface, PATTERN)
        surface.close()
        surface.open()
        show(surface, PATTERN)
        assert heard == [b"P 1011", b"OFF", b"P 1011"]


@contextmanager
def tcp_server(serve):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def accept():
            with listener.accept()[0] as client:
                serve(client)

        listener.settimeout(10)
        thread = threading.Thread(target=accept)
        thread.start()
        try:
            yield f"socket://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            thread.join()


@pytest.mark.parametrize("delay_s", [0, 0.2])
def test_openris_is_never_left_with_its_acknowledgement_unread(delay_s):
    """Its server dies of the reset that this causes."""
    ends = []

    def serve(client):
        client.recv(1025)
        time.sleep(delay_s)
        client.sendall(b"a")
        time.sleep(0.1)
        ends.append((client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR), client.recv(1025)))

    with tcp_server(serve) as port, closing(board("openris", port)) as surface:
        surface.open()
        surface.send(np.zeros((16, 16), np.uint8))
        time.sleep(0.05)
    assert ends == [(0, b"")]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"type": "error", "message": "no output was written"}, "refused the pattern.*no output"),
        ({"type": "ack", "cell_bits": "0" * 24}, "ack_pattern"),
    ],
)
def test_the_low_cost_controller_among_its_telemetry(last, cause):
    bits, heard = "101010000001110000000111", []
    pattern = np.array(list(bits), np.uint8).reshape(4, 6)
    telemetry = {"type": "telemetry", "ris": {"state": "IDLE", "error": None}}
    replies = [
        {"type": "ack", "message": "done", "cell_bits": bits, "gpio": {"writes": 1}},
        {"t": 2.5, "type": "ack"},
        last,
    ]

    def serve(client):
        with client.makefile("rb") as lines:
            for line, reply in zip(lines, replies, strict=False):
                heard.append(line)
                said = "".join(json.dumps(each) + "\n" for each in (telemetry, reply, telemetry))
                client.sendall(said[:-20].encode())
                time.sleep(0.005)
                client.sendall(said[-20:].encode())

    with tcp_server(serve) as port, closing(board("low-cost-ris", port)) as surface:
        surface.open()
        show(surface, pattern)
        show(surface, pattern)
        with pytest.raises(DeviceFault, match=cause):
            show(surface, pattern)
    assert (
        heard[0] == b'{"type":"command","cmd":"APPLY_PATTERN","cell_bits":"%s"}\n' % bits.encode()
    )
