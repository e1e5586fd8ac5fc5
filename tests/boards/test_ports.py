"""Real ports, with devices behind them that share no code with the simulator."""

import socket
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
from support.boards import board, pty_device, show, simulated

from hil.drivers.serial import link
from hil.errors import DeviceFault, InputError

LEFT_HALF = np.repeat([[1, 0]], 8, axis=1).repeat(16, axis=0)


class Ris:
    def __init__(self, knows_serial_number=True, debug=b""):
        self.digits, self.debug, self.heard = b"A5" * 32, debug, []
        self.fixed = {b"?Vext": b"#12.00 V\n"}
        if knows_serial_number:
            self.fixed[b"?SerialNo"] = b"#SerNo:   7\n"

    def __call__(self, line):
        self.heard.append(line)
        if line.startswith(b"!0x"):
            self.digits = line[3:]
            return b"#OK\n" + self.debug
        return b"#0X%s\n" % self.digits if line == b"?Pattern" else self.fixed.get(line, b"")


@pytest.mark.parametrize(("recent", "identity"), [(True, ", serial number 7"), (False, "")])
def test_opening_only_asks_and_passes_over_what_was_waiting(recent, identity):
    device = Ris(recent)
    with (
        pty_device(device, waiting=b"#OK\n\n#READY!\n") as port,
        closing(board("open-source-ris", port)) as surface,
    ):
        surface.open()
        assert set(device.heard) == {b" ", b"?Pattern", b"?SerialNo", b"?Vext"}
        description = surface.describe()
        assert description["identity"] == f"open-source-ris{identity}"
        assert description["status"] == "12.00"
        assert port not in str(description)
        show(surface, LEFT_HALF)
        assert device.digits == b"FF00" * 16
        device.digits = b"0" * 64  # as if changed over Bluetooth
        with pytest.raises(DeviceFault, match="read-back"):
            surface.confirm()


def test_an_acknowledgement_from_nowhere_is_a_fault():
    with simulated("open-source-ris") as bench:
        cable = bench.stand_in.route.in_memory["memory://surface"].cable
        show(bench.surface, LEFT_HALF)
        cable.write(b"!BT-Key=123456\n", bench.clock.now())
        bench.clock.sleep(4)
        with pytest.raises(DeviceFault, match="unasked"):
            bench.surface.send(LEFT_HALF)


def test_a_debugging_builds_lines_are_passed_over():
    with (
        pty_device(Ris(debug=b"Data shifted\n")) as port,
        closing(board("open-source-ris", port)) as surface,
    ):
        surface.open()
        show(surface, LEFT_HALF)
        surface.confirm()
        assert surface.describe()["identity"] == "open-source-ris, serial number 7"


@pytest.mark.parametrize("name", ["open-source-ris", "pin-32x8", "teensy-codebook"])
def test_a_silent_board_is_named_with_a_fix(name):
    with (
        pty_device(lambda line: b"") as port,
        pytest.raises(DeviceFault, match=rf"\({port}\): no reply .* power and cable"),
    ):
        board(name, port, timeout=0.05).open()


def test_a_port_is_opened_exclusively():
    with pty_device(Ris()) as port, closing(board("open-source-ris", port)) as first:
        first.open()
        with pytest.raises(DeviceFault, match="another program"):
            board("open-source-ris", port).open()


def test_ports_that_cannot_open_say_why(tmp_path):
    (tmp_path / "file").touch()
    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        for port, cause in [
            (tmp_path / "ttyUSB9", "no such port"),
            (tmp_path / "file", "cannot be opened as a serial port"),
            (f"socket://127.0.0.1:{unserved.getsockname()[1]}", "cannot connect"),
            ("socket://127.0.0.1", "HOST:PORT"),
        ]:
            with pytest.raises(DeviceFault, match=cause):
                board("open-source-ris", str(port)).open()


def test_a_board_is_found_by_usb_serial_wherever_it_returns(monkeypatch):
    plugged = []
    monkeypatch.setattr(link, "comports", lambda: plugged)
    surface = board("open-source-ris", None, usb_serial="d30abc")
    with pytest.raises(DeviceFault, match="no USB device"):
        surface.open()
    for serial_number in ("D30ABC", "D30ABCA"):
        with pty_device(device := Ris()) as port, closing(surface):
            plugged[:] = [SimpleNamespace(device=port, serial_number=serial_number)]
            surface.open()
            assert b"?Pattern" in device.heard
    plugged *= 2
    with pytest.raises(DeviceFault, match="share this serial number"):
        surface.open()


@pytest.mark.parametrize("keys", [{"port": None}, {"usb_serial": "A"}])
def test_exactly_one_address_is_needed(keys):
    with pytest.raises(InputError, match="either a port"):
        board("open-source-ris", **keys)
