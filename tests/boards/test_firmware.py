"""The very sketch that labs flash, driven over a pty: compiled for this machine, with sanitisers
and a large table, and for an Arduino Uno, which simavr runs instruction by instruction.
"""

import binascii
import os
import select
import shutil
import struct
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import serial
from support.boards import board, patterns, show, simulated

from hil.drivers.boards.profile_tools import SKETCH, write_sketch
from hil.errors import DeviceError, DeviceFault

SHIM = Path(__file__).with_name("arduino")


@pytest.fixture(scope="module")
def program(require, tmp_path_factory):
    require(shutil.which("g++"), "g++ is not installed")
    path = tmp_path_factory.mktemp("sketch") / "firmware"
    flags = "-std=c++17 -Wall -Wextra -Werror -fsanitize=undefined -fno-sanitize-recover"
    subprocess.run(
        ["g++", *flags.split(), "-DREGISTERS=64", "-I", SHIM, "-xc++", SKETCH, "-o", path],
        check=True,
    )
    return [path]


UNO = """rows = 8
columns = 16
bits = 2
frequency = "5.8 GHz"
settling = "50 us"
protocol = { baud = 250000, table_size = 32, timeout = 20 }
"""


@pytest.fixture(scope="module")
def uno_program(require, tmp_path_factory):
    """Built as the Arduino IDE builds it, from Arduino's own core."""
    arduino = Path("/usr/share/arduino/hardware/arduino/avr")
    present = shutil.which("avr-g++") and arduino.is_dir() and Path("/usr/include/simavr").is_dir()
    require(present, "gcc-avr, arduino-core-avr or libsimavr-dev is not installed")
    folder = tmp_path_factory.mktemp("uno")
    (folder / "uno.toml").write_text(UNO)
    sketch = write_sketch(str(folder / "uno.toml"), folder)
    core, spi = arduino / "cores/arduino", arduino / "libraries/SPI/src"
    flags = "-mmcu=atmega328p -DF_CPU=16000000L -DARDUINO=10819 -DARDUINO_ARCH_AVR -Os -flto"
    used = "main.cpp abi.cpp Print.cpp HardwareSerial.cpp HardwareSerial0.cpp hooks.c wiring.c"
    sources = [
        *(core / name for name in (*used.split(), "wiring_digital.c")),
        spi / "SPI.cpp",
        "-xc++",
        sketch,
    ]
    includes = [f"-I{path}" for path in (core, spi, arduino / "variants/standard")]
    for command in (
        ["avr-gcc", *flags.split(), "-std=gnu++11", *includes, *sources, "-o", "uno.elf"],
        [
            "gcc",
            "-O2",
            "-DREGISTERS=32",
            "-I/usr/include/simavr",
            SHIM / "uno.c",
            "-lsimavr",
            "-o",
            "uno",
        ],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return [folder / "uno", folder / "uno.elf"]


class Firmware:
    def __init__(self, program, log):
        import tty

        self.program, self.log = program, log
        self.master, self.slave = os.openpty()
        tty.setraw(self.slave)
        self.port = os.ttyname(self.slave)
        self.power_on()

    def power_on(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.program, stdin=self.master, stdout=self.master, stderr=log
            )

    def power_off(self):
        self.process.kill()
        self.process.wait()

    def events(self):
        return [line.split() for line in self.log.read_text().splitlines()]

    def close(self):
        self.power_off()
        os.close(self.master)
        os.close(self.slave)


@pytest.fixture
def firmware(program, tmp_path):
    with closing(Firmware(program, tmp_path / "pins.txt")) as running:
        yield running


@pytest.fixture
def surface(firmware):
    with closing(board("pin-32x8", firmware.port, settling="50 us", timeout=5)) as opened:
        opened.open()
        yield opened


def outputs(pattern):
    return f"{int(''.join(f'{state:02b}' for state in pattern.ravel()), 2):0{pattern.size // 2}x}"


def test_outputs_are_cleared_before_they_are_enabled_and_then_follow_patterns(firmware, surface):
    (latch, _, cleared), (enable, _) = firmware.events()
    assert (latch, cleared, enable) == ("latch", "00" * 64, "enable")
    for pattern in patterns(surface, 20):
        show(surface, pattern)
        assert firmware.events()[-1][2] == outputs(pattern)
    surface.confirm()


def test_steps_with_a_pulse_between_settling_and_dwell(firmware, surface):
    entries = patterns(surface, 1024)  # more than one frame holds
    surface.load_table(entries)
    surface.step_table(100e-6)
    events = firmware.events()[2:]
    assert [event[0] for event in events] == ["latch", "trigger"] * 1024
    assert [event[2] for event in events[::2]] == list(map(outputs, entries))
    gaps_us = np.diff([int(event[1]) for event in events])
    assert gaps_us[::2].min() >= 50
    assert gaps_us[1::2].min() >= 100
    surface.pulse()
    assert [event[0] for event in firmware.events()[-3:]] == ["latch", "trigger", "trigger"]


def test_on_an_uno(uno_program, tmp_path):
    with (
        closing(Firmware(uno_program, tmp_path / "pins.txt")) as uno,
        closing(board(uno_program[0].with_suffix(".toml"), uno.port)) as surface,
    ):
        select.select([uno.slave], [], [], 30)
        surface.open()
        (latch, _, cleared), (enable, _) = uno.events()
        assert (latch, cleared, enable) == ("latch", "00" * 32, "enable")
        entries = patterns(surface, 32)
        show(surface, entries[0])
        for pattern in entries[1:6]:
            surface.preload(pattern)
            show(surface, pattern)
        surface.preload(entries[6])
        surface.load_table(entries)
        surface.step_table(300e-6)
        surface.confirm()
        events = uno.events()[2:]
        assert [e[2] for e in events if e[0] == "latch"] == list(
            map(outputs, [*entries[:6], *entries])
        )
        assert [event[0] for event in events[6:]] == ["latch", "trigger"] * 32
        gaps_us = np.diff([int(event[1]) for event in events[6:]])
        assert 50 <= gaps_us[::2].min() <= gaps_us[::2].max() < 100
        assert gaps_us[1::2].min() >= 300


def test_a_loaded_pattern_shows_only_when_it_is_sent(firmware, surface):
    first, second, third = patterns(surface, 3)
    show(surface, first)
    surface.preload(second)
    surface.confirm()
    surface.preload(second)
    show(surface, third)
    surface.preload(second)
    show(surface, second)
    assert [event[2] for event in firmware.events()[2:]] == list(
        map(outputs, [first, third, second])
    )


def test_a_restart_is_noticed_without_its_announcement(firmware, surface):
    first, second = patterns(surface, 2)
    show(surface, first)
    firmware.power_off()
    firmware.power_on()
    select.select([firmware.slave], [], [], 30)
    assert os.read(firmware.slave, 8)[:2] == b"\x5a\x01"
    with pytest.raises(DeviceFault, match="restarted"):
        show(surface, second)
    surface.close()
    surface.open()
    show(surface, second)
    assert firmware.events()[-1][2] == outputs(second)


def test_opens_after_a_host_died_in_mid_frame(firmware):
    os.write(firmware.slave, bytes.fromhex("A5 04 0000 FFFF 0000 1234"))
    with closing(board("pin-32x8", firmware.port)) as surface:
        surface.open()
        assert surface.describe()["identity"] == "pin-32x8, reference firmware 1, board 0"


def test_the_wrong_profile_is_refused(firmware):
    with pytest.raises(DeviceError, match="takes 64 bytes"):
        board("pin-32x32-2bit", firmware.port).open()


def frame(command, payload=b"", damage=0):
    body = struct.pack("<BBHH", 0xA5, command, 7, len(payload)) + payload
    return body + struct.pack(">H", binascii.crc_hqx(body, 0xFFFF) ^ damage)


def test_sketch_and_emulator_answer_alike(firmware):
    entry, step = bytes(64), lambda count: frame(5, struct.pack("<HII", count, 0, 0))
    script = [
        (frame(2, entry), 1),
        (b"junk" + frame(1), 0),
        (frame(2, entry, damage=1), 2),
        (frame(2, entry[1:]), 3),
        (frame(9), 3),
        (step(1), 3),
        (frame(4, b"\1\0" + entry), 3),
        (frame(4, b"\0\0" + 2 * entry), 0),
        (frame(4, b"\2\0" + 1023 * entry), 3),
        (frame(4, b"\2\0" + entry[1:]), 3),
        (step(0), 3),
        (step(3), 3),
        (step(2), 0),
        (frame(4, b"\0\0" + entry, damage=1), 2),
        (step(1), 3),
        (frame(3, entry), 0),
        (frame(6), 0),
        (frame(8, b"\7\0"), 3),
        (frame(7, entry[1:]), 3),
        (frame(7, entry), 0),
        (frame(8, b"\6\0"), 3),
        (frame(8, b"\7\0"), 0),
        (frame(2, entry), 0),
        (frame(8, b"\7\0"), 3),
        (frame(7, entry), 0),
        (frame(7), 0),
        (frame(8, b"\7\0"), 3),
    ]
    select.select([firmware.slave], [], [], 30)  # opening then discards the announcement
    with closing(simulated("pin-32x8")) as bench, serial.Serial(firmware.port, timeout=5) as port:
        link = bench.stand_in.route.in_memory["memory://surface"]
        link.open()
        for request, status in script:
            link.write(request)
            port.write(request)
            emulated = link.read(1.0)
            assert port.read(len(emulated)) == emulated
            assert emulated[1] == status


def test_written_sketch_differs_only_in_the_profiles_values(tmp_path):
    assert write_sketch("pin-32x8", tmp_path / "a").read_text() == SKETCH.read_text()
    written = write_sketch("pin-32x32-2bit", tmp_path / "big")
    changed = set(written.read_text().splitlines()) - set(SKETCH.read_text().splitlines())
    assert written.name == "big.ino"
    assert sorted(line.split(";")[0] for line in changed) == [
        "const uint16_t PATTERN_BYTES = 256",
        "const uint16_t TABLE_ENTRIES = 512",
    ]
