"""Calibrate a surface and optimise a link."""
