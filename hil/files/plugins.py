"""The one way that drivers, emulators, scenes, jobs, reports and algorithms are found.

A plug-in is named by an entry point of the group "hil.<group>", as the built-in ones are, or as
"module:object", where the module may be a Python file beside the bench or campaign file.
"""

import hashlib
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, reduce
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from hil.errors import HilError
from hil.files.settings import Place, suggest

_REFERENCE = re.compile(r"(.+\.py|[\w.]+):(?!.*\.toml$)([^\W\d][\w.]*)")


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"hil.{group}")}


def plugin_names(group: str) -> list[str]:
    return sorted(installed(group))


def is_reference(name: str) -> bool:
    """Whether a name has the form "module:object"."""
    return bool(_REFERENCE.fullmatch(name))


def installed_plugin(group: str, name: str) -> Any | None:
    """For names that come from a run file, which may only choose among what is installed."""
    entry = installed(group).get(name)
    return None if entry is None else entry.load()


def find_plugin(group: str, name: str, place: Place) -> Any:
    """The object that `name` stands for in the user's file at `place`, where errors point."""
    if name in place.objects:
        return place.objects[name]
    if not (reference := _REFERENCE.fullmatch(name)):
        if (found := installed_plugin(group, name.lower())) is None:
            advice = suggest(name, installed(group))
            raise place.error(f'unknown: "{name}". {advice} Name your own as "module:object".')
        return found
    if not place.names_code:
        raise place.error(f'"{name}" is code, which this file may not name. Give your own bench.')
    module = _module(reference[1], place)
    try:
        return reduce(getattr, reference[2].split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise place.error(
            f'{reference[1]} has no "{reference[2]}". {suggest(reference[2], offered)}'
        ) from None


def portable(name: str, place: Place) -> str:
    """The same plug-in's name for a file in any other folder."""
    if (reference := _REFERENCE.fullmatch(name)) and (path := _file(reference[1], place)).is_file():
        return f"{path}:{reference[2]}"
    return name


def _file(module: str, place: Place) -> Path:
    written = module if module.endswith(".py") else module.replace(".", "/") + ".py"
    return place.resolve(written).resolve()


def _module(name: str, place: Place) -> ModuleType:
    path = _file(name, place)
    try:
        if not path.is_file():
            return import_module(name)
        # The user's script may have imported it already, and then expects the same objects.
        known = sys.modules.get(name)
        if known and Path(getattr(known, "__file__", None) or "").resolve() == path:
            return known
        return _run_file(path, path.read_bytes())
    except HilError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise place.error(f"there is no file {path}, and no installed module {name}.") from None
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise place.error(
            f"{name}{''.join(lines[-1:])} cannot be imported: {type(error).__name__}: {error}"
        ) from error


@cache
def _run_file(path: Path, source: bytes) -> ModuleType:
    """Named for its path, since two folders may each hold a mine.py. An edit runs it again."""
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with _neighbours_importable(path.parent):
        exec(compile(source, str(path), "exec"), vars(module))
    return module


@contextmanager
def _neighbours_importable(folder: Path) -> Iterator[None]:
    """For the block only, so that another folder's helpers.py is never taken for this one's."""
    if str(folder) in sys.path:
        yield
        return
    before = set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.path_importer_cache.pop(str(folder), None)
        for name in sys.modules.keys() - before:
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            if file == folder / f"{name}.py" or folder / name.partition(".")[0] in file.parents:
                del sys.modules[name]
