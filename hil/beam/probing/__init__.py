"""Choose which beams to probe, and which to hold."""
