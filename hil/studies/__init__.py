"""Offline work that may read the simulator's truth: training, scoring, the papers' figures."""
