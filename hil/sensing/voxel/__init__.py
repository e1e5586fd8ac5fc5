"""The solver for one frequency: expectation propagation and a local search on the voxel model.

In the sensing paper's equation 3, y = g Phi (H * V(x)) x + noise: each occupied voxel of x scatters
alike through the channel H, along the paths V(x) that the others leave clear. Expectation
propagation (Minka, UAI 2001; for sparse recovery, arXiv:1904.05777) finds the chance that each
voxel echoes, with the gain g and the noise learned. A local search on the exact model then settles
x.
"""
