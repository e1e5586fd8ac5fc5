"""Testbed controller for reconfigurable intelligent surfaces.

Each name is imported when first used, so that `import hil` and `hil --help` stay quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "load_bench": "hil.bench.bench",
    "record": "hil.campaign.recording",
    "run_campaign": "hil.campaign.runner",
    "resume": "hil.campaign.runner",
    "dry_run": "hil.campaign.dry_run",
    "load_patterns": "hil.campaign.patterns",
    "open_run": "hil.campaign.runfile",
    "export": "hil.exchange.export",
    "import_touchstone": "hil.exchange.touchstone_import",
    "write_report": "hil.ui.report.build",
    "doctor": "hil.campaign.doctor",
    "Control": "hil.control",
    "HilError": "hil.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hil' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
