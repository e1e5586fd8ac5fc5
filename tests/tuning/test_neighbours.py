import itertools
from dataclasses import replace

import numpy as np
import pytest

from hil.beam.codebook import steered_codebook
from hil.bench.bench import load_bench
from hil.campaign.recording import record
from hil.control import Control
from hil.errors import Stopped
from hil.rf import codebooks
from hil.rf.surface import SurfaceModel, model_from_arrays, model_to_arrays

HZ = 5.5e9
TERMS = (0.03 - 0.02j, 0.1 + 0.2j)


def coupled(rows, columns, bits=1, **fields):
    model = SurfaceModel.ideal(rows, columns, 0.02, bits, HZ)
    return replace(model, neighbour_terms=TERMS, **fields)


def test_the_term_is_the_share_of_unlike_neighbours():
    model, (rows, columns) = coupled(4, 6), np.indices((4, 6))
    patterns = np.array([0 * rows, rows % 2, columns % 2])
    uniform, by_rows, by_columns = model.reflection(patterns, HZ).reshape(3, 4, 6) - (
        1 - 2 * patterns
    )
    assert uniform == pytest.approx(0 * rows)
    # The states are +1 and -1, so their difference squared is 4. An edge has one neighbour.
    assert by_rows[:, 0] == pytest.approx(4 * TERMS[1] * np.array([0.5, 1, 1, 0.5]))
    assert by_columns[0] == pytest.approx(4 * TERMS[0] * np.array([0.5, 1, 1, 1, 1, 0.5]))
    assert model_from_arrays(*model_to_arrays(model)).neighbour_terms == TERMS


def test_codebooks_come_near_the_best_of_all_patterns():
    model, rng = coupled(6, 2), np.random.default_rng(0)
    paths = np.exp(1j * rng.uniform(-60, 60, (40, 3)) @ model.positions_m.T)
    every = np.array(list(itertools.product((0, 1), repeat=12)))
    best = abs(paths @ model.reflection(every, HZ)[..., 0].T).max(axis=1)

    def share(knowing):
        patterns = codebooks.align(knowing, paths, HZ)
        return abs((paths * model.reflection(patterns, HZ)[..., 0]).sum(axis=1)) / best

    aware, unaware = share(model), share(replace(model, neighbour_terms=None))
    assert (aware >= unaware - 1e-6).all()
    assert aware.mean() > max(0.95, unaware.mean() + 0.02)


@pytest.mark.parametrize(
    "fields", [{"groups": np.arange(24) % 6}, {"diodes_on": (0, 1), "max_diodes_on": 5}], ids=str
)
def test_codebooks_keep_to_the_wiring(fields):
    model = coupled(4, 6, **fields)
    assert model.first_problem(codebooks.steering(model, HZ, [0, 0, 1], range(-50, 50, 7))) is None


def test_a_quarter_turn_exchanges_the_axes(tmp_path):
    (tmp_path / "board.toml").write_text("rows=4\ncolumns=4\npitch=0.02\n[neighbours]\ny=[0, 0.2]")
    surface = {"profile": tmp_path / "board.toml", "rotation": 90}
    assert load_bench({"surface": surface, "simulation": {}}).model.neighbour_terms == (0.2j, 0)


def test_a_run_resumes_with_the_term_that_it_began_with(tmp_path):
    board, out, control = tmp_path / "board.toml", tmp_path / "run.h5", Control()
    board.write_text("rows = 8\ncolumns = 8\nfrequency = 5.5e9\n")
    tables = {
        "surface": {"profile": board},
        "receiver": {"profile": "keysight-pna", "frequency": HZ},
        "geometry": {"tx": [0, 0.6, 1], "rx": [0.2, 0, 1]},
        "simulation": {},
    }

    def measure(session, count):
        beams = codebooks.steering(session.bench.model, HZ, [0, 0.6, 1], range(-40, 40, 10))
        return session.measure(beams[:count])

    with record(tables, tmp_path / "whole.h5") as session:
        before = measure(session, 8)
    with pytest.raises(Stopped), record(tables, out, control=control) as session:
        measure(session, 5)
        control.stop()
        session.checkpoint()
    board.write_text(board.read_text() + "[neighbours]\ny = [0.1, 0.2]")
    with record(tables, out, resume=True) as session:
        assert measure(session, 8) == pytest.approx(before, abs=0.02 * float(abs(before).max()))
    with record(tables, tmp_path / "new.h5") as session:
        assert measure(session, 8) != pytest.approx(before, abs=0.02 * float(abs(before).max()))


def test_the_simulator_obeys_the_term():
    simulation = {"state_spread": 0, "neighbours": {"x": [0.03, -0.02], "y": [0.1, 0.2]}}
    bench = load_bench({"surface": {"profile": "open-source-ris"}, "simulation": simulation})
    model = replace(bench.model, neighbour_terms=TERMS)
    patterns = model.random_patterns(3, np.random.default_rng(0))
    true = bench.stand_in.world.flaws.reflection(patterns.reshape(3, -1), np.array([HZ]))
    assert true == pytest.approx(model.reflection(patterns, HZ), abs=1e-5)


def test_a_beam_model_outlives_the_term():
    model = coupled(8, 8)
    aware, plain = (
        steered_codebook(each, HZ, [0, 0.5, 1], shape=(2, 8))
        for each in (model, replace(model, neighbour_terms=None))
    )
    assert aware.identity == plain.identity and (aware.patterns != plain.patterns).any()
