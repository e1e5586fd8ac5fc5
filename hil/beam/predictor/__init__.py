"""From a camera's boxes to beams: Bayesian linear regression, and a nearest-neighbour vote.

A box's place in the codebook is w' phi(box). The terms phi are the unit ray through its pixel and
Gaussian radial basis functions, and the weights have the posterior N(S Phi' y / s^2, S), with
S^-1 = S0^-1 + Phi' Phi / s^2 (Bishop, Pattern Recognition and Machine Learning, section 3.3).
`camera_regression` fits that, `nearest_neighbours` turns places into each beam's chance, and
`adaptation` goes on learning in the loop. `interface` is what any predictor must offer.

The constants at the top of each module were chosen by cross-validation on the training passes of
DeepSense 6G scenarios 5 and 41, and on seeds of the simulated street that are not scored.
"""
