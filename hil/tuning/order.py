"""Find where the elements really are, from the wavefront that they sample.

Shuffled elements break the wavefront up. A turned or mirrored board leaves it whole, but pointing
the wrong way, which shows only against the antennas' positions or against the other boards.
"""

from itertools import combinations

import numpy as np

from hil.rf.orders import shuffles, turns
from hil.rf.propagation import leg
from hil.tuning.lines import Lines
from hil.tuning.scan import Scan

_BETTER = 1.25  # by which another order must beat the profile's
_WHOLE = 0.3  # least share of the power in one wavefront, for its direction to mean anything
_AIM = 0.15  # error in a direction's sine that rough antenna positions may cause: about 9 degrees
_MOST_SWAPPED = 6  # boards


class Order:
    """`sites[g]` is the line in whose drawn place line g really is."""

    def __init__(self, lines: Lines, field: np.ndarray) -> None:
        """`field` (G,) is at the lines' first frequency."""
        self._lines, self.field = lines, field
        self.sites = np.arange(lines.count)
        self.findings: list[str] = []
        self.unchecked: list[str] = []  # turns that would look the same from here
        self.has_direct_wave = False
        board_of = lines.model.board_of[lines.leaders]
        self._grids = [self._grid(board_of == board) for board in np.unique(board_of)]
        self._scans = [Scan(lines, board_of == board) for board in np.unique(board_of)]

    def _grid(self, members: np.ndarray) -> np.ndarray:
        """A board's lines as seen from the front."""
        numbers = np.flatnonzero(members)
        x, y = self._lines.xy_m[numbers].round(6).T
        rows = len(np.unique(y))
        return numbers[np.lexsort((x, -y))].reshape(rows if len(x) % rows == 0 else 1, -1)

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

    def _subject(self, board: int) -> str:
        return "The surface" if len(self._grids) == 1 else f"Board {board}"

    def unshuffle(self, either_way: bool) -> None:
        """`either_way` where the field may still be the conjugate of the truth."""
        for board, (grid, scan) in enumerate(zip(self._grids, self._scans, strict=True)):
            flat = grid.ravel()
            options = {n: self._moved(flat, flat[to]) for n, to in shuffles(*grid.shape).items()}
            least = max(_WHOLE, _BETTER * self._peak(scan, self.sites, either_way)[0])
            shares = {name: self._peak(scan, to, either_way)[0] for name, to in options.items()}
            if shares and max(shares.values()) > least:
                name = max(shares, key=shares.__getitem__)
                self.sites = options[name]
                self.findings.append(f"{self._subject(board)} is wired in another order: {name}.")

    def unturn(self, antennas_m: np.ndarray | None) -> None:
        peaks = [self._peak(scan, self.sites) for scan in self._scans]
        tilts = [tilt for share, tilt in peaks if share > _WHOLE]
        self.has_direct_wave = bool(tilts)
        for board, (grid, scan) in enumerate(zip(self._grids, self._scans, strict=True)):
            flat, options = grid.ravel(), turns(*grid.shape)
            if peaks[board][0] <= _WHOLE or (antennas_m is None and len(tilts) < 3):
                self.unchecked += options
                continue
            if antennas_m is not None:
                expected, allowed = self._expected(flat, antennas_m), _AIM
            else:  # the most typical board's, which differs a little where an antenna is near
                expected = min(tilts, key=lambda t: sum(self._apart(grid, t, u) for u in tilts))
                allowed = 2 * _AIM
            off = self._apart(grid, peaks[board][1], expected)
            moved = {name: self._moved(flat, flat[to]) for name, to in options.items()}
            offs = {
                n: self._apart(grid, self._peak(scan, to)[1], expected) for n, to in moved.items()
            }
            fitting = [name for name in options if offs[name] < allowed]
            if off < allowed:
                self.unchecked += fitting
            elif better := [name for name in fitting if offs[name] < off / 2]:
                self.sites = moved[better[0]]
                self.findings.append(
                    f"{self._subject(board)} is not the way round that its profile says: "
                    f"{', or '.join(better)}."
                )
            elif antennas_m is not None and off > 2 * allowed:
                self.findings.append(
                    f"{self._subject(board)} sees the antennas in another direction than [geometry] "
                    "says, and no turn explains it. Check their positions and the profile's pitch."
                )
        self.unchecked = list(dict.fromkeys(self.unchecked))

    def _expected(self, members: np.ndarray, antennas_m: np.ndarray) -> np.ndarray:
        centre_m = self._lines.positions_m[members].mean(axis=0, keepdims=True)
        sines = (centre_m - antennas_m) / leg(centre_m, antennas_m)[1]
        return self._lines.wavenumbers[0] * sines.sum(axis=0)[:2]

    def _apart(self, grid: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
        """Between two tilts, as a sine. Tilts a grating lobe apart are the same."""
        counts = np.array(grid.shape[::-1])
        pitch_m = np.ptp(self._lines.xy_m[grid.ravel()], axis=0) / np.maximum(counts - 1, 1)
        turn = np.angle(np.exp(1j * (one - other) * pitch_m))
        # The scan knows a small board's tilt only roughly.
        turn = np.maximum(abs(turn) - np.pi / 2 / counts, 0)
        return float(np.hypot(*turn / np.maximum(pitch_m, 1e-9)) / self._lines.wavenumbers[0])

    def unswap(self) -> None:
        """Boards whose ports were mixed up."""
        if not 1 < len(self._grids) <= _MOST_SWAPPED:
            return
        scan = Scan(self._lines, np.ones(self._lines.count, bool))
        for _ in self._grids:
            least = max(2 * _WHOLE, _BETTER * self._peak(scan, self.sites)[0])
            options = {
                (a, b): self._moved(np.r_[one, other], np.r_[other, one])
                for (a, one), (b, other) in combinations(enumerate(self._grids), 2)
                if one.shape == other.shape
            }
            shares = {pair: self._peak(scan, sites)[0] for pair, sites in options.items()}
            if not shares or max(shares.values()) <= least:
                return
            a, b = max(shares, key=shares.__getitem__)
            self.sites = options[a, b]
            self.findings.append(f"Boards {a} and {b} are in each other's places.")
