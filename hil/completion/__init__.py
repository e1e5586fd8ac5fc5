"""Infer the hidden part of a shape from its visible part."""
