"""Camera-guided beam selection: detect, track, predict, probe."""
