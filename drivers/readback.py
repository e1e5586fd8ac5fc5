"""How an instrument describes itself once its settings have been read back."""

from collections.abc import Mapping
from typing import Any


def description(
    identity: str, found: Mapping[str, Any], asked: Mapping[str, Any]
) -> dict[str, Any]:
    """What `Device.describe` returns. "adjusted" tells of each value rounded or clamped."""
    adjusted = [
        f"{key} is {value:.10g}, where the bench file asks for {wanted:.10g}"
        for key, value in found.items()
        if isinstance(wanted := asked.get(key), int | float)
        and isinstance(value, int | float)
        and abs(value - wanted) > 1e-6 * abs(wanted)
    ]
    return {"identity": identity, "settings": dict(found), "adjusted": adjusted}
