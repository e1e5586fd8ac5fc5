"""The solver for one frequency, on the paper's voxel model."""
