"""The radio drivers against the real SoapySDR library and a real GNU Radio flowgraph."""

import ctypes
import importlib
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from hil.devices import Context
from hil.drivers.radio import gnuradio, soapy
from hil.errors import DeviceError, DeviceFault

HERE = Path(__file__).parent
SYSTEM_PYTHON, SYSTEM_PACKAGES = Path("/usr/bin/python3"), Path("/usr/lib/python3/dist-packages")


@pytest.fixture(scope="module")
def library(require, tmp_path_factory):
    """Debian's SoapySDR, with our test radio as its only module."""
    binding = SYSTEM_PACKAGES / f"_SoapySDR{sysconfig.get_config_var('EXT_SUFFIX')}"
    require(binding.exists(), "needs python3-soapysdr, built for this version of Python")
    headers = Path("/usr/include/SoapySDR")
    require(shutil.which("g++") and headers.exists(), "needs g++ and libsoapysdr-dev")
    root = tmp_path_factory.mktemp("soapy")
    (modules := root / "modules").mkdir()
    build = ["g++", "-shared", "-fPIC", HERE / "soapy_module.cpp", "-lSoapySDR"]
    subprocess.run([*build, "-o", modules / "libhiltest.so"], check=True)
    for file in (binding, SYSTEM_PACKAGES / "SoapySDR.py"):
        (root / file.name).symlink_to(file)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        module = importlib.import_module("SoapySDR")
        # Loading one module by hand stops the library from loading those that are installed.
        assert module.loadModule(str(modules / "libhiltest.so")) == ""
        yield module


def soapy_radio(device, **keys):
    table = {"profile": "soapysdr", "device": device, "frequency": "2.4 GHz"} | keys
    return closing(soapy.create_receiver(table, Context("receiver")))


def test_our_constants_are_the_librarys(library):
    names = ["RX", "HAS_TIME", "MORE_FRAGMENTS", "TIMEOUT", "OVERFLOW"]
    assert [getattr(soapy, n) for n in names] == [getattr(library, f"SOAPY_SDR_{n}") for n in names]


@pytest.mark.parametrize(
    ("device", "keys", "turn"),
    [
        ("driver=hiltest,timed=1", {"latency": 0}, 1),
        ("driver=hiltest,timed=1", {"locked": True, "offset": "200.4 kHz"}, np.exp(1j)),
        ("driver=hiltest", {}, 1),
    ],
)
def test_soapysdr_gives_only_what_came_after_the_switch(library, device, keys, turn):
    with soapy_radio(device, gain=30.2, **keys) as radio:
        radio.open()
        described, surface = radio.describe(), library.Device(device)
        assert (described["identity"], described["settings"]["gain"]) == ("hiltest,tone,42", 30)
        for level in (0.1, 0.5, 0.02, 0.3):
            time.sleep(0.01)  # the queue fills with the old level
            surface.writeSetting("level", str(level))
            radio.acquire()
            assert radio.fetch() == pytest.approx([level * turn], rel=2e-3)
        surface.writeSetting("unplugged", "")
        del surface
        with pytest.raises(DeviceFault, match="stream failed"):
            radio.acquire()
        radio.close()
        radio.open()  # a new device, which shows that closing released the old one
        radio.acquire()
        assert radio.describe() == described


def test_soapysdr_says_what_is_wrong(library, monkeypatch):
    with soapy_radio("driver=absent") as radio, pytest.raises(DeviceFault, match="plugged in"):
        radio.open()
    with soapy_radio("driver=hiltest", frequency="7 GHz") as radio:
        with pytest.raises(DeviceError, match="Check its range"):
            radio.open()
        monkeypatch.setitem(sys.modules, "SoapySDR", None)
        with pytest.raises(DeviceError, match="python3-soapysdr"):
            radio.open()


@pytest.fixture(scope="module")
def dongle(library, require, tmp_path_factory):
    """Debian's SoapyRTLSDR. It finds our stub already loaded under its library's name."""
    modules = list(Path("/usr/lib").glob("*/SoapySDR/modules*/librtlsdrSupport.so"))
    require(modules, "needs soapysdr0.8-module-rtlsdr")
    path = tmp_path_factory.mktemp("rtlsdr") / "librtlsdr.so.0"
    build = ["g++", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", HERE / "rtlsdr_stub.cpp"]
    subprocess.run([*build, "-o", path], check=True)
    stub = ctypes.CDLL(path)
    assert library.loadModule(str(modules[0])) == ""
    return lambda level: stub.stub_set_level(ctypes.c_double(level))


def test_an_rtl_sdr_gives_fresh_amplitudes_and_no_phase(dongle):
    keys = {"frequency": "1 GHz", "sample_rate": "2.4 MHz", "offset": "501 kHz"}
    with soapy_radio("driver=rtlsdr", **keys) as radio:
        radio.open()
        for level in (0.2, 0.8, 0.4):
            dongle(level)
            radio.acquire()
            assert radio.fetch() == pytest.approx([level], rel=0.01)
        dongle(0.999)
        radio.acquire()
        with pytest.raises(DeviceFault, match="clips"):
            radio.fetch()
    locked = soapy_radio("driver=rtlsdr", locked=True, **keys)
    with locked as radio, pytest.raises(DeviceError, match="Remove locked"):
        radio.open()


@pytest.fixture(scope="module")
def flowgraph(require):
    require((SYSTEM_PACKAGES / "gnuradio").exists(), "needs the system's gnuradio package")
    command = [SYSTEM_PYTHON, "-I", HERE / "flowgraph.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        addresses = dict(run.stdout.readline().split() for _ in range(3))

        def set_level(level):
            print(level, file=run.stdin, flush=True)
            assert run.stdout.readline() == "set\n"

        yield addresses, set_level


def stream(address, **keys):
    table = {"profile": "gnuradio", "address": address, "frequency": 1e9, "sample_rate": 200e3}
    return gnuradio.create_receiver(table | {"timeout": 20} | keys, Context("receiver"))


@pytest.mark.parametrize(
    ("sink", "keys"), [("plain", {}), ("tags", {"locked": True}), ("key", {"key": "rx0"})]
)
def test_gnu_radio_gives_only_what_came_after_the_switch(flowgraph, sink, keys):
    addresses, set_level = flowgraph
    # Its buffers hold about 40 ms; the rest is for a busy machine.
    radio = stream(addresses[sink], samples=4000, latency="0.7 s", **keys)
    radio.open()
    values = []
    for level in (0.5, 0.125):
        set_level(level)
        radio.acquire()
        values.append(radio.fetch()[0] / level)
    assert np.abs(values) == pytest.approx([1, 1], rel=2e-3)
    assert values[0] == pytest.approx(values[1], abs=0.01)


def test_gnu_radio_says_what_is_wrong(flowgraph):
    radio = stream(flowgraph[0]["plain"], locked=True, latency=0)
    radio.open()
    radio.acquire()
    with pytest.raises(DeviceError, match="Pass Tags"):
        radio.fetch()
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        with pytest.raises(DeviceFault, match="Check that the flowgraph runs"):
            stream(f"tcp://127.0.0.1:{bound.getsockname()[1]}", timeout=0.1).open()
