"""Run ruff, mypy and the import rules.

The last two need the package in its installed shape, so they see a copy staged under build/.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = str(ROOT / "pyproject.toml")


def stage(folder: Path) -> None:
    mapping = tomllib.loads(Path(CONFIG).read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    unwanted = shutil.ignore_patterns("__pycache__", "*.onnx")
    for package, source in mapping.items():
        shutil.copytree(ROOT / source, folder.joinpath(*package.split(".")), ignore=unwanted)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["ruff", "mypy", "imports"])
    only = parser.parse_args().only
    build = ROOT / "build"
    build.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=build) as staged:
        stage(Path(staged))
        cache = str(build / "mypy")
        checks = [
            ("ruff", ROOT, ["ruff", "check", "--output-format", "concise"]),
            ("ruff", ROOT, ["ruff", "format", "--check"]),
            ("mypy", staged, ["mypy", "--config-file", CONFIG, "--cache-dir", cache, "hil"]),
            ("imports", staged, ["lint-imports", CONFIG, "--no-cache", "--no-logo"]),
        ]
        scripts = Path(sysconfig.get_path("scripts"))
        environment = os.environ | {"PYTHONPATH": staged}
        return max(
            subprocess.call([scripts / command[0], *command[1:]], cwd=folder, env=environment)
            for name, folder, command in checks
            if only in (None, name)
        )


if __name__ == "__main__":
    sys.exit(main())
