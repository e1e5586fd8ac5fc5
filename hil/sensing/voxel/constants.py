"""The voxel solver's tuned constants.

All were tuned on training shapes at 10³, on the paper's bench with 100 and 200 random patterns. A
misfit is a share of the data's power, and a cost is a negative log of prior odds.
"""

# The outer loop
NEEDED = 0.75  # of the held-out power
EXACTLY = 0.97  # of that power, below which the message warns
# More is needed where the rest is no noise: where freeing the echoes' phases removes so many times
# more of it than chance would. Tuned on shapes 0 to 45 mm off the grid.
NEEDED_OFF_GRID, NO_NOISE = 0.9, 4.0
ROUNDS = 6  # of propagation and search, at most
QUICK_PATTERNS = 100  # for a first look
LOST = 0.05  # a misfit from which it is better to begin again
HOPELESS, CLOSE = 0.7, 2e-5  # misfits beyond which another round finds nothing
NOISY = 0.01  # a misfit at which the held-out patterns are worth fitting too
MAX_BELIEF_PATTERNS = 512  # their cost is cubic; the search uses every pattern
# What a wrong model leaves over is not white noise, so the likelihood overstates the evidence.
CAUTION = 4.0

# Expectation propagation
GAINS = 3  # first guesses of the gain
FEW, TURNS = 64, 6  # so few patterns leave the gain's phase open, and so many phases are tried
DAMPING = 0.6  # of each update
BLOCKS_ABOVE = 0.6  # probability
BOLDNESS = 0.7  # added to the prior odds: a false echo is easier to undo than a missed one
KEEP = 0.9  # probability of an earlier guess's echoes
PARTLY = 0.15  # the share of echoes that are weakened by a shadow not yet known
MIN_NOISE = 1e-4  # of the data's power; the exact search goes on from there

# The prior
NEIGHBOURS = [0, 1, 2, 4, 6]  # that are occupied
ODDS = [-5, -3.6, -2.6, -1.5, -0.8]  # that a voxel in view with so many neighbours is occupied

# The local search
SCREENINGS = 12  # rounds of the search, at most
EXACT = 2e-7  # a share of the data's power below the faintest echo: one voxel, through one element
MISPLACED = 1e-3  # the least misfit that a whole echo in the wrong voxel leaves
# Costs are in nats, like the misfit. A new echo must beat the best of thousands of chance fits.
ECHO_COST = 2.5
DARK_COST = 0.7
EXPOSED_DARK_COST = 3.0  # for a voxel that would echo, as far as the guess can tell
LIKELY, POSSIBLE = 4.5, 7.0  # prior costs of the echoes that are screened first, and when stuck

# Its moves
BLOCKERS = 7  # for each voxel
TRIES = 32  # candidate moves that a screening tries exactly
EXCHANGES = 4  # of one voxel for another, likewise
