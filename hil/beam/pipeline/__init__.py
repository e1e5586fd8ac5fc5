"""The loop's stages, each a thread: frames -> detections -> tracks -> ranked beams."""
