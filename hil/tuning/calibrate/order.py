"""Find where the elements really are, from the wavefront that they sample.

Shuffled elements break the wavefront up. A turned or mirrored board leaves it whole, but pointing
the wrong way, which shows only against the antennas' positions or against the other boards.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from hil.rf.orders import shuffles, turns
from hil.rf.propagation import leg
from hil.tuning.control_lines import Lines
from hil.tuning.wavefronts.scan import Scan, Wave, strongest_wave

_BETTER = 1.25  # by which a swap of boards must raise the strongest wavefront's share
_ALIKE, _ROUGH = 1.2, 0.005  # misfits within this factor, plus this much, are a tie
_WHOLE = 0.3  # least share of the power in one wavefront, for its direction to mean anything
_AIM = 0.15  # error in a direction's sine that rough antenna positions may cause: about 9 degrees
_BEND = 0.04  # rms radians by which echoes may bend a wavefront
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
        self.is_open = False  # the order is wrong, and several others fit alike
        self._tied: dict[str, dict[str, np.ndarray]] = {}  # shuffles that fit each part as well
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

    def _peak(self, scan: Scan, sites: np.ndarray, either_way: bool = False) -> Wave:
        placed = self.field[np.argsort(sites)]
        fields = [placed, placed.conj()] if either_way else [placed]
        waves = [strongest_wave(scan, self._lines.xy_m, field) for field in fields]
        return min(waves, key=lambda wave: wave.misfit)

    def unshuffle(self, either_way: bool) -> None:
        """`either_way` where the field may still be the conjugate of the truth."""
        for name, grid, scan in self._boards:
            orders = shuffles(*grid.shape)
            options = self._options(grid, orders)
            drawn = self._peak(scan, self.sites, either_way).misfit
            misfits = {way: self._peak(scan, to, either_way).misfit for way, to in options.items()}
            best = min([drawn, *misfits.values()])
            ways = sorted(misfits, key=misfits.__getitem__)
            ways = [way for way in ways if misfits[way] < _ALIKE * best + _ROUGH]
            if best < 1 - _WHOLE and drawn > _ALIKE * best + _ROUGH:
                self._correct(f"{name} is wired in another order", ways, options)
            else:
                self.unchecked += ways
                self._tied[name] = {way: orders[way] for way in ways}

    def _correct(self, finding: str, ways: list[str], options: dict[str, np.ndarray]) -> None:
        """Any of the ways explains this link, so the inspection can go on with the first."""
        self.sites = options[ways[0]]
        self.is_open |= len(ways) > 1
        self.findings.append(f"{finding}: {', or '.join(ways)}.")

    def _options(self, grid: np.ndarray, orders: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {way: self._moved(grid.ravel(), grid.ravel()[to]) for way, to in orders.items()}

    def unturn(self, antennas_m: np.ndarray | None) -> None:
        tiled = len(self._boards) > 1
        if (
            tiled
            and antennas_m is not None
            and self._peak(self._whole.scan, self.sites).share > 0.7
        ):
            self._turn(self._whole, self._expected(self._whole, antennas_m), _AIM)
        peaks = [self._peak(board.scan, self.sites) for board in self._boards]
        clear = [(b, w) for b, w in zip(self._boards, peaks, strict=True) if w.share > _WHOLE]
        self.has_direct_wave = bool(clear)
        if antennas_m is None or not clear:
            self.unchecked += turns(*self._whole.grid.shape)
        for board, _ in clear:
            if antennas_m is not None:
                if self._turn(board, self._expected(board, antennas_m), _AIM) > 2 * _AIM:
                    self.findings.append(
                        f"{board.name} sees the antennas in another direction than [geometry] "
                        "says, and no turn explains it. Check their positions and the pitch."
                    )
            elif len(clear) > 2:
                # The most typical board's, which differs a little where an antenna is near.
                apart = [sum(self._apart(board.grid, t, u) for _, u in clear) for _, t in clear]
                self._turn(board, clear[np.argmin(apart)][1], 2 * _AIM)
        self.unchecked = list(dict.fromkeys(self.unchecked))

    def _turn(self, part: _Part, expected: Wave, allowed: float) -> float:
        """Turn a part whose tilt is not as expected. Returns how far off it still is."""
        name, grid, scan = part
        # A shuffle that left the wavefront whole may still have turned it.
        options = self._options(grid, turns(*grid.shape) | self._tied.get(name, {}))
        drawn_off = self._apart(grid, self._peak(scan, self.sites), expected)
        waves = {way: self._peak(scan, sites) for way, sites in options.items()}
        offs = {way: self._apart(grid, wave, expected) for way, wave in waves.items()}
        least = min(offs.values(), default=np.inf)
        if least > allowed or drawn_off < least + allowed:
            self.unchecked += [way for way in offs if offs[way] < min(drawn_off, allowed) + allowed]
            return drawn_off
        ways = [way for way in sorted(offs, key=offs.__getitem__) if offs[way] < least + allowed]
        # The curvature hardly depends on the antennas' directions, so it can break a tie.
        bends = {way: np.linalg.norm(waves[way].bends - expected.bends) for way in ways}
        ways = [way for way in ways if bends[way] < 1.5 * min(bends.values()) + _BEND]
        self._correct(f"{name} is not the way round that its profile says", ways, options)
        return least

    def _expected(self, part: _Part, antennas_m: np.ndarray) -> Wave:
        lengths_m = sum(leg(self._lines.positions_m, antenna_m)[1] for antenna_m in antennas_m)
        field = np.exp(-1j * self._lines.wavenumbers[0] * lengths_m)
        return strongest_wave(part.scan, self._lines.xy_m, field)

    def _apart(self, grid: np.ndarray, one: Wave, other: Wave) -> float:
        """Between two waves' tilts, as a sine. Tilts a grating lobe apart are the same."""
        counts = np.array(grid.shape[::-1])
        pitch_m = np.ptp(self._lines.xy_m[grid.ravel()], axis=0) / np.maximum(counts - 1, 1)
        turn = np.angle(np.exp(1j * (one.tilts - other.tilts) * pitch_m))
        # Echoes pull a small board's tilt further.
        turn = np.maximum(abs(turn) - 0.4 / np.minimum(counts, _SCANNED), 0)
        return float(np.hypot(*turn / np.maximum(pitch_m, 1e-9)) / self._lines.wavenumbers[0])

    def unswap(self) -> None:
        """Boards whose ports were mixed up."""
        grids = [board.grid for board in self._boards]
        if not 1 < len(grids) <= _MOST_SWAPPED:
            return
        scan = Scan(self._lines, np.ones(self._lines.count, bool))
        for _ in grids:
            least = max(2 * _WHOLE, _BETTER * self._peak(scan, self.sites).share)
            options = {
                (a, b): self._moved(np.r_[one, other], np.r_[other, one])
                for (a, one), (b, other) in combinations(enumerate(grids), 2)
                if one.shape == other.shape
            }
            shares = {pair: self._peak(scan, sites).share for pair, sites in options.items()}
            if not shares or max(shares.values()) <= least:
                return
            a, b = max(shares, key=shares.__getitem__)
            self.sites = options[a, b]
            self.findings.append(f"Boards {a} and {b} are in each other's places.")
