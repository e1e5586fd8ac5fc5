"""TOML files checked against pydantic models, with errors that name the file, line and cause."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from hil.errors import InputError
from hil.files.secrets import redact
from hil.files.text import read_text

MAX_TOML_BYTES = 1_000_000
# A TOML file, or its tables as a dict.
FileOrDict = str | os.PathLike[str] | Mapping[Any, Any]


class Settings(BaseModel):
    """Base of every table. An unknown key is an error, since a typo can spoil a campaign."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_keys(cls, table: Any) -> Any:
        return fold_keys(table) if isinstance(table, dict) else table


S = TypeVar("S", bound=BaseModel)


@dataclass(frozen=True)
class Place:
    """A table in a file: where errors point, and where relative paths start."""

    path: Path
    text: str = ""
    keys: tuple[str | int, ...] = ()
    # Every input file named so far, by the text that named it. A resumed run fills this in
    # beforehand with the copies in its journal.
    inputs: dict[str, Path] = field(default_factory=dict)
    # What a run keeps in place of a whole input, of which its job reads only a part.
    excerpts: dict[Path, bytes] = field(default_factory=dict)
    # Functions and classes that were given in a dict, by the names that stand for them in `text`.
    objects: dict[str, Any] = field(default_factory=dict)
    typed: bool = True  # False for a dict, whose `text` nobody has seen
    names_code: bool = True  # False for somebody else's file, which may not name "module:object"

    @classmethod
    def of(cls, given: FileOrDict, what: str) -> "Place":
        """The top of a file. A dict becomes TOML too, so that a run can keep it and resume."""
        if not isinstance(given, Mapping):
            return cls(Path(given), read_text(Path(given), MAX_TOML_BYTES))
        import tomli_w

        place = cls(Path.cwd() / f"({what} dict)", typed=False)
        return replace(place, text=tomli_w.dumps(_plain(given, place)))

    def within(self, *keys: str | int) -> "Place":
        return replace(self, keys=self.keys + keys)

    def resolve(self, written: str | Path) -> Path:
        """A path as typed in this file, on whichever system it was typed."""
        return self.path.parent / Path(str(written).replace("\\", "/")).expanduser()

    def error(self, cause: str) -> InputError:
        return InputError(f"{self}: {cause}")

    def __str__(self) -> str:
        line = self._line()
        where = f"{self.path}, line {line}" if line else str(self.path)
        where = where if self.typed else self.path.name
        dotted = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in self.keys)
        return f"{where}: {dotted[1:]}" if dotted else where

    def _line(self) -> int:
        lines, found = self.text.splitlines(), 0
        for key, following in zip(self.keys, (*self.keys[1:], None), strict=False):
            if isinstance(key, int):
                continue
            names_key = re.compile(rf'\s*(\[+[\w.]*)?"?\b{re.escape(key)}"?\s*[\]=.]', re.I)
            hits = [n for n, line in enumerate(lines, 1) if n > found and names_key.match(line)]
            if hits:
                found = hits[min(following, len(hits) - 1) if isinstance(following, int) else 0]
        return found


def _plain(value: Any, place: Place) -> Any:
    """A Python value as TOML can hold it. None leaves a key out."""
    if isinstance(value, Mapping):
        keys = [str(_plain(key, place)) for key in value]
        pairs = zip(keys, value.values(), strict=True)
        return {key: _plain(inner, place.within(key)) for key, inner in pairs if inner is not None}
    if isinstance(value, list | tuple | range):
        return [_plain(inner, place.within(index)) for index, inner in enumerate(value)]
    if callable(value):
        named = value if hasattr(value, "__qualname__") else type(value)
        name = re.sub("[<>]", "", f"{named.__module__}:{named.__qualname__}")
        while place.objects.setdefault(name, value) is not value:
            name += "_"
        return name
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), place)
    if not isinstance(value, str | int | float):
        raise place.error(f"give text, a number, a list or a dict, not a {type(value).__name__}.")
    return value


def _input_path(written: Path, info: ValidationInfo) -> Path:
    place: Place | None = info.context
    if place is None:
        return written
    path = place.inputs.setdefault(written.as_posix(), place.resolve(written))
    if not path.exists():
        raise ValueError(f"{path} does not exist. Paths are relative to the file that names them")
    return path


# A file that must exist, relative to the TOML file. A campaign's journal keeps a copy.
InputPath = Annotated[Path, AfterValidator(_input_path)]


def fold_keys(table: dict[str, Any]) -> dict[str, Any]:
    """Keys are free in letter case and dashes, except one that names code as "module:object"."""
    folded = {
        key if ":" in str(key) else str(key).lower().replace("-", "_"): value
        for key, value in table.items()
    }
    if len(folded) < len(table):
        raise ValueError("a key is given twice, in different letter case")
    return folded


def parse_toml(place: Place) -> dict[str, Any]:
    try:
        return fold_keys(tomllib.loads(place.text))
    except (ValueError, RecursionError) as error:
        for number, line in enumerate(place.text.split("\n"), 1):
            if "\xa0" in line and f"at line {number}," in str(error):
                raise InputError(
                    f"{place.path}, line {number}: it has a no-break space, as text copied from a "
                    "web page or PDF may. Type its spaces again."
                ) from None
        raise place.error(
            f"not valid TOML: {error}. Text and values with units need straight quotes, as in "
            "start = \"5.5 GHz\"; a Windows path needs single quotes, as in 'C:\\lab\\a.csv'."
        ) from None


def read_toml(path: Path) -> tuple[dict[str, Any], Place]:
    place = Place.of(path, "settings")
    return parse_toml(place), place


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown ..." in an error."""
    choices = sorted(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(choices)}."


def validate(model: type[S], table: Any, place: Place) -> S:
    """The table as `model`, or one error that lists everything wrong with it."""
    try:
        return model.model_validate(table, context=place)
    except ValidationError as error:
        problems = [_explain(model, problem, place) for problem in error.errors()[:10]]
        raise InputError("\n".join(dict.fromkeys(problems))) from None


def _explain(model: type[BaseModel], problem: Any, place: Place) -> str:
    # Pydantic puts the branches of a union in the location; users never typed those.
    keys = [k for k in problem["loc"] if isinstance(k, int) or not re.search(r"\[|^(str|int)$", k)]
    if problem["type"] == "extra_forbidden":
        cause = f"unknown key. {suggest(str(keys[-1]), _keys_at(model, keys[:-1]))}"
    elif problem["type"] == "missing":
        cause = "is missing. Add it."
    else:
        cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if isinstance(problem["input"], str | int | float):
            cause += f" (found {redact(repr(problem['input']))[:80]})"
        cause += "."
    return f"{place.within(*keys)}: {cause}"


def _keys_at(model: type[BaseModel], keys: list[Any]) -> list[str]:
    models = [model]
    for key in keys:
        inner = [m.model_fields[key].annotation for m in models if key in m.model_fields]
        models = [m for annotation in inner for m in _models_in(annotation)] or models
    return [spec.alias or name for m in models for name, spec in m.model_fields.items()]


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]
