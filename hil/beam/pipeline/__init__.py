"""The loop's stages, from frames to ranked beams."""
