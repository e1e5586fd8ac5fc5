"""Runs to and from the formats of other tools. Everything is written a block at a time."""
