"""Explain the field on a surface by a few smooth wavefronts: orthogonal matching pursuit with
continuous refinement (Mamandipoor, Ramasamy and Madhow, IEEE Trans. Signal Processing, 2016).

    w(x, y, f) = sum_p a_p(f) exp(-j k(f) P_p(x, y) + Q_p(x, y)),

with P and Q low polynomials.

    probes      measurements as the fit sees them
    scan        the grid of tilts and curves on which the next wavefront is sought
    amplitudes  first guesses where the phase is not measured
    fit         add wavefronts while they beat chance, and refine all by Levenberg-Marquardt
"""
