"""Find where the elements really are, from the wavefront that they sample.

Shuffled elements break the wavefront up. A turned or mirrored board leaves it whole, but pointing
the wrong way, which shows only against the antennas' positions or against the other boards.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from hil.rf.orders import shuffles, turns
from hil.rf.propagation import leg
from hil.tuning.lines import Lines
from hil.tuning.scan import Scan

_BETTER = 1.25  # by which another order must beat the profile's
_WHOLE = 0.3  # least share of the power in one wavefront, for its direction to mean anything
_AIM = 0.15  # error in a direction's sine that rough antenna positions may cause: about 9 degrees
_MOST_SWAPPED = 6  # boards
_SCANNED = 16  # lines across a board's middle, beyond which a near antenna's wave curves too much


class _Part(NamedTuple):
    name: str
    grid: np.ndarray  # its lines, as seen from the front
    scan: Scan


class Order:
    """`sites[g]` is the line in whose drawn place line g really is."""

    def __init__(self, lines: Lines, field: np.ndarray) -> None:
        """`field` (G,) is at the lines' first frequency."""
        self._lines, self.field = lines, field
        self.sites = np.arange(lines.count)
        self.findings: list[str] = []
        self.unchecked: list[str] = []  # orders that would look the same from here
        self.has_direct_wave = False
        board_of = lines.model.board_of[lines.leaders]
        self._whole = self._part("The surface", np.ones(lines.count, bool))
        self._boards = [self._whole]
        if board_of.any():
            self._boards = [self._part(f"Board {n}", board_of == n) for n in np.unique(board_of)]

    def _part(self, name: str, members: np.ndarray) -> _Part:
        numbers = np.flatnonzero(members)
        x, y = self._lines.xy_m[numbers].round(6).T
        rows = len(np.unique(y))
        grid = numbers[np.lexsort((x, -y))].reshape(rows if len(x) % rows == 0 else 1, -1)
        top, left = (max(side - _SCANNED, 0) // 2 for side in grid.shape)
        middle = grid[top : len(grid) - top, left : grid.shape[1] - left]
        return _Part(name, grid, Scan(self._lines, np.isin(np.arange(len(members)), middle)))

    def positions_m(self) -> np.ndarray:
        """(elements, 3)."""
        lines = self._lines
        shifts_m = lines.positions_m[self.sites] - lines.positions_m
        return lines.model.positions_m + shifts_m[lines.model.group_of]

    def _moved(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        move = np.arange(self._lines.count)
        move[origins] = ends
        return move[self.sites]

    def _peak(
        self, scan: Scan, sites: np.ndarray, either_way: bool = False
    ) -> tuple[float, np.ndarray]:
        """The strongest wavefront's share of the power, and its tilts at the window's centre."""
        placed = self.field[np.argsort(sites)][None]
        scores = scan.match(placed)
        if either_way:
            scores = np.maximum(scores, scan.match(placed.conj()))
        peak, centre_m = scan.peaks(scores, 1)[0], self._lines.xy_m[scan.window].mean(axis=0)
        most = abs(placed[0, scan.window]).sum() ** 2 + 1e-300
        return float(scores.max() / most), peak[:2] + 2 * peak[2:] * centre_m

    def unshuffle(self, either_way: bool) -> None:
        """`either_way` where the field may still be the conjugate of the truth."""
        for name, grid, scan in self._boards:
            options = self._options(grid, shuffles(*grid.shape))
            drawn = self._peak(scan, self.sites, either_way)[0]
            shares = {way: self._peak(scan, to, either_way)[0] for way, to in options.items()}
            if shares and max(shares.values()) > max(_WHOLE, _BETTER * drawn):
                way = max(shares, key=shares.__getitem__)
                self.sites = options[way]
                self.findings.append(f"{name} is wired in another order: {way}.")
            else:
                self.unchecked += [way for way in shares if _BETTER * shares[way] > drawn]

    def _options(self, grid: np.ndarray, orders: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {way: self._moved(grid.ravel(), grid.ravel()[to]) for way, to in orders.items()}

    def unturn(self, antennas_m: np.ndarray | None) -> None:
        tiled = len(self._boards) > 1
        if tiled and antennas_m is not None and self._peak(self._whole.scan, self.sites)[0] > 0.7:
            self._turn(self._whole, self._expected(self._whole.grid, antennas_m), _AIM)
        peaks = [self._peak(board.scan, self.sites) for board in self._boards]
        clear = [
            (b, tilt)
            for b, (share, tilt) in zip(self._boards, peaks, strict=True)
            if share > _WHOLE
        ]
        self.has_direct_wave = bool(clear)
        if antennas_m is None or not clear:
            self.unchecked += turns(*self._whole.grid.shape)
        for board, _ in clear:
            if antennas_m is not None:
                if self._turn(board, self._expected(board.grid, antennas_m), _AIM) > 2 * _AIM:
                    self.findings.append(
                        f"{board.name} sees the antennas in another direction than [geometry] "
                        "says, and no turn explains it. Check their positions and the pitch."
                    )
            elif len(clear) > 2:
                # The most typical board's, which differs a little where an antenna is near.
                apart = [sum(self._apart(board.grid, t, u) for _, u in clear) for _, t in clear]
                self._turn(board, clear[np.argmin(apart)][1], 2 * _AIM)
        self.unchecked = list(dict.fromkeys(self.unchecked))

    def _turn(self, part: _Part, expected: np.ndarray, allowed: float) -> float:
        """Turn a part whose tilt is not as expected. Returns how far off it still is."""
        name, grid, scan = part
        options = self._options(grid, turns(*grid.shape))
        off, *offs = (
            self._apart(grid, self._peak(scan, sites)[1], expected)
            for sites in (self.sites, *options.values())
        )
        fitting = {way: by for way, by in zip(options, offs, strict=True) if by < allowed}
        if off < allowed:
            self.unchecked += fitting
        elif ways := [way for way, by in fitting.items() if by < off / 2]:
            self.sites, off = options[ways[0]], fitting[ways[0]]
            self.findings.append(
                f"{name} is not the way round that its profile says: {', or '.join(ways)}."
            )
        return off

    def _expected(self, grid: np.ndarray, antennas_m: np.ndarray) -> np.ndarray:
        centre_m = self._lines.positions_m[grid.ravel()].mean(axis=0, keepdims=True)
        sines = (centre_m - antennas_m) / leg(centre_m, antennas_m)[1]
        return self._lines.wavenumbers[0] * sines.sum(axis=0)[:2]

    def _apart(self, grid: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
        """Between two tilts, as a sine. Tilts a grating lobe apart are the same."""
        counts = np.array(grid.shape[::-1])
        pitch_m = np.ptp(self._lines.xy_m[grid.ravel()], axis=0) / np.maximum(counts - 1, 1)
        turn = np.angle(np.exp(1j * (one - other) * pitch_m))
        # The scan knows a small board's tilt only roughly.
        turn = np.maximum(abs(turn) - np.pi / 2 / np.minimum(counts, _SCANNED), 0)
        return float(np.hypot(*turn / np.maximum(pitch_m, 1e-9)) / self._lines.wavenumbers[0])

    def unswap(self) -> None:
        """Boards whose ports were mixed up."""
        grids = [board.grid for board in self._boards]
        if not 1 < len(grids) <= _MOST_SWAPPED:
            return
        scan = Scan(self._lines, np.ones(self._lines.count, bool))
        for _ in grids:
            least = max(2 * _WHOLE, _BETTER * self._peak(scan, self.sites)[0])
            options = {
                (a, b): self._moved(np.r_[one, other], np.r_[other, one])
                for (a, one), (b, other) in combinations(enumerate(grids), 2)
                if one.shape == other.shape
            }
            shares = {pair: self._peak(scan, sites)[0] for pair, sites in options.items()}
            if not shares or max(shares.values()) <= least:
                return
            a, b = max(shares, key=shares.__getitem__)
            self.sites = options[a, b]
            self.findings.append(f"Boards {a} and {b} are in each other's places.")
