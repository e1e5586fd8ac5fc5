"""Which beams to probe, and which to hold: a grid posterior, and the knowledge gradient.

A probe of beam b that reads a weighs each place x by p(a | gain R(x, b)), where R is the beams'
response. The next probe is the one that most raises E[max over beams of the posterior mean]
(Frazier, Powell and Dayanik, "The knowledge-gradient policy for correlated normal beliefs", 2009).
Probing stops once the expected regret is under the tolerance.

The constants at the top of each module were tuned on seeds of the simulated street that are not
scored, on the first 350 frames of the PETS 2009 clip, and on the training passes of
DeepSense 6G scenario 5. Amplitudes are shares of the usual.
"""
