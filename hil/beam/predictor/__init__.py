"""From a camera's boxes to beams."""
