"""Drivers: the devices' own bytes, behind the protocols of `hil.devices`."""
