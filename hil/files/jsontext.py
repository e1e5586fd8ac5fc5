"""JSON for values that may hold NumPy numbers, arrays and paths. NaN becomes null."""

from pathlib import PurePath
from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, PurePath) else value.tolist()


to_json = msgspec.json.Encoder(enc_hook=_plain).encode
from_json = msgspec.json.Decoder().decode
