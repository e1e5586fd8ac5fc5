import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

import pytest

import hil

ROOT = Path(__file__).parents[2]
MAPPING = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
# The development environment has torch, which users' plain install lacks.
WITHOUT_TORCH = """
import sys
sys.modules["torch"] = sys.modules["onnx"] = None
import hil.drivers, hil.ui.cli
assert "installed" in hil.__file__ and "installed" in hil.drivers.__file__
hil.ui.cli.main()
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in MAPPING.values():
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    return zipfile.ZipFile(next((source / "dist").iterdir()))


def test_the_wheel_holds_every_file_on_disk_and_small_models(wheel):
    on_disk = {
        "/".join([*package.split("."), *path.relative_to(ROOT / folder).parts])
        for package, folder in MAPPING.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info" not in name} == on_disk
    assert sum(f.file_size for f in wheel.filelist if f.filename.endswith(".onnx")) < 15e6


def test_the_demo_from_a_wheel_without_torch(wheel, tmp_path):
    wheel.extractall(tmp_path / "installed")
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH, "demo", "--out", "demo", "--json"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "installed")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    jobs = set()
    for path in json.loads(done.stdout)["runs"]:
        with hil.open_run(tmp_path / path) as run:
            assert run.status == "finished" and len(run)
            jobs.add(run.job)
    assert jobs >= {"beam", "sense"}
    page = (tmp_path / "demo" / "report.html").read_text("utf-8")
    assert "data:image/jpeg" in page and 'src="http' not in page[page.index("<body>") :]


def test_help_imports_nothing_heavy():
    script = "import sys, hil.ui.cli; hil.ui.cli.build(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "h5py", "zmq"} & set(modules)


def test_every_public_name_is_there_and_documented():
    functions = """load_bench record run_campaign resume dry_run load_patterns open_run export
        import_touchstone write_report write_comparison list_runs run_info doctor"""
    types = "Bench Session Run Job Plan Control HilError InputError DeviceError DeviceFault Stopped"
    assert set(hil.__all__) == {*functions.split(), *types.split()}
    manual = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert [
        name for name in hil.__all__ if not getattr(hil, name).__doc__ or f"`{name}" not in manual
    ] == []


def test_each_class_name_has_one_meaning():
    sources = [path for folder in MAPPING.values() for path in (ROOT / folder).rglob("*.py")]
    names = [n for p in sources for n in re.findall(r"(?m)^class (\w+)", p.read_text("utf-8"))]
    assert len(names) > 100 and [name for name, n in Counter(names).items() if n > 1] == []
