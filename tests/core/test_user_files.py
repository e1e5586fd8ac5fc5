import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError
from support.core import write, write_bench, write_sweep

import hil
from hil.errors import InputError
from hil.files.secrets import redact
from hil.files.tables import read_table
from hil.files.text import read_text
from hil.files.units import Hertz, Metres, Seconds


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (Hertz, "5.53 GHz", 5_530_000_000),
        (Hertz, "5530mhz", 5_530_000_000),
        (Hertz, "5.53\xa0GHz", 5_530_000_000),
        (Hertz, 5.53e9, 5_530_000_000),
        (Metres, "−5 m", -5),
        (Metres, "20 mm", 0.02),
        (Seconds, "3 μs", 3e-6),
    ],
)
def test_quantities(kind, text, value):
    assert TypeAdapter(kind).validate_python(text) == value


@pytest.mark.parametrize("text", ["5,5 GHz", "5 dBm", "GHz", "1e999", "-1 Hz", True, "nan"])
def test_doubtful_quantities_are_refused(text):
    with pytest.raises(ValidationError):
        TypeAdapter(Hertz).validate_python(text)


@pytest.mark.parametrize(
    "text",
    [
        "Site A, morning\n\nCX,Beam\n0.25,3\n,\n0.5,4,\n",
        "cx;beam\r\n0,25;3\r\n0,5;4\r\n",
        "# cx beam\n2.5e-01 3.0e+00\n5.0e-01 4.0e+00\n",
        '"cx"\t"beam"\n"0.25"\t"3"\n"0.5"\t"4"',
        "beam,cx\n3,0.25\nbeam,cx\n4,0.5\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    table = read_table(write(tmp_path / "t.csv", text), ["cx", "beam"])
    assert (table.numbers("cx").tolist(), table.numbers("beam").tolist()) == ([0.25, 0.5], [3, 4])


@pytest.mark.parametrize("row", ["0,25,3", "x,3", "#N/A,3", ",3", "inf,3"])
def test_a_bad_table_row_is_refused_by_line(tmp_path, row):
    with pytest.raises(InputError, match=r"t\.csv, line 3"):
        read_table(write(tmp_path / "t.csv", f"cx,beam\n0.1,2\n{row}\n"), ["cx"]).numbers("cx")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("random = 3\nrepeets = 2", r'line 3: sweep.repeets: unknown key. Did you mean "repeats"'),
        ("random = 3\nhadamard = true", "exactly one"),
        ('patterns = "nope.csv"', r"line 2: .*nope\.csv does not exist"),
        ("random = 5.5 GHz", r"not valid TOML.*line 2"),
        ("random = 99999999\nrepeats = 9", "past the limit"),
        ("random = 1\nangles = [1]", r"needs a \[positioner\]"),
        ("random = 1\nstepped = true", "stores a table"),
        ("steering = { azimuth = { start = 0, stop = 9, step = 0 } }", "step must lead"),
        ("hadamard = true\nfrequency = 5.53", 'line 3: .*"5.53 GHz"'),
        ("focusing = [[0, 0, -2]]", "in front of the surface"),
        ("random = 1\n[surface]", "belongs in the bench file"),
        ("random = 1\n[optimize]", 'Did you mean "optimise"'),
    ],
)
def test_campaign_mistakes(tmp_path, keys, words):
    with pytest.raises(InputError, match=words):
        hil.dry_run(write_sweep(tmp_path, keys), write_bench(tmp_path))


@pytest.mark.parametrize(
    ("row", "cause"), [("deg,dB", "a row of units"), ("0,9.91E+37", "mark for no reading")]
)
def test_what_a_lab_leaves_in_a_table_is_named(tmp_path, row, cause):
    table = read_table(write(tmp_path / "a.csv", f"angle,level\n{row}\n1,-3"), ["level"])
    with pytest.raises(InputError, match=f"line 2, .*{cause}"):
        table.matrix(["angle", "level"], allow_missing=True)


def test_a_no_break_space_is_named(tmp_path):
    with pytest.raises(InputError, match="line 2: it has a no-break space"):
        hil.load_bench(write(tmp_path / "bench.toml", '[surface]\nprofile\xa0= "x"'))


def test_a_bench_from_notepad_in_capitals(tmp_path):
    path = write_bench(tmp_path)
    text = path.read_text().replace("[receiver]", "[Receiver]").replace("points", "POINTS")
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    with hil.load_bench(path) as bench:
        assert len(bench.receiver.frequencies_hz) == 11


@given(st.text("abc:@/%#?&1", min_size=1).map("Zq{}Zq".format))
def test_a_password_in_a_url_is_hidden(password):
    assert redact(f'source = "rtsp://ann:{password}@cam/1"') == 'source = "rtsp://ann:***@cam/1"'


@pytest.mark.parametrize(("text", "encoding"), [("扒龄芭碑" * 3, "utf-8"), ("Größe 45°", "cp1252")])
def test_text_keeps_its_letters(tmp_path, text, encoding):
    whole = write_bench(tmp_path).read_text() + f"# {text}"
    (tmp_path / "bench.toml").write_bytes(whole.encode(encoding))
    assert read_text(tmp_path / "bench.toml", 10_000) == whole
