"""Whether something nearer is about to cross a user's line of sight."""

import numpy as np

from hil.beam.pipeline.ranking import Ranking

_SHADOW_WIDTHS = 0.8  # of the narrower of two boxes: their distance when the shadow begins
_MARGIN_S = 0.05  # for the errors of the speeds
_STALE_S = 0.35  # a track that has been unseen for longer may be anywhere


def blocker_coming(ranking: Ranking, row: int, until_s: float) -> bool:
    """For the user on that row's track, seen by a camera beside the surface."""
    feet = ranking.features[:, 1] + ranking.features[:, 3] / 2
    nearer = feet > feet[row]  # lower in the picture
    nearer &= ranking.keys[:, 0] == ranking.keys[row, 0]
    nearer &= ranking.seen_s >= ranking.seen_s.max() - _STALE_S
    now = ranking.places[:, 0] - ranking.places[row, 0]
    speeds = ranking.velocities[:, 0] - ranking.velocities[row, 0]
    then = now + speeds * (until_s + _MARGIN_S - ranking.time_s)
    closest = np.where(now * then < 0, 0, np.minimum(abs(now), abs(then)))
    reach = _SHADOW_WIDTHS * np.minimum(ranking.widths, ranking.widths[row])
    return bool((nearer & (closest < reach)).any())
