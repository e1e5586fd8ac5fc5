"""Choose probes as a set that serves every user: greedy facility location.

The k best scores crowd around the surest user, whom one probe would serve. So each next probe is
the one that most raises sum_b demand(b) max_q serves(b, q), over the chosen q. That sum is
submodular, and so the greedy set is within 1 - 1/e of the best (Nemhauser, Wolsey, Fisher, 1978).
"""

import numpy as np

_LIKELY = 64  # beams whose demand is counted; the rest of a picture's is next to nothing


def mutual_service(rates: np.ndarray) -> np.ndarray:
    """(beams, beams): the share of its rate that a user whose best beam is b keeps with beam q."""
    total = np.eye(rates.shape[1]) * rates.mean()  # for a beam that was never the best
    np.add.at(total, rates.argmax(axis=1), rates)
    return (total / total.diagonal()[:, None]).astype(np.float32)


def covering_order(demand: np.ndarray, serves: np.ndarray, chosen: int) -> np.ndarray:
    """(N, beams) in order of probing: so many for cover, and then the rest by demand."""
    likely = np.argsort(-demand, axis=1, kind="stable")[:, :_LIKELY]
    pairs = zip(demand.astype(np.float32), likely, strict=True)
    return np.array([greedy_cover(each[b, None] * serves[b], each, chosen) for each, b in pairs])


def greedy_cover(gains: np.ndarray, scores: np.ndarray, chosen: int) -> np.ndarray:
    """All beams: so many that serve the (users, beams) gains, and then the rest by their scores."""
    picks: list[int] = []
    while len(picks) < chosen and (total := gains.sum(axis=0)).any():
        picks.append(total.argmax())
        gains = np.maximum(gains - gains[:, picks[-1], None], 0)
    rest = np.argsort(-scores, kind="stable")
    return np.r_[picks, rest[~np.isin(rest, picks)]].astype(int)
