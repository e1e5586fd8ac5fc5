"""Bayesian optimisation of a link, with Thompson sampling.

A reading is modelled as h(c) = s + sum_g w_g G_g(c): a static path, and the field w at each control
line times what that line reflects under the choice c, neighbour term included. The field is a few
wavefronts (`hil.tuning.wavefronts`) plus a Gaussian process that fits what they miss.

    search            measure at random, fit, measure what the fit points to, and fit again
    posterior         one reading's static path and field, and how unsure they are
    gaussian_process  the regression of the remainder
    acquisition       the choice that the posteriors score highest, and its rivals
    nulling           small steps towards a null, which no model is exact enough to find
    dither            follow a drifting link afterwards

Sources: Rasmussen and Williams, "Gaussian Processes for Machine Learning", chapter 2, and
Thompson, Biometrika 25 (1933).
"""
