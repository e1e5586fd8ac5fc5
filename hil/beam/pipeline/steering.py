"""The operator's clicks: steer a user's beam to the object at a point of the picture."""

import msgspec
import numpy as np

from hil.beam.pipeline.ranking import Key, Ranking
from hil.campaign.session import Session
from hil.net.live import Click

_NEAR = 0.05  # of the image, beyond a box's edge: objects move while the operator aims


class ClickSteering:
    def __init__(self, session: Session, users: int, follow_unasked: bool) -> None:
        """With `follow_unasked`, the largest object is followed until another is clicked."""
        self._session, self._users, self._follow_unasked = session, users, follow_unasked
        self._chosen: dict[int, Key] = {}

    def tracks(self, ranking: Ranking) -> dict[int, int]:
        """For each steered user, a row of the ranking. Steering ends when its track does."""
        requests = self._session.control.requests
        while not requests.empty():
            if "steer" in (request := requests.get()):
                self._session.event("steer", self._obey(request["steer"], ranking))
        rows = {user: ranking.row_of(key) for user, key in self._chosen.items()}
        steered = {user: row for user, row in rows.items() if row is not None}
        areas = ranking.features[:, 2:4].prod(axis=1) * (ranking.beams[:, 0] >= 0)
        if self._follow_unasked and not steered and areas.any():
            steered = {0: int(areas.argmax())}
        self._chosen = {user: ranking.key(row) for user, row in steered.items()}
        return steered

    def _obey(self, request: object, ranking: Ranking) -> str:
        if request is None:
            self._chosen = {}
            return "Back to automatic."
        try:
            click = msgspec.convert(request, Click)
        except msgspec.ValidationError:
            return "Not steered: a click is a camera number, with cx and cy in 0..1."
        if click.user >= self._users:
            return f"Not steered: there is no user {click.user}."
        row = _clicked_row(click, ranking)
        if row is None:
            return "Not steered: no object is tracked there."
        if ranking.beams[row, 0] < 0:
            return f"Not steered: the model does not know camera {click.camera} yet."
        self._chosen[click.user] = ranking.key(row)
        return f"User {click.user} follows track {ranking.keys[row, 1]} of camera {click.camera}."


def _clicked_row(click: Click, ranking: Ranking) -> int | None:
    if click.track is not msgspec.UNSET:  # which may have moved far since, as during a pause
        return ranking.row_of((click.camera, click.track))
    apart = abs(ranking.features[:, :2] - (click.cx, click.cy))
    near = (apart <= ranking.features[:, 2:4] / 2 + _NEAR).all(axis=1)
    rows = np.flatnonzero(near & (ranking.keys[:, 0] == click.camera))
    return int(rows[np.hypot(*apart[rows].T).argmin()]) if len(rows) else None
