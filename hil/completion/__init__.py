"""Infer the whole of a shape with a trained network: P(voxel is occupied | what was measured).

`images` gives a 3D U-Net the wideband solver's whole images. `complete` gives the visible voxels to
a U-Net, or to the sensing paper's conditional diffusion model (Ho, Jain and Abbeel, NeurIPS 2020).
"""
