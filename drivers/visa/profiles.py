"""Which instruments there are, and how each names itself."""

import re
from typing import Any

from hil.devices import Context
from hil.files.plugins import plugin_names
from hil.files.settings import suggest

# The module of this package that drives each profile.
MODULES = {
    "receiver": {
        "keysight-pna": "vna",
        "keysight-ena": "vna",
        "rs-znb": "vna",
        "rs-zva": "vna",
        "rs-znl": "vna",
        "copper-mountain": "vna",
        "librevna": "librevna",
        "rs-fsw": "analyser",
        "rs-fsv": "analyser",
        "keysight-x-series": "analyser",
    },
    "source": {"rs-generator": "generator", "keysight-generator": "generator"},
    "positioner": {"scpi": "positioner"},
}

_KEYSIGHT = r"(keysight|agilent)[^,]*,\s*"
_RS = r"rohde[^,]*,\s*"
# Replies to *IDN?, matched loosely. Profiles that share a dialect share a pattern.
IDENTITIES = {
    "keysight-pna": _KEYSIGHT + r"(N52|E83|E508|[PM]9[38]|P50)",
    "keysight-ena": _KEYSIGHT + r"E50[67]",
    "rs-znb": _RS + r"Z[NV]",
    "rs-zva": _RS + r"Z[NV]",
    "rs-znl": _RS + r"Z[NV]",
    "copper-mountain": r"CMT|copper",
    "librevna": r"LibreVNA",
    "rs-fsw": _RS + r"FSW",
    "rs-fsv": _RS + r"FSV",
    "keysight-x-series": _KEYSIGHT + r"N90",
    "rs-generator": _RS + r"S[MG]",
    "keysight-generator": _KEYSIGHT + r"(N51|E82|E44)",
}


def better_profile(profile: str, identity: str) -> str | None:
    """The profile that an instrument evidently needs instead. An unknown model gets its chance."""
    fitting = [name for name, form in IDENTITIES.items() if re.match(form, identity, re.IGNORECASE)]
    return fitting[0] if fitting and profile in IDENTITIES and profile not in fitting else None


def choose_profile(role: str, table: dict[str, Any], context: Context) -> str:
    known = MODULES[role]
    profile = str(table.get("profile", "")).lower()
    if profile in known:
        return profile
    registered = [name.partition(".") for name in plugin_names("drivers")]
    choices = {*known, *(name for kind, _, name in registered if kind == role and name)}
    problem = f'unknown profile "{table["profile"]}".' if profile else "is missing."
    raise context.place.within("profile").error(f"{problem} {suggest(profile, choices)}")
