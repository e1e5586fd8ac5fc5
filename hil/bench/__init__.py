"""Bench files, and the opened devices that they describe."""
