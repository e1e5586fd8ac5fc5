"""Find objects in camera frames."""
