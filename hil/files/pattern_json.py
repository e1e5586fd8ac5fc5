"""Patterns in a JSON file, as the rows of a table."""

import json
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.files.pattern_codec import Codec
from hil.files.tables import MAX_TABLE_BYTES
from hil.files.text import read_text

Entry = tuple[list[str], dict[str, str]]  # a pattern's cells, and the fields beside it
_PATTERN_KEYS = ("pattern", "patterns", "hex", "states")


def json_entries(path: Path, codec: Codec) -> list[Entry]:
    """From a list, or names with their patterns. Each is hex, states, or a record with either."""
    try:
        found = json.loads(read_text(path, MAX_TABLE_BYTES))
        if isinstance(found, dict):
            lists = [key for key, value in found.items() if isinstance(value, list)]
            named = [key for key in lists if key.lower() in _PATTERN_KEYS] or lists
            pairs = [{"name": name, "pattern": value} for name, value in found.items()]
            found = found[named[0]] if len(named) == 1 else pairs
        is_one = not isinstance(found, list) or (
            len(cells := _cells(found)) == codec.elements and all(len(c) < 6 for c in cells)
        )
        return [_entry(item, codec) for item in ([found] if is_one else found)]
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}.") from None


def _cells(value: Any) -> list[str]:
    if isinstance(value, list):
        return [cell for item in value for cell in _cells(item)]
    return [str(value)]


def _entry(item: Any, codec: Codec) -> Entry:
    if not isinstance(item, dict):
        return _cells(item), {}
    fields = {key: _cells(value) for key, value in item.items()}
    keys = [key for key in fields if key.lower() in _PATTERN_KEYS]
    keys = keys or [key for key, cells in fields.items() if len("".join(cells)) >= codec.digits]
    beside = {key: " ".join(cells) for key, cells in fields.items() if key not in keys}
    return [cell for key in keys for cell in fields[key]] or [""], beside
