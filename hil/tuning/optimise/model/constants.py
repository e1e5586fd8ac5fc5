"""The model search's constants, tuned on seeds from 1000 of the rooms of `hil study optimise`."""

MAX_LINES = 16_384
MOST_PATTERNS = 2048  # the Gaussian process costs the cube of this
MOST_FITTED = 384  # patterns in a wavefront fit, which has few unknowns
MOST_WAVEFRONTS = 5  # on each surface

MOST_AIMED = 13  # frequencies of a band that the model follows; all of them count in the score
HELPERS = 5  # frequencies beside a single one, where echoes and the static path add up otherwise
HELPER_SPAN = 0.015  # share of the frequency within which those lie

RICH_BELOW = 0.75  # share of the signal that wavefronts explain, below which scattering is rich
SURE = 0.9  # the same share, from which the wavefronts are beyond doubt
FEW_LINES = 32  # so few that trying each is cheap, and that the posterior's statistics are weak
SETTLED_DB = 0.02  # gain from doubling the measurements, below which the search ends

NOISE_SHARES = (3e-4, 3e-3, 0.03, 0.3, 3.0)  # against the remainder's power in a random pattern

AIMS = 24  # phases of the sum from which the best choice is sought
MOST_STEPS = 60  # of the local search that follows
SLOPE_STEP_DB = 1.5  # to each side, over which the slope of the score is taken
# An amplitude is linear in the changes only while the sum stays strong, so without phase a rival's
# error may be this large at most, against the field.
MOST_ERROR = 0.7

PAIRED = 160  # changes among which a null seeks the best pair
PATIENCE = 64  # steps without a deeper null
BEAM_ELEVATION = 0.5  # direction sine up and down, within which beams seek a silent receiver

DITHER_TILT_RAD = 0.4  # rms over the surface; a probe costs the link 0.7 dB
DITHER_TURN_RAD = 1.3  # against the static path
