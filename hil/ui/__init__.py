"""Command line, reports and console."""
