"""A real clip as the camera's view, with simulated radios on the people in it."""
