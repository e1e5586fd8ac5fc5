"""Find the pattern that serves a link best, by measuring.

    objective       what counts: readings, frequencies, and how they combine
    session         what a search measures through, and its budget
    one_at_a_time   the greedy searches that labs use
    model/          Bayesian optimisation on a model of the link
    significance    whether the result is more than noise
    keeping         stay near the best while the link drifts
    job             the [optimise] table

A search is a function `search(session, budget)` that returns its best pattern. Ours are found as a
user's are, in the plug-in group `hil.optimisers`.
"""
