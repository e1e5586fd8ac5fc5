"""Touchstone files as the specification allows them, and which pattern each belongs to."""

import numpy as np
import pytest
import skrf
from hypothesis import given
from hypothesis import strategies as st
from support.core import write, write_bench

import hil
from hil.errors import InputError
from hil.exchange.touchstone_reader import read_trace

TWO = "[Version] 2.0\n# GHz S RI R 50\n[Number of Ports] 2\n"
ROWS = "[Network Data]\n1 11 0 2 0 3 0 22 0\n2 11 0 4 0 5 0 22 0\n"


@pytest.mark.parametrize(
    ("name", "text", "ghz", "s21"),
    [
        ("a.ts", f"{TWO}[Two-Port Data Order] 21_12\n{ROWS}[End]", [1, 2], [2, 4]),
        ("a.s2p", f"{TWO}[two-port data order] 12_21\n{ROWS}[End]", [1, 2], [3, 5]),
        (
            "a.TS",
            f"{TWO}[Two-Port Data Order] 21_12\n[Begin Information]\n[Maker] x\n9 9\n"
            f"[End Information]\n[Reference] 50\n75\n{ROWS}[Noise Data]\n1 1 1 1 1\n[End]",
            [1, 2],
            [2, 4],
        ),
        ("a.ts", f"{TWO}[Matrix Format] Upper\n[Network Data]\n1 11 0 7 0\n22 0", [1], [7]),
        ("a.s2p", "# RI R 50 S MHz\n1000 0 0 2 1 0 0 0 0 ! any order", [1], [2 + 1j]),
        ("a.s2p", "#\n1 0 0 2 90 0 0 0 0\n# Hz RI", [1], [2j]),
        ("a.s2p", "# db\r1 -inf 0 20 0 0 0 0 0\r1 1 1 1 1\r2 1 1 1 1", [1], [10]),
        (
            "a.s2p",
            "# ri\n2 0 0 1 0 0 0 0 0\n1 0 0 2 0 0 0 0 0\n1 0 0 3 0 0 0 0 0",
            [2, 1, 1],
            [1, 2, 3],
        ),
        # 50 ohms in series pass 2/3 of the wave, and so do 50 ohms across.
        ("a.y2p", "# Y RI R 50\n1 1 0 -1 0 -1 0 1 0", [1], [2 / 3]),
        ("a.s2p", "# Z RI R 50\n1 1 0 1 0 1 0 1 0", [1], [2 / 3]),
        (
            "a.ts",
            TWO.replace("S RI", "Z RI") + "[Matrix Format] Lower\n[Network Data]\n1 50 0 50 0 50 0",
            [1],
            [2 / 3],
        ),
    ],
)
def test_forms_that_the_specification_allows(tmp_path, name, text, ghz, s21):
    (tmp_path / name).write_bytes(text.encode())
    trace = read_trace(tmp_path / name)
    np.testing.assert_allclose(trace.frequencies_hz, np.multiply(ghz, 1e9))
    np.testing.assert_allclose(trace.values, s21, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{TWO}{ROWS}", "S21 cannot be told from S12"),
        (f"{TWO}[Two-Port Data Order] 21_12\n[Number of Frequencies] 3\n{ROWS}", "holds 2 freq"),
        (f"{TWO}[Mixed-Mode Order] D2,1 C2,1\n{ROWS}", "mixed-mode"),
        ("1 0 0 1 0 0 0 0 0", "no option line"),
        ("# RI\n1 0 0 1 0 0 0 0 0\n2 0 0 1 0", "line 3: .* cut short"),
        ("# RI\n1 0 0 1 0 0 0 0\n2 0 0 1 0 0 0 0 0 0", "line 2: .* 8 values"),
        ("# RI\n1 0 0 0,5 0 0 0 0 0", "line 2: '0,5' .* decimal points"),
        ("# RI\n5.5e9 0 0 1 0 0 0 0 0", "line 2: .* ghz is no radio frequency"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"a\.s2p.*{cause}"):
        read_trace(write(tmp_path / "a.s2p", text))


@given(st.lists(st.sampled_from([*TWO.split("\n"), *ROWS.split("\n"), "# Z", "1 nan", "[", "1"])))
def test_any_lines_are_read_or_refused(tmp_path_factory, lines):
    try:
        trace = read_trace(write(tmp_path_factory.getbasetemp() / "fuzz.s2p", "\n".join(lines)))
        assert np.isfinite(trace.values).all()
    except InputError as error:
        assert "fuzz.s2p" in str(error)


def test_version_2_as_scikit_rf_writes_it(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 3, 6)).view(complex)
    network = skrf.Network(f=[1, 2, 3], f_unit="GHz", s=values, z0=[[50, 60, 70]] * 3)
    network.write_touchstone(str(tmp_path / "a"), version="2.0")
    trace = read_trace(next(tmp_path.iterdir()), "s23")
    np.testing.assert_allclose(trace.values, values[:, 1, 2])
    assert trace.impedance_ohm == 60


