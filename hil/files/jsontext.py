"""JSON for values that may hold NumPy numbers, arrays and paths.

NaN becomes null, and a complex number [real, imaginary].
"""

from pathlib import PurePath
from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    if isinstance(value, PurePath):
        return str(value)
    return [value.real, value.imag] if isinstance(value, complex) else value.tolist()


to_json = msgspec.json.Encoder(enc_hook=_plain).encode
from_json = msgspec.json.Decoder().decode
