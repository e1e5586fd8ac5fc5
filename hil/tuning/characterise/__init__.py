"""A surface's radiation patterns, and the figures of each beam, as IEEE Std 149 measures antennas.

Traces are gated in time around the path by way of the surface (`gate`, `near_echoes`). A cut is the
level 20 log10 |S21| of one beam against one axis (`cuts`). Its peak, its width 3 dB below that, and
the highest lobe outside the main one are read from a spline through the stops (`lobes`, `beams`),
with uncertainties from a wild bootstrap (Wu, 1986). Against a metal plate, which reflects -1, a
state's reflection is -(S_state - S_nothing) / (S_plate - S_nothing) (`states`).

`scan` holds the data, from a run (`from_run`) or a lab's table (`from_table`). `analysis` puts the
parts together, `prediction` gives the model's cuts, and `job` and `adaptive` measure.
"""
