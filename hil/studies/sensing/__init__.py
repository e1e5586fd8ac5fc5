"""Scores of the sensing solvers."""
