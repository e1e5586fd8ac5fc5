"""SCPI instruments over VISA: analysers, generators and positioners."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hil.devices import Context, Receiver


def create_receiver(table: dict[str, Any], context: "Context") -> "Receiver":
    from hil.drivers.visa.profiles import RECEIVERS, choose_profile

    profile = choose_profile("receiver", table, RECEIVERS, context)
    module = import_module(f"hil.drivers.visa.{RECEIVERS[profile]}")
    receiver: Receiver = module.create(table | {"profile": profile}, context)
    return receiver
