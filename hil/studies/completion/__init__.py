"""Training and scoring of the models that complete the voxel solver's answers.

One is a 3D U-Net that minimises cross-entropy. The other is the sensing paper's conditional
diffusion model, whose two branches are DiffComplete's (arXiv:2306.16329). `train` also starts the
training of the wideband model, which is in `hil.studies.imaging`.
"""
