from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hil.errors import InputError
from hil.files.shapes import Shape
from hil.sensing.design import design_patterns
from hil.sensing.design.correlation import Correlations, sub_regions
from hil.sensing.design.predictor import ErrorPredictor
from hil.sim.scenes.room.objects import Body
from hil.studies.completion.procedural import procedural_shapes
from hil.studies.design.intervals import estimate, saving
from hil.studies.design.paper import Scope, reproduce_figure
from hil.studies.design.training import label_settings, train_predictor
from hil.studies.design.trials import Setting, run_trials
from hil.studies.executor import open_executor
from hil.studies.sensing_setting import paper_layout, paper_surface
from hil.ui.report.design_paper import page


@pytest.fixture(scope="module")
def learned():
    """An error that rises with the first octant's correlation alone."""
    correlations = np.random.default_rng(0).uniform(0.1, 0.5, (300, 9))
    return train_predictor(correlations, 2 * correlations[:, 1], 0)


def test_the_predictor_has_the_papers_layers_and_learns(learned):
    predictor, scores = learned
    assert [w.shape[1] for w in predictor.weights] == [32, 64, 128, 64, 32, 1]
    assert scores["held_out_rms"] < scores["constant_rms"] / 4
    unseen = np.random.default_rng(1).uniform(0.1, 0.5, (50, 9))
    assert abs(predictor.error(unseen) - 2 * unseen[:, 1]).mean() < 0.05


def test_its_slope_matches_finite_differences(learned):
    predictor, at = learned[0], np.linspace(0.2, 0.4, 9)
    differences = (predictor.error(at + 1e-7 * np.eye(9)) - predictor.error(at)) / 1e-7
    assert predictor.slope(at) == pytest.approx(differences, abs=1e-4)


def test_descent_lowers_the_correlation_that_the_predictor_cares_for(learned):
    model, layout = paper_surface(16), paper_layout(16, 6)
    octant = []
    for method in (learned[0], "correlation"):
        patterns = design_patterns(model, layout, np.array([3e9]), 24, method)
        composite = model.reflection(patterns, 3e9)[..., 0] @ layout.channel(3e9).T
        octant.append(Correlations(composite, sub_regions((6, 6, 6))).rms[1])
    assert octant[0] < 0.8 * octant[1]


def test_a_predictor_file_reads_back_and_another_file_is_refused(learned, tmp_path):
    learned[0].save(tmp_path / "predictor.npz")
    at = np.full(9, 0.3)
    loaded = ErrorPredictor.load(tmp_path / "predictor.npz")
    assert loaded.error(at) == pytest.approx(learned[0].error(at), abs=1e-5)
    np.savez(tmp_path / "later.npz", predictor=loaded.flat(), format_version=2)
    with pytest.raises(InputError, match="not an error predictor of format 1"):
        ErrorPredictor.load(tmp_path / "later.npz")


def test_an_interval_is_as_wide_as_the_standard_error_says():
    marks = np.random.default_rng(0).normal(3, 2, 400)
    value, low, high = estimate(marks)
    assert value == pytest.approx(marks.mean())
    assert high - low == pytest.approx(2 * 1.96 * marks.std() / 20, rel=0.1)


def test_a_curve_moved_to_half_the_patterns_saves_a_factor_of_two():
    counts = 2 ** np.arange(4, 10)
    baseline, design = (np.clip(np.log2(k / counts) / 2, 0, 1)[:, None] + 0.2 for k in (256, 128))
    assert saving(counts, baseline, design).value == pytest.approx(2)


def test_a_dask_cluster_and_local_processes_label_and_score_alike(learned, tmp_path):
    from distributed import LocalCluster

    region = paper_layout().region
    bodies = [Body.filling(Shape(solid), region, 30.0) for solid in procedural_shapes(2)]
    settings = [Setting(design, 32, side=12, grid=6) for design in ("graded", "predictor")]

    def study(executor, name):
        labels = label_settings(1, 12, bodies[:1], tmp_path / name, executor, 0)
        results = run_trials(settings, bodies, tmp_path / name, executor, 0, learned[0])
        return [*labels, *(values for result in results for values in result.values())]

    with open_executor(workers=2) as executor:
        local = study(executor, "local")
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        open_executor(cluster.scheduler_address) as executor,
    ):
        clustered = study(executor, "cluster")
    np.testing.assert_equal(local, clustered)
    assert any(values.dtype == bool and values.any() for values in local)


def test_the_figure_is_drawn_and_a_second_run_solves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("hil.studies.design.paper.OBJECTS", 1)
    scope = Scope(2, 5, grids=(10,), sides=(6, 8), counts=(16, 32), band_counts=(8, 16))
    with open_executor(workers=1) as executor:
        figure = reproduce_figure(tmp_path, None, None, executor, scope)
    text = page(figure)
    for words in ("(a) Error against resolution", "(b) An example", " 6 elements", "GAMP-Vision"):
        assert words in text
    closed = ThreadPoolExecutor()
    closed.shutdown()
    assert reproduce_figure(tmp_path, None, None, closed, scope).summary == figure.summary
