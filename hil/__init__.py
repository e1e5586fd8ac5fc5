"""Testbed controller for reconfigurable intelligent surfaces."""
