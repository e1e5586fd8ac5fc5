"""A Python file beside a profile: for an odd protocol, or for a maker's library."""

import re
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.boards import board, patterns, show, shown, simulated

import hil
from hil.drivers.boards import library as library_link
from hil.errors import DeviceFault, HilError, InputError, Stopped

ROWS = """
REQUEST = rb"R\\d( \\d+)+;"

def encode(pattern):
    return [(b"R%d %d %d;" % (n, *row), b"K%d" % n) for n, row in enumerate(pattern)]

def decode(request, held):
    n, *codes = map(int, request[1:-1].split())
    held[n] = codes
    return held
"""


def written(folder, code, more=""):
    (folder / "mine.py").write_text(code)
    (folder / "mine.toml").write_text(
        f'rows = 2\ncolumns = 2\nbits = 8\npitch = 0.02\nprotocol.codec = "mine.py"\n{more}'
    )
    return str(folder / "mine.toml")


def test_a_codec_may_send_several_requests_and_gets_the_offsets(tmp_path):
    pattern = np.array([[1, 2], [3, 255]], np.uint8)
    with simulated(written(tmp_path, ROWS, "states.offsets = [[0, 10], [0, 2]]")) as bench:
        assert bench.surface.frames(pattern) == [(b"R0 1 12;", b"K0"), (b"R1 3 1;", b"K1")]
        show(bench.surface, pattern)
        assert (shown(bench) == pattern).all()


def test_a_run_resumes_with_the_same_codec_alone_and_opens_without_it(tmp_path):
    (tmp_path / "curve.csv").write_text("code,db,deg\n0,0,0\n99,-2,-100\n255,0,-200")
    written(tmp_path, ROWS, 'states.curve = "curve.csv"')
    (tmp_path / "bench.toml").write_text(
        'surface.profile = "mine.toml"\n[simulation]\n'
        '[receiver]\nprofile = "keysight-pna"\nfrequency = "5 GHz"\npower = -10'
    )
    control, out = hil.Control(), tmp_path / "run.h5"
    with pytest.raises(Stopped):
        listeners = [lambda message: message.topic == "run.point" and control.stop()]
        sweep = {"sweep": {"random": 9}}
        hil.run_campaign(sweep, tmp_path / "bench.toml", out, control=control, listeners=listeners)
    (tmp_path / "mine.py").write_text(ROWS.replace("K%d", "k%d"))
    with pytest.raises(HilError, match="codec"):
        hil.resume(out)
    (tmp_path / "mine.py").write_bytes(ROWS.replace("\n", "\r\n").encode())
    assert hil.resume(out)["points"] == 9
    (tmp_path / "mine.py").write_text("raise SystemExit")
    with hil.open_run(out) as run:
        assert run.model.states.codes.tolist() == [0, 99, 255]


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def encode(:", "cannot be imported: SyntaxError"),
        ("def encod(pattern): pass", "either encode"),
        ("def encode(pattern):\n    return pattern[5]", "mine.py, line 2: IndexError"),
        ("def encode(pattern):\n    return 'text', b''", "as bytes"),
        (ROWS.replace("= codes", "= codes[::-1]"), "does not undo encode"),
        (ROWS.replace('rb"R', 'rb"X'), "REQUEST .* does not match"),
        (ROWS.replace('rb"R', 'r"R'), "a pattern of bytes"),
        (ROWS.replace("decode", "other"), "cannot be simulated: mine.py needs decode"),
    ],
)
def test_a_codecs_mistakes_are_named_before_anything_is_sent(tmp_path, code, cause):
    with pytest.raises(InputError, match=cause):
        simulated(written(tmp_path, code))


def test_a_makers_library_is_called_checked_and_reopened(monkeypatch):
    maker = SimpleNamespace(held=[[0] * 3] * 2, calls=[], failure=None)

    def write(rows):
        if maker.failure:
            raise maker.failure
        maker.held = rows

    device = SimpleNamespace(
        write=write, read=lambda: maker.held, close=lambda: maker.calls.append("close")
    )
    library = SimpleNamespace(open=lambda port: (maker.calls.append(port), device)[1])
    monkeypatch.setitem(sys.modules, "makers_library", library)
    with closing(board("library", "SN-17")) as surface:
        surface.open()
        first, second = patterns(surface, 2)
        show(surface, first)
        assert maker.held == first.tolist()
        maker.held = second.tolist()
        with pytest.raises(DeviceFault, match="read-back"):
            surface.confirm()
        surface.close()
        surface.open()
        maker.failure = RuntimeError("module 2 is too hot")
        with pytest.raises(DeviceFault, match=r"library.py, line 8: RuntimeError: module 2"):
            show(surface, second)
    assert maker.calls == ["SN-17", "close"] * 2


def test_a_call_that_hangs_is_a_fault_and_blocks_a_second_connection(tmp_path, monkeypatch):
    monkeypatch.setattr(library_link, "CLOSE_TIMEOUT_S", 0.3)
    monkeypatch.setitem(sys.modules, "maker", maker := SimpleNamespace(free=threading.Event()))
    code = "import maker\nclass Connection:\n    def __init__(self, port): pass\n"
    code += "    def set(self, pattern): maker.free.wait(20)"
    with closing(board(written(tmp_path, code), timeout=0.3)) as surface:
        surface.open()
        with pytest.raises(DeviceFault, match="no reply"):
            show(surface, surface.profile.blank)
        with pytest.raises(DeviceFault, match="still not returned"):
            surface.open()
        maker.free.set()
        surface.open()
        show(surface, surface.profile.blank)


def test_the_manuals_codec_for_tlkcore(tmp_path, monkeypatch):
    """Against the calls and results of TMYTEK's example script."""
    page = (Path(__file__).parents[2] / "docs" / "board-profiles.md").read_text("utf-8")
    calls, codes = [], SimpleNamespace(OK="OK")

    class Service:
        def __getattr__(self, name):
            def call(*arguments):
                calls.append((name, *arguments))
                return SimpleNamespace(RetCode="ERROR" if len(calls) > 3 else "OK", RetMsg="busy")

            return call

    tlkcore = SimpleNamespace(TLKCoreService=Service, RetCode=codes)
    monkeypatch.setitem(sys.modules, "tlkcore", tlkcore)
    code = re.search(r"# xrifle.py.*?(?=```)", page, re.DOTALL)[0]
    with closing(board(written(tmp_path, code), "RIS-1")) as surface:
        surface.open()
        show(surface, np.eye(2, dtype=int))
        with pytest.raises(DeviceFault, match="busy"):
            show(surface, np.eye(2, dtype=int))
    assert calls[:3] == [
        ("scanDevices",),
        ("initDev", "RIS-1"),
        ("setRISPattern", "RIS-1", {1: [[1, 0], [0, 1]]}),
    ]
