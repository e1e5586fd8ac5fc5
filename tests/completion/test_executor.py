import os
from pathlib import Path

import numpy as np
import pytest
from support.completion import draws, unstorable

from hil.studies.executor import open_executor, resumable_map

TASKS = [{"seed": seed} for seed in (3, 1, 2, 1)]
EXPECTED = [np.random.default_rng(task["seed"]).random(3).tolist() for task in TASKS]


def values(results):
    return [result["values"].tolist() for result in results]


def test_local_processes_keep_the_order(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    with open_executor(workers=2) as executor:
        results = resumable_map(draws, TASKS, tmp_path, executor)
    assert values(results) == EXPECTED
    assert os.getpid() not in [result["process"] for result in results]


def test_a_dask_cluster_gives_the_same(tmp_path):
    from distributed import LocalCluster

    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1"}
    with (
        LocalCluster(n_workers=1, dashboard_address="127.0.0.1:0", **settings) as cluster,
        open_executor(cluster.scheduler_address) as executor,
    ):
        assert values(resumable_map(draws, TASKS, tmp_path, executor)) == EXPECTED


def test_a_failure_keeps_what_was_done_and_only_the_rest_is_run_again(tmp_path):
    with open_executor(workers=1) as executor:
        with pytest.raises(ValueError, match="negative"):
            resumable_map(draws, [*TASKS[:2], {"seed": -1}], tmp_path, executor)
        kept = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        assert len(kept) == 2
        assert values(resumable_map(draws, TASKS, tmp_path, executor)) == EXPECTED
    assert len(list(tmp_path.iterdir())) == 3
    assert all(path.stat().st_mtime_ns == changed for path, changed in kept.items())


def test_results_that_would_need_pickle_are_refused(tmp_path):
    with open_executor(workers=1) as executor, pytest.raises(TypeError, match="plain array"):
        resumable_map(unstorable, [{}], tmp_path, executor)
