"""SCPI instruments over VISA: analysers, generators and positioners."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hil.devices import Context


def create_receiver(table: dict[str, Any], context: "Context") -> Any:
    return _create("receiver", table, context)


def create_source(table: dict[str, Any], context: "Context") -> Any:
    return _create("source", table, context)


def create_positioner(table: dict[str, Any], context: "Context") -> Any:
    return _create("positioner", {"profile": "scpi"} | table, context)


def _create(role: str, table: dict[str, Any], context: "Context") -> Any:
    from hil.drivers.visa.profiles import MODULES, choose_profile

    profile = choose_profile(role, table, context)
    module = import_module(f"hil.drivers.visa.{MODULES[role][profile]}")
    return module.create(table | {"profile": profile}, context)
