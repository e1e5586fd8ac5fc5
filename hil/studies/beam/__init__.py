"""Scores of the beam loop."""
