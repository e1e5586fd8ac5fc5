"""Maximise or null a link."""
