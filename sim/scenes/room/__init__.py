"""A room with an object to sense."""
