"""List the packages, since setuptools cannot search folders that install under another name."""

import tomllib
from pathlib import Path

from setuptools import find_packages, setup

FOLDERS = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]

setup(
    packages=[
        name
        for package, folder in FOLDERS["package-dir"].items()
        for name in (package, *(f"{package}.{inner}" for inner in find_packages(folder)))
    ]
)
