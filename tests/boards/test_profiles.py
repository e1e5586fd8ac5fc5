import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.boards import PROFILES, board
from typer.testing import CliRunner

from hil.drivers.boards.profile import load_profile
from hil.drivers.boards.template import FIELDS, Template
from hil.drivers.boards.wiring import Wiring, WiringSettings
from hil.errors import InputError
from hil.ui.commands.profile import commands

SIZE = "rows = 2\ncolumns = 4\npitch = 0.01\n"
FRAMED = SIZE + "[protocol]\n"
BEAMS = SIZE + 'frequency = "15 GHz"\nprotocol.frame = "{beam:u8}"\n[beams]\n'


def hil(*arguments):
    return CliRunner().invoke(commands, ["profile", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("keys", "places"),
    [
        ({}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        ({"serpentine": True}, [[0, 1, 2, 3], [7, 6, 5, 4]]),
        ({"order": "columns", "serpentine": True}, [[0, 3, 4, 7], [1, 2, 5, 6]]),
        ({"order": "columns", "start": "bottom-right"}, [[7, 5, 3, 1], [6, 4, 2, 0]]),
        ({"tiles": {"size": [2, 2], "start": "top-right"}}, [[4, 5, 0, 1], [6, 7, 2, 3]]),
        ({"control": "row", "start": "bottom-left"}, [[1] * 4, [0] * 4]),
        ({"control": "column", "chain": [2, 0, 1, 4, 3]}, [[2, 0, 4, 3]] * 2),
        ({"extent": [2, 5]}, [[0, 1, 2, 3], [5, 6, 7, 8]]),
    ],
)
def test_wiring_order(keys, places):
    assert Wiring(WiringSettings(**keys), (2, 4), ["0", "1"]).places.tolist() == places


def test_padding_and_unused_outputs_stay_off():
    settings = WiringSettings(chain=[2, 0, 1], pad_before=1, pad_after=1, active_low=True)
    assert Wiring(settings, (1, 2), ["00", "01", "11"]).pack(np.array([1, 2])) == bytes(
        [0b10011101]
    )


WALK = {
    "order": st.sampled_from(["rows", "columns"]),
    "start": st.sampled_from(["top-left", "top-right", "bottom-left", "bottom-right"]),
    "serpentine": st.booleans(),
}
TILES = st.fixed_dictionaries(WALK | {"size": st.sampled_from([(1, 3), (2, 2), (4, 6)])})
WIRINGS = st.fixed_dictionaries(
    WALK,
    optional={
        "tiles": TILES,
        "extent": st.just((8, 6)),
        "planes": st.booleans(),
        "active_low": st.booleans(),
        "bit_order": st.just("lsb"),
        "pad_before": st.integers(0, 9),
    },
)


@given(WIRINGS, st.integers(1, 4), st.integers(0, 99))
def test_any_wiring_can_be_undone(keys, bits, seed):
    rng = np.random.default_rng(seed)
    diodes = [f"{code:05b}" for code in rng.permutation(32)[: 2**bits]]
    wiring, pattern = (
        Wiring(WiringSettings(**keys), (4, 6), diodes),
        rng.integers(2**bits, size=(4, 6)),
    )
    assert (wiring.unpack(wiring.pack(pattern)) == pattern).all()


@given(st.text("{}<>: AF0u8dec\n", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_message_or_a_clear_error(text):
    try:
        template = Template(text, FIELDS)
    except ValueError as error:
        assert "field" in str(error) or "ASCII" in str(error)
    else:
        assert template.matcher().fullmatch(template.fill())


def test_the_papers_boards():
    beam, sensing = load_profile("pin-32x8").model, load_profile("PIN-32x32-2bit").model
    assert (beam.shape, beam.state_count, sensing.shape) == ((8, 32), 4, (32, 32))
    assert beam.pitch_m == pytest.approx((5.353e-3, 5.353e-3), abs=1e-6)
    assert sensing.states.at(3e9)[:, 0] == pytest.approx([1, -1j, -1, 1j])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SIZE + "colums = 3", 'line 4: colums: unknown key. Did you mean "columns"'),
        ("rows = 2\ncolumns = 2", "give the pitch"),
        ("rows = 2\ncolumns = 2\npitch = 20", "pitch"),
        ("rows = 2000\ncolumns = 2\npitch = 0.01", "256"),
        (SIZE + "version = 2", "version"),
        (SIZE + 'bits = 2\nstates.diodes = ["0", "1"]', "bits = 2 means 4"),
        (SIZE + 'states.diodes = ["01", "01"]', "must differ"),
        (SIZE + "states.phases = [0, 90, 180]", "each of the 2 states"),
        (SIZE + 'states.table = "none.csv"', "no such file"),
        (SIZE + 'states.diodes = ["01", "10"]\nstates.max_diodes_on = 7', "no pattern keeps"),
        (SIZE + "[wiring]\ntiles.size = [2, 3]", "line 4: wiring: tiles of 2 x 3 do not fill"),
        (SIZE + "wiring.chain = [1, 2, 2]", "1 to 8 once"),
        (FRAMED + 'kind = "tensy"', 'Did you mean "teensy"'),
        (FRAMED + 'ack = "OK"', "either a frame or a codec"),
        (FRAMED + 'frame = "{paylod}"', 'Did you mean "payload"'),
        (FRAMED + 'frame = "{length}{payload}"', "no number format"),
        (FRAMED + 'frame = "{payload}{checksum:u8}"', "need each other"),
        (FRAMED + 'frame = "{payload}{checksum:u8}"\nchecksum = "crc32"', "cannot hold"),
        (FRAMED + 'frame = "{payload}{checksum:u8}"\nchecksum = "crc16"', "unknown checksum"),
        (FRAMED + 'frame = "{payload}"\nframes = 2', "needs an {index}"),
        (FRAMED + 'frame = "{index:u8}{payload}"\nframes = 3', "do not divide"),
        (FRAMED + "frame = 'SET {payload}\\n'", "double quotes"),
        (FRAMED + 'frame = "{payload};"\nack = "K"\nsend_ahead = true', "a resync"),
        (FRAMED + 'frame = "{payload};"\nack = "K"\nsend_ahead = true\nresync = ";"', "complete"),
        (FRAMED + 'frame = "{payload}"\nack = "OK\\n"\nack_pattern = "done"', "does not match"),
        (FRAMED + 'frame = "{payload}"\nack_pattern = "(?P<index>.)"', "no field of frame"),
        (FRAMED + 'frame = "{payload}{azimuth}"', "[beams] table"),
        (FRAMED + 'codec = "none.py"', "protocol.codec: there is no Python file"),
        (FRAMED + 'frame = "{beam:dec}"\n[beams]\nnumbers = [0, 1]', "rows and columns to 1"),
        (BEAMS + "azimuths = [0, 1]", "same pattern"),
        (BEAMS + "azimuths = { start = 0, stop = 9, step = -1 }", "from start to stop"),
        (BEAMS + "azimuths = [0, 60]\nnumbers = [1, 256]", "cannot hold 256"),
        (BEAMS + "azimuths = [0, 60]\nnumbers = [1, 2, 3]", "a value for each beam"),
    ],
)
def test_mistakes_are_named(tmp_path, text, cause):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError) as refusal:
        load_profile(str(tmp_path / "mine.toml"))
    assert cause in str(refusal.value)


