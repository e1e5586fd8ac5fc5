import json

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat, savemat

import hil
from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.patterns import read_patterns, write_patterns

PATTERNS = np.random.default_rng(0).integers(2, size=(3, 16, 16))
FLAT = PATTERNS.reshape(3, -1)
HEX = [f"{int(''.join(map(str, row)), 2):064X}" for row in FLAT]


def rows(separator, cell=str):
    return [separator.join(map(cell, row)) for row in FLAT]


def read(path):
    return read_patterns(path, (16, 16), 2)[:]


def test_hex_is_the_open_source_ris_order(tmp_path):
    (tmp_path / "p.txt").write_text(f"8{'0' * 63}\n0x{'FF00' * 16}\n")
    top_left, left_half = read(tmp_path / "p.txt")
    assert top_left[0, 0] == top_left.sum() == 1
    assert left_half[:, :8].all() and not left_half[:, 8:].any()


@pytest.mark.parametrize(
    "lines",
    [
        ["Chamber run, 2 January", "", "pattern", *HEX, "", ""],
        ["code", *(f'"0x{row.lower()}"' for row in HEX)],
        ["angle;pattern", *(f"{n};{row};" for n, row in enumerate(HEX))],
        ["# from savetxt", *rows(" ", "{:.18e}".format)],
        ["sep=;", *rows(";", "{},0".format), ";" * 255],
        ["," + ",".join(map(str, range(256))), *(f"{n},{row}" for n, row in enumerate(rows(",")))],
        [",".join(f"e{n}" for n in range(256)), *rows(", ")],
        ["Größe 16°" + "\t" * 255, *rows("\t", lambda state: str(bool(state)).upper())],
        rows(""),
        [
            ",".join(f"e{n}" for n in range(256, 0, -1)) + ",note",
            *(f"{r[::-1]},1" for r in rows(",")),
        ],
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(tmp_path, lines, encoding):
    (tmp_path / "p.csv").write_bytes("\r\n".join(lines).encode(encoding))
    np.testing.assert_array_equal(read(tmp_path / "p.csv"), PATTERNS)


@pytest.mark.parametrize("line", [1, 2, 3])
@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (HEX, HEX[0][:-1]),
        (HEX, HEX[0] + "0"),
        (HEX, "0"),
        (HEX, "1.11111E+63"),
        (HEX, "G" + HEX[0][1:]),
        (HEX, "G" * 64),
        (rows(","), rows(",")[0][:-2]),
        (rows(","), "0,1,1"),
        (rows(","), "2" + rows(",")[0][1:]),
        (rows(","), "-1" + rows(",")[0][1:]),
        (rows(","), "0.5" + rows(",")[0][1:]),
        (rows(","), "x" + rows(",")[0][1:]),
        (rows(","), "#N/A" + rows(",")[0][1:]),
        (rows(","), rows(",")[0][1:]),
    ],
)
def test_a_bad_row_is_refused_by_line(tmp_path, good, bad, line):
    (tmp_path / "p.csv").write_text("\n".join([*good[: line - 1], bad, *good[line:]]))
    with pytest.raises(InputError, match=rf"p\.csv, line {line}: "):
        read(tmp_path / "p.csv")


def test_patterns_drawn_as_grids(tmp_path):
    path = tmp_path / "p.csv"
    grids = ["\n".join(";".join(map(str, row)) for row in pattern) for pattern in PATTERNS]
    np.savetxt(path, PATTERNS[0])
    np.testing.assert_array_equal(read(path), PATTERNS[:1])
    path.write_text("Beams\n" + "\n;;;\n".join(grids))
    np.testing.assert_array_equal(read(path), PATTERNS)
    for text, line in [
        ("\n".join(grids), 17),
        ("\n\n".join(grids)[:-32], 35),
        ("\n\n".join(grids)[:-2], 50),
        (f"{grids[0]}\n\n{grids[1][32:]}\n\n{grids[2]}", 35),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=f"line {line}: .* grid of 16 rows"):
            read(path)


def test_array_files(tmp_path):
    np.save(tmp_path / "a.npy", PATTERNS.astype(bool))
    savemat(tmp_path / "b.mat", {"P": FLAT.astype(float)})
    savemat(tmp_path / "c.mat", {"patterns": np.moveaxis(PATTERNS, 0, 2), "f": 5.5e9})
    np.savez(tmp_path / "e.npz", beams=PATTERNS, notes={"site": "roof"})
    with h5py.File(tmp_path / "d.mat", "w", userblock_size=512) as file:
        file["states"] = PATTERNS.T
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read(path), PATTERNS)
    np.save(tmp_path / "a.npy", PATTERNS * np.array([1, 1, 256])[:, None, None])
    with pytest.raises(InputError, match=r"pattern 2: .* state 256"):
        read(tmp_path / "a.npy")
    savemat(tmp_path / "b.mat", {"P": np.zeros((16, 16, 16))})
    with pytest.raises(InputError, match="first or the last axis"):
        read(tmp_path / "b.mat")


