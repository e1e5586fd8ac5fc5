"""Calibrate a surface from random patterns."""
