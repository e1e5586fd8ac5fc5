"""Follow boxes and radios from frame to frame."""
