"""Testbed controller for reconfigurable intelligent surfaces.

Each name is imported when first used, so that `import hil` and `hil --help` stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # for editors and type checkers
    from hil.bench.bench import Bench as Bench
    from hil.bench.bench import load_bench as load_bench
    from hil.campaign.doctor import doctor as doctor
    from hil.campaign.dry_run import dry_run as dry_run
    from hil.campaign.job import Job as Job
    from hil.campaign.job import Plan as Plan
    from hil.campaign.patterns import load_patterns as load_patterns
    from hil.campaign.recording import record as record
    from hil.campaign.runner import resume as resume
    from hil.campaign.runner import run_campaign as run_campaign
    from hil.campaign.session import Session as Session
    from hil.campaign.store.catalogue import list_runs as list_runs
    from hil.campaign.store.catalogue import run_info as run_info
    from hil.campaign.store.runfile import Run as Run
    from hil.campaign.store.runfile import open_run as open_run
    from hil.control import Control as Control
    from hil.errors import DeviceError as DeviceError
    from hil.errors import DeviceFault as DeviceFault
    from hil.errors import HilError as HilError
    from hil.errors import InputError as InputError
    from hil.errors import Stopped as Stopped
    from hil.exchange.export import export as export
    from hil.exchange.touchstone_import import import_touchstone as import_touchstone
    from hil.ui.report.build import write_report as write_report
    from hil.ui.report.comparison import write_comparison as write_comparison

_HOMES = {
    "load_bench": "hil.bench.bench",
    "record": "hil.campaign.recording",
    "run_campaign": "hil.campaign.runner",
    "resume": "hil.campaign.runner",
    "dry_run": "hil.campaign.dry_run",
    "load_patterns": "hil.campaign.patterns",
    "open_run": "hil.campaign.store.runfile",
    "export": "hil.exchange.export",
    "import_touchstone": "hil.exchange.touchstone_import",
    "write_report": "hil.ui.report.build",
    "write_comparison": "hil.ui.report.comparison",
    "list_runs": "hil.campaign.store.catalogue",
    "run_info": "hil.campaign.store.catalogue",
    "doctor": "hil.campaign.doctor",
    "Bench": "hil.bench.bench",
    "Session": "hil.campaign.session",
    "Run": "hil.campaign.store.runfile",
    "Job": "hil.campaign.job",
    "Plan": "hil.campaign.job",
    "Control": "hil.control",
    "HilError": "hil.errors",
    "InputError": "hil.errors",
    "DeviceError": "hil.errors",
    "DeviceFault": "hil.errors",
    "Stopped": "hil.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hil' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
