"""Imaging from several frequencies."""
