"""Prove, in the signal itself, that each trace belongs to the pattern recorded with it.

An acknowledgement says only that a controller took the bytes. Two checks look at what the
receiver sees, in sweeps that are not rows of the run:

- `settling`: at the start, two patterns alternate. A trace y that follows a switch from B to A
  is modelled as y = (1 - l) A + l B, and the leak l must be nil. If it is not, a bisection finds
  the wait that makes it so. This is a carry-over test, as in a crossover experiment.
- `recheck`: during the run, earlier rows are measured again after other patterns. A row that
  differs is wrong only if its neighbours show that the scene has stood still.

`proof` shares the allowance of sweeps between them, `signals` puts every kind of reading in one
form, and `thresholds` holds the constants.
"""
