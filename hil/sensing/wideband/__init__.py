"""Imaging from several frequencies, by iteratively reweighted least squares.

The responses y are A s plus noise, where s holds an echo of any phase at each point of a lattice.
Each round minimises |y - A s|^2 / noise + sum |s_i|^2 / v_i, and takes the next variances v from
the local mean of |s|^2. This is the family of FOCUSS (Gorodnitsky and Rao, IEEE Trans. Signal
Processing 45, 1997). With few patterns, `sparse_bayes` learns the variances from the data's exact
covariance instead (Tipping, JMLR 1, 2001).

`lattice`, `projector` and `surroundings` are A; `reweighting` is the fit; `focus` asks whether its
echoes lie where it put them; `thresholding` marks the voxels; `solver` joins these.
"""
