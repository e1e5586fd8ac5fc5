"""The physics, written once: surfaces, propagation and codebooks."""
