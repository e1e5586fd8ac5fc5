"""Phase shifters, varactors and two polarisations, against closed forms and exhaustive search."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.boards import board

from hil.bench.tiling import join_surfaces
from hil.drivers.boards.profile import load_profile
from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.patterns import read_patterns
from hil.rf.codebooks import focusing, hadamard, steering
from hil.rf.elements import StateTable
from hil.rf.propagation import wave
from hil.rf.surface import SurfaceModel, model_from_arrays, model_to_arrays

HZ = 5.5e9
SIZE = 'rows = 2\ncolumns = 3\nfrequency = "5.5 GHz"\n'


def varactor(volts, hz=HZ):
    """A resonator, overcoupled so that its phase swings through 300 degrees."""
    detuning = 2j * 20 * (hz / (5.0e9 + 5e7 * volts) - 1)
    return (0.85 - detuning) / (1.15 + detuning)


def profile(folder, text, measured=None):
    if measured:
        (folder / "m.csv").write_text(measured)
    (folder / "mine.toml").write_text(text)
    return load_profile(str(folder / "mine.toml"))


def varactors(folder, more=""):
    rows = [
        f"{volts},{hz / 1e6},{20 * np.log10(abs(g))},{np.angle(g, deg=True)}"
        for hz in (5.6e9, 5.4e9, 5.5e9)
        for volts in np.arange(0, 20.1, 0.5)
        for g in [varactor(volts, hz)]
    ]
    text = f'{SIZE}bits = 16\n{more}\n[states]\ncurve = "m.csv"\nvolts = [0, 20]\n'
    return profile(folder, text, "\n".join(["volts,mhz,db,deg", *rows]))


def weights(count, elements, seed=0):
    return np.random.default_rng(seed).normal(size=(count, elements, 2)) @ [1, 1j]


@pytest.mark.parametrize("bits", [1, 4, 5, 8, 16])
def test_an_ideal_shifter_delays_by_its_code_and_takes_the_nearest_phase(bits):
    model, count = SurfaceModel.ideal(4, 5, 0.02, bits), 2**bits
    codes = model.random_patterns(50, np.random.default_rng(0)).reshape(50, -1)
    assert model.reflect(codes, HZ)[..., 0] == pytest.approx(np.exp(-2j * np.pi * codes / count))
    wanted = weights(200, 20)
    rounded = np.round(-np.angle(wanted) / 2 / np.pi * count) % count
    assert (model.nearest(wanted, HZ).reshape(200, -1) == rounded).all()
    assert model.states.values.size <= 16


def test_a_varactor_follows_its_curve_between_the_measured_voltages(tmp_path):
    model = varactors(tmp_path).model
    codes = model.random_patterns(100, np.random.default_rng(0))
    assert (codes.dtype, model.state_count) == (np.uint16, 65536)
    true = varactor(codes.reshape(100, -1, 1) / 65535 * 20, np.array([5.4e9, 5.6e9]))
    assert model.reflection(codes, [5.4e9, 5.6e9]) == pytest.approx(true, abs=0.01)


@pytest.mark.parametrize("kind", ["alike", "columns", "calibrated"])
def test_nearest_is_as_good_as_trying_every_code(tmp_path, kind):
    model = varactors(tmp_path, 'wiring.control = "column"' * (kind == "columns")).model
    if kind == "calibrated":
        own = model.states.values * weights(6, 1, seed=1)[..., None]
        model = replace(model, states=replace(model.states, values=own))
    wanted = weights(20, 6)
    every = model.state_reflections(HZ)[..., 0]
    best = model.best_patterns((wanted.conj()[..., None] * every).real)
    found = model.nearest(wanted, HZ)
    assert model.first_problem(found) is None
    merits = [(wanted.conj() * model.reflection(p, HZ)[..., 0]).real.sum(1) for p in (found, best)]
    assert merits[0] == pytest.approx(merits[1], rel=1e-4)


def test_a_coarse_model_spreads_its_states_along_the_curve(tmp_path):
    assert SurfaceModel.ideal(1, 1, 0.02, 8).coarse(4)[1].tolist() == [0, 64, 128, 192]
    model = varactors(tmp_path).model
    few, codes = model.coarse(8)
    states = few.state_reflections(HZ)[0, :, 0]
    assert states == pytest.approx(varactor(codes / 65535 * 20), abs=0.01)
    assert abs(np.diff(states)).max() < 1.1 * abs(np.diff(states)).min()


@pytest.mark.parametrize(("bits", "share"), [(1, 2 / np.pi), (2, np.sinc(1 / 4)), (16, 1.0)])
def test_focusing_loses_what_quantisation_must(bits, share):
    model, feed, target = SurfaceModel.ideal(24, 24, 0.025, bits), [0.3, 0.1, 0.5], [-1, 0.3, 2]
    paths = (wave(model.positions_m, feed, HZ, 1.0) * wave(model.positions_m, target, HZ, 0.0))[
        :, 0
    ]
    level = abs(model.reflection(focusing(model, HZ, feed, [target]), HZ)[0, :, 0] @ paths)
    assert level / abs(paths).sum() == pytest.approx(share, abs=0.025 if bits < 16 else 1e-6)


def test_hadamard_patterns_use_opposite_phases():
    model = SurfaceModel.ideal(2, 2, 0.02, 16)
    assert np.unique(hadamard(model, HZ, [1, 2])).tolist() == [0, 32768]


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ("bits = 16", "0001 0ABC"),
        ("bits = 12", "001 ABC"),
        ('bits = 12\nwiring = { width = 16, byte_order = "little" }', "0100 BC0A"),
        ("bits = 12\nstates.offsets = [[-2, 1]]", "FFF ABD"),
    ],
)
def test_wide_codes_on_the_wire(tmp_path, keys, sent):
    wiring = profile(tmp_path, f"rows = 1\ncolumns = 2\npitch = 0.02\n{keys}").wiring
    assert wiring.pack(np.array([[1, 0xABC]], np.uint16)) == bytes.fromhex(sent.replace(" ", ""))
    assert wiring.unpack(bytes.fromhex(sent.replace(" ", ""))).tolist() == [[1, 0xABC]]


def test_an_offset_never_wraps_a_voltage_round(tmp_path):
    text = 'rows = 1\ncolumns = 2\npitch = 0.02\nbits = 8\n[states]\ncurve = "m.csv"\n'
    mine = profile(tmp_path, text + "offsets = [-9, 99]", "code,db,deg\n0,0,0\n200,-1,-120")
    assert mine.wiring.pack(np.array([[3, 190]], np.uint8)) == bytes([0, 200])
    assert "states 0 to 200" in mine.model.first_problem(np.array([[[0, 201]]]))[1]


@pytest.mark.parametrize(("apart", "sent"), [("false", "14 25 36"), ("true", "12 34 56")])
def test_two_polarisations_on_the_wire(tmp_path, apart, sent):
    text = "rows = 1\ncolumns = 3\npitch = 0.02\nbits = 4\npolarisations = 2\n"
    wiring = profile(tmp_path, f"{text}wiring.polarisations_apart = {apart}").wiring
    pattern = np.array([[[1, 2, 3]], [[4, 5, 6]]], np.uint8)
    assert wiring.pack(pattern) == bytes.fromhex(sent)
    assert (wiring.unpack(bytes.fromhex(sent)) == pattern).all()


@pytest.mark.parametrize(("angle", "seen"), [(0, 1), (90, -1), (45, 0), (60, -0.5)])
def test_the_antennas_see_each_layer_by_their_polarisation(tmp_path, angle, seen):
    profile(tmp_path, SIZE + "polarisations = 2")
    model = board(tmp_path / "mine.toml", polarisation=angle).model
    pattern = np.stack([np.zeros((2, 3), int), np.ones((2, 3), int)])
    assert model.reflection(pattern[None], HZ) == pytest.approx(np.full((1, 6, 1), seen))
    (beam,) = steering(model, HZ, [0, 0, 1], [40])
    assert beam.shape == (2, 2, 3)
    assert beam.any() and (beam[0] == beam[1]).all()


def test_a_quarter_turn_swaps_a_tiles_polarisations(tmp_path):
    profile(tmp_path, "rows = 1\ncolumns = 1\npitch = 0.02\nbits = 4\npolarisations = 2")
    tiles, sent = [board(tmp_path / "mine.toml", rotation=turn) for turn in (0, 90)], []
    for tile in tiles:
        tile.send = lambda pattern: sent.append(pattern.ravel().tolist())
    join_surfaces(tiles).send(np.array([[[1, 2]], [[3, 4]]]))
    assert sent == [[1, 3], [4, 2]]


def test_unlike_curves_are_tiled_without_listing_their_codes(tmp_path):
    varactors(tmp_path)
    (tmp_path / "ideal.toml").write_text(SIZE + "bits = 16")
    tiles = [board(tmp_path / "mine.toml"), board(tmp_path / "ideal.toml")]
    model = join_surfaces(tiles).model
    seen = model.reflection(np.full((1, 2, 6), 12345), HZ).reshape(2, 6)
    assert seen[0, 2:4] == pytest.approx(
        [varactor(12345 / 65535 * 20), np.exp(-2j * np.pi * 12345 / 65536)], abs=0.01
    )
    assert model.states.values.shape[1] < 64


def test_a_model_survives_json_and_arrays(tmp_path):
    model = replace(varactors(tmp_path, "polarisations = 2").model, polarisation_deg=30.0)
    facts, arrays = model_to_arrays(model)
    again = model_from_arrays(json.loads(json.dumps(facts)), arrays)
    patterns = model.random_patterns(3, np.random.default_rng(0))
    assert (again.reflection(patterns, HZ) == model.reflection(patterns, HZ)).all()


@given(st.integers(1, 16), st.sampled_from([(1, 1), (3, 5), (2, 2, 3)]), st.integers(0, 99))
def test_a_pattern_is_one_number_with_the_first_code_highest(bits, shape, seed):
    codec, codes = Codec(shape, 2**bits), np.random.default_rng(seed).integers(2**bits, size=shape)
    number = int("".join(f"{code:0{bits}b}" for code in codes.ravel()), 2)
    assert int(codec.to_hex(codes[None])[0], 16) == number
    assert (codec.unpack(codec.pack(codes[None]))[0] == codes).all()


def test_wide_codes_are_read_from_a_grid_with_one_layer_above_the_other(tmp_path):
    (tmp_path / "p.csv").write_text("65535,1000\n0,300\n4095,12\n256,7\n")
    (pattern,) = read_patterns(tmp_path / "p.csv", (2, 2, 2), 65536)[:]
    assert pattern.tolist() == [[[65535, 1000], [0, 300]], [[4095, 12], [256, 7]]]


TABLE = "mhz;db_0;deg_0;db_1;deg_1\n{};-1;-50;-5;50\n{};-2;80;-3;-20"
TABLED, CURVED = SIZE + 'states.table = "m.csv"', SIZE + 'bits = 8\nstates.curve = "m.csv"'
PITCHED = 'rows = 2\ncolumns = 3\npitch = "25 mm"\nstates.table = "m.csv"'


@pytest.mark.parametrize(
    ("text", "measured", "cause"),
    [
        (TABLED, TABLE.format("5,100", "5,900"), "from 5.1 to 5.9 MHz, .* at 5500 MHz"),
        (TABLED, TABLE.format("5.100", "5.900"), "from 5.1 to 5.9 MHz"),
        (TABLED, TABLE.format(5100, 5300), "not known at 5500 MHz"),
        (TABLED, TABLE.format(5.1e9, 5.9e9), "not known at 5500 MHz"),
        (PITCHED, TABLE.format("5.100", "5.900"), "column mhz"),
        (PITCHED, TABLE.format(5.1e9, 5.9e9), "column mhz"),
        (TABLED, TABLE.format(0, 5900), "line 2, column mhz"),
        (TABLED, "mhz,db_0,deg_0,db_1,deg_1\n5500,-1,0.1,-2,3.1", "radians"),
        (TABLED, "mhz,db_0,deg_0,db_1,deg_1\n5500,0,-1,180,-2", "gain of 180 dB"),
        (TABLED, "mhz,db_0,deg_0,db_1,deg_1\n5500,0.9,0,0.6,180", "magnitudes"),
        (TABLED, "mhz,db_0,deg_0,db_1,deg_1,db_2,deg_2\n5500,0,0,0,90,0,180", "Check bits"),
        (SIZE + "states = { phases = [0, 3.14], gains = [-1, -2] }", None, "radians"),
        ('rows = 2\ncolumns = 2\npitch = "25 mm"\nfrequency = "5.5 MHz"', None, "wavelengths"),
        (CURVED, "code,mhz,db,deg\n0,5.5,0,0\n255,5.5,0,90", "not known at 5500 MHz"),
        (CURVED, "code,db,deg\n0,0,0\n255,0,-180", "from code 0 to 255. Add a row"),
        (CURVED, "code,db,deg\n0,0,0\n99,0,-90\n255,0,-400", "from code 99 to 255"),
        (CURVED, "code,db,deg\n9,0,0\n255,0,90", "start at code 0"),
        (CURVED, "code,db,deg\n0,0,0\n256,0,90", "line 3, column code"),
        (CURVED, "code,db,deg\n0,0,0\n2.5,0,90", "whole number"),
        (CURVED, "code,db,deg\n0,0,0\n9,0,90\n9,0,80", "one row for each code"),
        (SIZE + "states.offsets = [1, 2]", None, "for 6 codes"),
    ],
)
def test_states_that_cannot_be_meant_are_refused(tmp_path, text, measured, cause):
    with pytest.raises(InputError, match=cause):
        profile(tmp_path, text, measured)


def test_no_beam_is_worked_out_beyond_the_measured_band():
    model = load_profile("open-source-ris").model
    with pytest.raises(InputError, match="5100 to 5900 MHz"):
        steering(model, 2.4e9, [0, 0, 1], [20])
    assert steering(replace(model, states=StateTable.ideal(2)), 2.4e9, [0, 0, 1], [20]).any()
