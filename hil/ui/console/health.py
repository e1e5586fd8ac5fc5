"""The list of devices: what is known of each, and no more."""

from collections.abc import Iterable, Mapping
from typing import Any

from hil.errors import DeviceError
from hil.files.secrets import redact


def blamed(line: str) -> str:
    """A device's error begins with its name."""
    return line.partition(" ")[0].rstrip(":")


class Health:
    def __init__(self) -> None:
        self._unchecked: dict[str, dict[str, Any]] = {}
        self._known: dict[str, dict[str, Any]] = {}

    def panel(self) -> dict[str, dict[str, Any]]:
        return self._unchecked | self._known

    def begin(self, details: Mapping[str, str]) -> None:
        """Forget everything: these are the devices now."""
        self._known = {}
        self._unchecked = {name: {"state": "unknown", "detail": d} for name, d in details.items()}

    def follow(self, devices: dict[str, dict[str, Any]]) -> None:
        self._known = devices or self._known

    def checked(self, found: Mapping[str, str | DeviceError]) -> None:
        self._known = {
            name: {
                "state": "ok" if isinstance(each, str) else "failed",
                "detail": redact(str(each)),
            }
            for name, each in found.items()
        }

    def blame(self, problem: str) -> None:
        known = self.panel()
        self._known = self._known | {
            name: known[name] | {"state": "failed", "detail": redact(line)}
            for line in problem.splitlines()
            if (name := blamed(line)) in known
        }

    def acquit(self, names: Iterable[str]) -> None:
        """These have just answered."""
        failing = [name for name in names if self._known.get(name, {}).get("state") == "failed"]
        self._known = {name: each for name, each in self._known.items() if name not in failing}
