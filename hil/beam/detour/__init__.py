"""Move to a reflected path while something blocks the direct one, and before it does.

`second_path` finds, in the calibration's sweeps, a peak that the direct path's lobes do not
explain, and maps boxes to its place. `blockers` forecasts when a nearer track will cross the
user's column: during (-d -+ w) / v, for a distance d, a half-width w and a relative speed v.
`paths` follows the radio on both, and chooses.

The constants were tuned on the first 350 frames of the PETS 2009 clip, with seeds that are not
scored. Places are in beams.
"""
