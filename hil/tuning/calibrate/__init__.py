"""Calibrate a surface by least squares on random patterns.

    h_k(f) = s(f) + sum_g c_g(state of line g in pattern k, f) + the neighbour term

is fitted at each frequency, or its amplitude by Gerchberg and Saxton's alternation. Each line's
contribution c is then split into the wave that lights it and what the element itself does. The
affine model is that of Piana et al., "BRISC", arXiv:2602.21102.

    probing         measure one surface through one reading, with drift removed
    settling        how long the surface takes to follow a switch
    affine          the least-squares fit
    neighbour_term  what no sum over elements explains
    inspection      from the fit to the surface: order, moves, elements
    findings        the same in sentences
    job             the [calibrate] table
"""