def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("hil.files.arrays.MAX_ARRAY_BYTES", 5000)
    savemat(tmp_path / "a.mat", {"P": np.zeros((3, 256))}, do_compression=True)
    np.savez_compressed(tmp_path / "a.npz", np.zeros((3, 256)))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="unpacks to"):
            read(path)


@given(st.integers(1, 7), st.integers(1, 7), st.integers(2, 16), st.integers(0, 999))
def test_any_surface_round_trips(tmp_path_factory, height, width, states, seed):
    patterns = np.random.default_rng(seed).integers(states, size=(3, height, width))
    codec = Codec((height, width), states)
    number = sum(int(s) << codec.bits * n for n, s in enumerate(patterns[0].ravel()[::-1]))
    assert int(codec.to_hex(patterns)[0], 16) == number
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_patterns(path, patterns, states)
    np.testing.assert_array_equal(read_patterns(path, (height, width), states)[:], patterns)


@given(st.text('0123fx,;" \t\r\n#.e-\0', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "fuzz.csv"
    path.write_text(text)
    try:
        assert read_patterns(path, (2, 2), 2)[:].max() <= 1
    except InputError as error:
        assert "fuzz.csv" in str(error)


@pytest.mark.parametrize(
    "contents",
    [
        HEX,
        PATTERNS.tolist(),
        {"board": "mine", "beams": FLAT.tolist()},
        dict(zip("abc", HEX, strict=True)),
        dict(zip("abc", PATTERNS.tolist(), strict=True)),
        [{"id": n, "code": f"0x{row}"} for n, row in enumerate(HEX)],
    ],
)
def test_json(tmp_path, contents):
    (tmp_path / "p.json").write_text(json.dumps(contents))
    np.testing.assert_array_equal(read(tmp_path / "p.json"), PATTERNS)


def test_states_count_from_1_only_where_nothing_else_fits(tmp_path):
    np.savetxt(tmp_path / "p.txt", FLAT + 1, "%d")
    savemat(tmp_path / "p.mat", {"P": PATTERNS + 1})
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read(path), PATTERNS)
        np.testing.assert_array_equal(read_patterns(path, (16, 16), 4)[:], PATTERNS + 1)
        np.testing.assert_array_equal(read_patterns(path, (16, 16), 4, states_from=1)[:], PATTERNS)


def test_a_labs_json_list(data):
    patterns = read(data / "lab-files" / "patterns.json")
    assert len(patterns) == 27 and patterns[2, 0, 0] == patterns[2].sum() == 1
    assert patterns[4, :, :8].all() and not patterns[4, :, 8:].any()  # "Left side on"


def test_a_labs_matlab_file_with_states_from_1_and_skipped_pages(data):
    path = data / "lab-files" / "states-from-1.mat"
    with pytest.raises(InputError, match="states_from = 1"):
        read_patterns(path, (16, 32), 2)
    patterns = read_patterns(path, (16, 32), 2, states_from=1)[:]
    np.testing.assert_array_equal(patterns, loadmat(path)["loaded_configs"] == 2)


def test_a_labs_number_for_each_of_two_boards(data):
    path, board = data / "lab-files" / "two-boards.txt", {"profile": "open-source-ris"}
    with hil.load_bench({"surface": [board, board | {"rotation": 180}], "simulation": {}}) as bench:
        patterns = hil.load_patterns(path, bench.model)
    assert len(patterns) == 9
    assert "".join(map(str, patterns[0, 0])) == f"{0xFFF0:016b}" + f"{0x0F00:016b}"[::-1]
    with pytest.raises(InputError, match="line 1: 2 hex numbers, as for 2 boards"):
        read(path)


def test_a_labs_teensy_codebook_holds_rings(data, tmp_path):
    path = data / "lab-files" / "imaging.cbk"
    masks = read_patterns(path, (64, 80), 2)[:]
    assert len(masks) == 730
    rows, columns = np.indices((64, 80))
    explained = []  # the share of the inner zones that the distance from some centre accounts for
    for row, column in np.ndindex(10, 10):
        ring = np.hypot(1.2 * (rows - 20 - row), columns - 32 - column).astype(int)
        ring, states = ring[ring < 20], masks[200][ring < 20]
        explained.append((np.bincount(ring, states) / np.bincount(ring))[ring].var() / states.var())
    assert max(explained) > 0.25  # 0.02 by chance
    with pytest.raises(InputError, match="64 x 80 panel"):
        read(path)
    (tmp_path / "cut.cbk").write_bytes(path.read_bytes()[:-1280])
    with pytest.raises(InputError, match="damaged"):
        read_patterns(tmp_path / "cut.cbk", (64, 80), 2)
