"""Finding plug-ins. docs/plug-ins.md runs one of each kind from the command line."""

import sys

import numpy as np
import pytest
from support.core import write, write_bench

import hil
from hil.campaign.job import Job, Plan
from hil.errors import InputError
from hil.files.plugins import find_plugin
from hil.files.settings import Place

JOB = """
from pathlib import Path
from hil.campaign.job import Job, Plan

Path(__file__).with_name("imported").touch()

class My_Job(Job):
    def prepare(self, bench, place):
        return Plan(lambda session: session.measure([[0] * 16] * 16), points=1)
"""


def test_each_folder_has_its_own_modules(tmp_path):
    before = list(sys.path)
    for name in ("one", "two"):
        (folder := tmp_path / name).mkdir()
        write(folder / "helpers.py", f"NAME = {name!r}")
        write(folder / "random.py", "from helpers import NAME")
        assert find_plugin("jobs", "random:NAME", Place(folder / "c.toml")) == name
    assert find_plugin("jobs", "../one/random.py:NAME", Place(folder / "c.toml")) == "one"
    write(folder / "random.py", "NAME = 'edited'")
    assert find_plugin("jobs", "random:NAME", Place(folder / "c.toml")) == "edited"
    assert sys.path == before and hasattr(sys.modules["random"], "shuffle")


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("swep", "", 'Did you mean "sweep"'),
        ("yours:x", "", "there is no file .*yours.py"),
        ("mine:serch", "def search(): ...", 'Did you mean "search"'),
        ("mine:x", "\nimport absent_library", "line 2 .* No module named 'absent_library'"),
        ("mine:x", "def (", r"SyntaxError.*line 1"),
    ],
)
def test_mistakes_are_named(tmp_path, name, source, message):
    write(tmp_path / "mine.py", source)
    with pytest.raises(InputError, match=f"c.toml: .*{message}"):
        find_plugin("jobs", name, Place(tmp_path / "c.toml"))


def test_reading_a_run_imports_nothing_that_it_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "named_job.py", JOB)
    hil.run_campaign(
        write(tmp_path / "c.toml", '["named_job:My_Job"]'), write_bench(tmp_path), "r.h5"
    )
    (tmp_path / "imported").unlink()
    write(tmp_path / "named_job.py", JOB + "# edited, so that it would be run again\n")
    hil.write_report("r.h5")
    hil.export("r.h5", "r.npz")
    with hil.record({"replay": {"run": "r.h5"}}, "again.h5") as session:
        session.measure(np.zeros((16, 16), int))
    with hil.open_run("r.h5") as run:
        assert run.job == "named_job:My_Job" and not (tmp_path / "imported").exists()


def test_a_dict_may_hold_the_class_itself(tmp_path):
    class Twice(Job):
        state: int

        def prepare(self, bench, place):
            return Plan(lambda session: session.measure(np.full((2, 16, 16), self.state)), 2)

    hil.run_campaign({Twice: {"state": 1}}, write_bench(tmp_path), tmp_path / "run.h5")
    with hil.open_run(tmp_path / "run.h5") as run:
        assert run.states[:].sum() == 512
