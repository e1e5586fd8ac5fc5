"""One radio on two paths: the direct one is always followed, the second when it is wanted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hil.beam.detour.blockers import blocker_coming
from hil.beam.detour.second_path import SecondPath
from hil.beam.pipeline.ranking import Ranking
from hil.beam.probing.user import BeamChoice, User

# Shares of the second path's usual amplitude.
_WEAK = 1.2  # under which the direct path is compared with it
_USABLE = (0.8, 0.5)  # for a move ahead of a blocker: before the direct path falls, and as it does
_FALLING = 0.8  # of the direct path's last amplitude
# A companion stays near the line of sight and never shuts it. So after the start of a warning only
# a fall of the direct path moves the link, until there has been a quiet spell.
_AHEAD_S, _QUIET_S = 0.35, 1.0
_KEPT_S = 0.25  # the second path's filter is started afresh from a box that is so much newer
_SWAP_BEAMS, _SWAP_FRAMES = (1.0, 5.0), 3  # how far off a neighbour is tried, and how often
_LOST_S = 1.0  # a radio that is heard on neither path for so long has gone


class Detour:
    def __init__(self, path: SecondPath, direct: User, second: User, anticipate: bool) -> None:
        self._path, self._direct, self._second, self._anticipate = path, direct, second, anticipate
        self.warned = self.taken = False
        self._seen: tuple[Ranking, int] | None = None  # the last track that vouched for the radio
        self._frames_taken = 0
        self._first_warned_s = self._warned_s = -np.inf
        self._amplitude = 0.0  # of the direct path, in the last frame

    def look(self, ranking: Ranking, until_s: float) -> None:
        """Before the direct path is served, for a beam that will be held until then."""
        direct = self._direct
        row, own = direct.row_in(ranking), self._second.row_in(ranking)
        self._frames_taken = self._frames_taken + 1 if self.taken else 0
        if direct.confirmed and row is not None:
            self._seen = ranking, row
        elif self.taken and self._second.confirmed and own is not None:
            # While the direct path is shut, the reflection tells which track has the radio.
            direct.expect_on(ranking, self._row_to_try(ranking, row := own))
        self.warned = self._anticipate and row is not None and blocker_coming(ranking, row, until_s)
        if self.warned:
            if ranking.time_s - self._warned_s > _QUIET_S:
                self._first_warned_s = ranking.time_s
            self._warned_s = ranking.time_s

    def _row_to_try(self, ranking: Ranking, own: int) -> int:
        """Boxes that cross may swap their tracks, so now and then it is a neighbour's turn."""
        apart = abs(ranking.places[:, 0] - ranking.places[own, 0])
        others = np.flatnonzero((apart > _SWAP_BEAMS[0]) & (apart < _SWAP_BEAMS[1]))
        turn, wait = divmod(self._frames_taken, _SWAP_FRAMES)
        return own if wait or not len(others) else int(others[turn % len(others)])

    def choose(
        self,
        direct: BeamChoice,
        ranking: Ranking,
        serve: Callable[[User, Ranking], BeamChoice],
        recorded: bool,  # this is a replay, whose frame probed the second path
    ) -> BeamChoice:
        usual, amplitude = self._path.gain * (self._direct.level or 0), direct.amplitude or 0
        falling = amplitude < _FALLING * self._amplitude
        self._amplitude, self.taken = amplitude, False
        early = self.warned and (falling or ranking.time_s - self._first_warned_s < _AHEAD_S)
        if not (amplitude < _WEAK * usual or early or recorded) or not self._aim(
            ranking.time_s, usual
        ):
            return direct
        second = serve(self._second, self._path.ranking(ranking))
        enough = min(amplitude, _USABLE[falling] * usual) if early else amplitude
        self.taken = second.amplitude is not None and second.amplitude >= enough
        return replace(second, path=1) if self.taken else direct

    def _aim(self, time_s: float, usual: float) -> bool:
        """Whether the second path is worth a probe. It starts from the box that has the radio."""
        second = self._second
        if self._seen and self._seen[0].time_s > second.heard_s + _KEPT_S:
            ranking, row = self._seen
            if ranking.key(row)[0] in self._path.predictors:
                second.floor, second.level = self._direct.floor, usual
                second.expect_on(self._path.ranking(ranking), row)
        return time_s - second.heard_s < _LOST_S
