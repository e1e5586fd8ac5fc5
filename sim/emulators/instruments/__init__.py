"""Analysers, generators, radios and positioners."""
