"""Scores of calibration and of the optimisers."""
