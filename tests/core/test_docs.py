"""Each page's examples run in order in an empty folder, as a reader would type them.

A block whose first line is a comment with a file name is saved under that name. Other sh and
python blocks are run, unless "<!-- not run -->" comes just before them.
"""

import os
import pkgutil
import re
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def steps(page):
    for skipped, language, text in BLOCK.findall(page.read_text("utf-8")):
        if skipped:
            continue
        if named := re.match(r"# ([\w./-]+\.[a-z]+)\b", text):
            yield "save", named[1], text
        elif language in ("sh", "python"):
            yield language, None, text


@pytest.mark.skipif(os.name != "posix", reason="the examples are for a POSIX shell")
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if any(kind != "save" for kind, _, _ in steps(p))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, data):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path, "HIL_DATA": str(data.resolve())}
    for kind, name, text in steps(page):
        if kind == "save":
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
            continue
        done = subprocess.run(
            ["bash", "-ec", text] if kind == "sh" else [sys.executable, "-c", text],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_import_paths_lead_somewhere():
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    names = {name for page in PAGES for name in re.findall(r"`(hil(?:\.\w+)+)", prose(page))}
    assert len(names) > 20
    for name in sorted(names - set(groups)):
        pkgutil.resolve_name(name)
