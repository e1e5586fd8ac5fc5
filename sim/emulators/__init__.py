"""Devices that take and give the real ones' bytes."""