def test_an_unknown_profile_gets_a_suggestion():
    with pytest.raises(InputError, match='Did you mean "open-source-ris"'):
        board("open-source-rsi")


def test_rewiring_changes_the_settings_that_a_resume_compares(tmp_path):
    def settings(more):
        (tmp_path / "mine.toml").write_text(SIZE + more)
        return board(tmp_path / "mine.toml").describe()["settings"]

    assert settings("") == settings("# a note\nprotocol.baud = 9600")
    assert settings("") != settings("wiring.serpentine = true")


def test_show_draws_the_wiring_and_the_bytes(tmp_path):
    assert f"send  !0x8{'0' * 63}\\n\nreply  #OK\\n" in hil("show", "open-source-ris").output
    drawn = hil("show", PROFILES["serpentine"], "--pattern", "0,1,1").output
    assert " 1  2  9 10\n 4  3 12 11\n" in drawn
    assert "<AA 55 00 00 07 10 00 00 00 00 00 17>" in drawn
    (tmp_path / "p.csv").write_text("1,0,1,1,0,0,1,1,1,0\n")
    facts = json.loads(
        hil("show", PROFILES["modbus"], "--pattern", tmp_path / "p.csv", "--json").output
    )
    assert facts["frames"][0]["send"] == "110f0013000a02cd01bf0b"
    with pytest.raises(InputError, match="16 rows"):
        hil("show", "openris", "--pattern", "16,0")


def test_every_listed_profile_can_be_copied_and_loaded(tmp_path):
    for name in json.loads(hil("list", "--json").output):
        hil("copy", name, "--out", tmp_path)
        assert load_profile(str(tmp_path / f"{name}.toml")).text == load_profile(name).text
    assert (tmp_path / "open-source-ris-LICENSE.txt").exists()
    with pytest.raises(InputError, match="already exists"):
        hil("copy", "openris", "--out", tmp_path)
