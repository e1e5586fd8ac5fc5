"""The small detector, which finds objects as centre points (Zhou et al., arXiv:1904.07850).

`network` and `training` need torch. `scores` and `clips` judge any detector, and do not.
"""