def test_a_real_sweep_that_steps_back_keeps_every_row(data):
    path = data / "lab-files" / "steps-back.s2p"
    trace, rows = read_trace(path), np.loadtxt(path, comments=["!", "#"])
    assert len(rows) == 101 and (np.diff(rows[:, 0]) < 0).sum() == 1
    np.testing.assert_array_equal(trace.frequencies_hz, rows[:, 0])
    np.testing.assert_array_equal(trace.values, rows[:, 3] + 1j * rows[:, 4])


def imported(folder, names, lines, listing="p.csv"):
    """File n holds the value n + 1. `lines` have {} for a pattern. Returns n for each pattern."""
    for number, name in enumerate(names):
        write(folder / f"{name}.s1p", f"# GHz S RI R 50\n5.5 {number + 1} 0\n")
    text = "\n".join(line.replace("{}", f"0x{n:064X}") for n, line in enumerate(lines))
    hil.import_touchstone(
        folder, write(folder / listing, text), write_bench(folder), folder / "r.h5"
    )
    with hil.open_run(folder / "r.h5") as run:
        return [int(value.real) - 1 for value in run.response[:, 0]]


@pytest.mark.parametrize(
    "names",
    [
        "V0.25 V0.5 V0.75",
        "V0p25 V0p5 V0p75",
        "V1 V1,5 V10",
        "az_-30 az_-20 az_-10",
        "az_-3 az_-2 az_-1",
        "az-10 az0 az+15",
        "az_m10 az_0 az_p15",
        "trace-1 trace-2 trace-3",
        "run2_9 run2_10 run2_100",
        "v1.9 v1.10 v1.11",
        "2024-05-01_5.5GHz_8 2024-05-01_5.5GHz_9 2024-05-01_5.5GHz_10",
    ],
)
def test_files_go_in_the_order_of_their_numbers(tmp_path, names):
    assert imported(tmp_path, names.split(), ["{}"] * 3) == [0, 1, 2]


@pytest.mark.parametrize(
    "names",
    ["az-30 az-20 az-10", "az_m30 az_m20 az_m10", "V0.1 V0.25 V0.5", "a1b2 a2b1 a3b3", "a b c"],
)
def test_names_with_two_readings_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="which file comes first"):
        imported(tmp_path, names.split(), ["{}"] * 3)


@pytest.mark.parametrize(
    ("names", "lines"),
    [
        ("t1 t2 t3", ["file,pattern", "t3,{}", "T1,{}", "t2,{}"]),
        ("t1 t2 t3", ["{};C:\\traces\\t3.S1P", "{};t1.s1p", "{};t2"]),
        ("t1 t2 t3", ["3 {}", "1 {}", "2 {}"]),
        ("t01 t02 t03", ["row,trace,pattern", "1,3,{}", "2,1,{}", "3,2,{}"]),
        ("t1 t2 t3 t4", ["Trace No.,pattern", "3,{}", "1,{}", "2,{}"]),
        ("1 2 3", ["pattern,file", "{},3", "{},1", "{},2"]),
        ("az-30 az-20 az-10", ["angle,pattern", "-10,{}", "-30,{}", "-20,{}"]),
        ("V0.25 V0.5 V1", ["volts;pattern", "1,0;{}", "0,25;{}", "0,5;{}"]),
    ],
)
def test_a_column_that_names_the_traces_pairs_them(tmp_path, names, lines):
    assert imported(tmp_path, names.split(), lines) == [2, 0, 1]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["3,{}", "n/a,{}", "2,{}"], "not those in the names"),
        (["2,{}", "0,{}", "1,{}"], "not those in the names"),
        (["file,pattern", "a,{}", "b,{}", "c,{}"], "not those in the names"),
        (["t3,{}", "t9,{}", "t2,{}"], "'t9'"),
        (["t3,{}", "t3,{}", "t2,{}"], "for two patterns"),
        (["1,3,{}", "2,1,{}", "3,2,{}"], "they disagree"),
    ],
)
def test_a_column_that_does_not_fit_is_never_ignored(tmp_path, lines, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, ["t1", "t2", "t3"], lines)


def test_a_parameter_that_was_not_measured_is_refused(tmp_path):
    write(tmp_path / "a.s2p", "# RI\n1 0.5 0 0 0 0 0 0 0")
    listing = write(tmp_path / "p.csv", "0" * 64)
    with pytest.raises(InputError, match="S21 is all zeros"):
        hil.import_touchstone(tmp_path, listing, write_bench(tmp_path), tmp_path / "run.h5")
