"""Find where the elements really are, from the wavefront that they sample.

Shuffled elements break the wavefront up. A turned or mirrored board leaves it whole, but pointing
the wrong way, which shows against the other boards or when an antenna is moved. Typed positions
may be wrong themselves, so they can raise a doubt, but never change the order.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from hil.rf.orders import shuffles, turns
from hil.rf.propagation import leg
from hil.tuning.calibrate.moves import Changes, agreement
from hil.tuning.control_lines import Lines
from hil.tuning.wavefronts.scan import Wave, WaveScan, strongest_wave

# Tuned on the benches of `hil study orders`.
_BETTER = 1.25  # by which turning or swapping boards must raise the strongest wavefront's share
_ALIKE, _ROUGH = 1.2, 0.005  # misfits within this factor, plus this much, are a tie
_BROKEN = 0.1  # share of the power that a wrong order must cost; echoes can cost as much
_EVIDENCE, _FITTED = 10.0, 6  # least log-likelihood ratio; the numbers in a wavefront
_WHOLE = 0.3  # least share of the power in one wavefront, for its direction to mean anything
_AIM = 0.15  # error in a direction's sine that rough antenna positions may cause: about 9 degrees
_BEND_RAD, _BEND_SHARE = 0.12, 0.4  # error in its rms curvature, from echoes and rough distances
_MOST_SWAPPED = 6  # boards
_SCANNED = 16  # lines across a board's middle, beyond which a near antenna's wave curves too much


class _Part(NamedTuple):
    name: str
    grid: np.ndarray  # its lines, as seen from the front
    scan: WaveScan


class Order:
    """`sites[g]` is the line in whose drawn place line g really is."""

    def __init__(self, lines: Lines, field: np.ndarray) -> None:
        """`field` (G,) is at the lines' first frequency."""
        self._lines, self.field = lines, field
        self.sites = np.arange(lines.count)
        self.findings: list[str] = []
        self.unchecked: list[str] = []  # orders that nothing measured rules out
        self.is_open = False  # the order is wrong, and several others fit alike
        self._tied: dict[str, dict[str, np.ndarray]] = {}  # shuffles that fit each part as well
        self.suspected: list[str] = []  # orders that would fit typed positions which this does not
        self.fits_geometry = False
        self._followed: set[str] = set()  # parts whose way round an antenna's moves have shown
        board_of = lines.models[0].board_of[lines.leaders[0]]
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
        return _Part(name, grid, WaveScan(self._lines, np.isin(np.arange(len(members)), middle)))

    @property
    def is_changed(self) -> bool:
        return bool((self.sites != np.arange(len(self.sites))).any())

    def positions_m(self) -> np.ndarray:
        """(elements, 3)."""
        lines = self._lines
        shifts_m = lines.positions_m[self.sites] - lines.positions_m
        return lines.models[0].positions_m + shifts_m[lines.models[0].group_of]

    def _moved(self, origins: np.ndarray, ends: np.ndarray) -> np.ndarray:
        move = np.arange(self._lines.count)
        move[origins] = ends
        return move[self.sites]

    def _peak(self, scan: WaveScan, sites: np.ndarray, either_way: bool = False) -> Wave:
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
            if best < 1 - _WHOLE and _heals(drawn, best, scan):
                self._correct(f"{name} is wired in another order", _alike(misfits, best), options)
            else:
                self._tied[name] = {way: orders[way] for way in _alike(misfits, drawn)}

    def _correct(self, finding: str, ways: list[str], options: dict[str, np.ndarray]) -> None:
        """Any of the ways explains this link, so the inspection can go on with the first."""
        self.sites = options[ways[0]]
        self.is_open |= len(ways) > 1
        self.findings.append(f"{finding}: {', or '.join(ways)}.")

    def _options(self, grid: np.ndarray, orders: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {way: self._moved(grid.ravel(), grid.ravel()[to]) for way, to in orders.items()}

    def _rivals(self, part: _Part) -> dict[str, np.ndarray]:
        """Orders that leave the part's wavefront as whole as it is."""
        return self._options(part.grid, turns(*part.grid.shape) | self._tied.get(part.name, {}))

    def _clear_boards(self) -> list[tuple[_Part, Wave]]:
        waves = [(board, self._peak(board.scan, self.sites)) for board in self._boards]
        return [(board, wave) for board, wave in waves if wave.share > _WHOLE]

    @property
    def has_direct_wave(self) -> bool:
        return bool(self._clear_boards())

    def follow(self, changes: Changes, antennas_m: np.ndarray | None) -> None:
        """Turn each part so that it sees an antenna move the way that it did."""
        parts = [board for board, _ in self._clear_boards()]
        if len(self._boards) > 1 and self._peak(self._whole.scan, self.sites).share > 2 * _WHOLE:
            parts.insert(0, self._whole)
        for part in parts:
            options = {"": self.sites} | self._rivals(part)
            scores = {way: _agreement(changes, part, to) for way, to in options.items()}
            ways = [way for way in scores if _BETTER * scores[way] > max(scores.values())]
            if not ways:
                continue
            if "" not in ways:
                # That a rival just passes a test which this order just fails is no evidence.
                if _BETTER * _agreement(changes, part, self.sites, True) > max(scores.values()):
                    continue
                if part is not self._whole and self._breaks_seams(options[ways[0]]):
                    continue
                if antennas_m is not None and self._contradicts(part, options[ways[0]], antennas_m):
                    self.findings.append(
                        f"{part.name} fits [geometry] as it is, but saw the antenna move another "
                        "way than was asked. Nothing was changed. Check both, and calibrate again."
                    )
                    continue
                self._correct(
                    f"{part.name} is not the way round that its profile says", ways, options
                )
            self._followed.add(part.name)

    def _breaks_seams(self, sites: np.ndarray) -> bool:
        """Whether boards that share one wavefront now would no longer."""
        scan = self._whole.scan
        now, then = (self._peak(scan, to) for to in (self.sites, sites))
        return now.share > 2 * _WHOLE and _heals(then.misfit, now.misfit, scan)

    def _contradicts(self, part: _Part, sites: np.ndarray, antennas_m: np.ndarray) -> bool:
        expected = self._expected(part, antennas_m)
        now, then = (
            self._apart(part.grid, self._peak(part.scan, to), expected)
            for to in (self.sites, sites)
        )
        return now < _AIM < then - now

    def unturn(self) -> None:
        """Turn a board that sees the wave otherwise than the rest, if that heals the seam."""
        clear = self._clear_boards()
        if len(clear) < 3:
            return
        apart = [sum(self._apart(board.grid, t, u) for _, u in clear) for board, t in clear]
        typical = clear[np.argmin(apart)][1]
        offs = [self._apart(board.grid, wave, typical) for board, wave in clear]
        usual = [
            board for (board, _), off in zip(clear, offs, strict=True) if off <= np.median(offs)
        ]
        for (board, _), off in zip(clear, offs, strict=True):
            if off <= max(_AIM, np.median(offs)) or board.name in self._followed:
                continue
            beside = min(usual, key=lambda other: self._between_m(board, other))
            pair = np.isin(np.arange(self._lines.count), np.r_[board.grid.flat, beside.grid.flat])
            scan, options = WaveScan(self._lines, pair), self._rivals(board)
            misfits = {way: self._peak(scan, to).misfit for way, to in options.items()}
            if self._rejoins(scan, 1 - min(misfits.values(), default=1)):
                finding = f"{board.name} is not the way round that its profile says"
                self._correct(finding, _alike(misfits, min(misfits.values())), options)

    def _rejoins(self, scan: WaveScan, share: float) -> bool:
        """Whether boards that were moved now share one wavefront, as they did not before."""
        now = self._peak(scan, self.sites)
        return share > max(2 * _WHOLE, _BETTER * now.share) and _heals(now.misfit, 1 - share, scan)

    def _between_m(self, one: _Part, other: _Part) -> float:
        centres_m = [self._lines.xy_m[part.grid.ravel()].mean(axis=0) for part in (one, other)]
        return float(np.linalg.norm(centres_m[0] - centres_m[1]))

    def compare(self, antennas_m: np.ndarray | None) -> None:
        """With the order settled: whether typed positions agree, and what stays unchecked."""
        clear = {board.name: wave for board, wave in self._clear_boards()}
        self.fits_geometry = antennas_m is not None and bool(clear)
        for board in self._boards:
            rivals = {} if board.name in self._followed else self._rivals(board)
            ways = list(rivals)
            if antennas_m is not None and board.name in clear:
                expected, wave = self._expected(board, antennas_m), clear[board.name]
                off = self._apart(board.grid, wave, expected)
                offs = {
                    way: self._apart(board.grid, self._peak(board.scan, to), expected)
                    for way, to in rivals.items()
                }
                better = [way for way in ways if offs[way] < min(_AIM, off - _AIM)]
                bends = [np.linalg.norm(each.bends) for each in (wave, expected)]
                bent = np.ptp(bends) > _BEND_RAD + _BEND_SHARE * min(bends)
                if better or off > 2 * _AIM or bent:
                    self.fits_geometry = False
                    self.suspected += [way for way in better if way not in self.suspected]
                else:
                    ways = [way for way in ways if offs[way] < min(off, _AIM) + _AIM]
            self.unchecked += [way for way in ways if way not in self.unchecked]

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
        scan = WaveScan(self._lines, np.ones(self._lines.count, bool))
        for _ in grids:
            options = {
                f"Boards {a} and {b} are in each other's places": self._moved(
                    np.r_[one, other], np.r_[other, one]
                )
                for (a, one), (b, other) in combinations(enumerate(grids), 2)
                if one.shape == other.shape
            }
            misfits = {way: self._peak(scan, sites).misfit for way, sites in options.items()}
            if not misfits or not self._rejoins(scan, 1 - min(misfits.values())):
                return
            swap = min(misfits, key=misfits.__getitem__)
            # A turned board that sees much the same wave only breaks the seams, as a swap does.
            options = {swap: options[swap]} | {
                f"{board.name} is not the way round that its profile says: {way}": sites
                for board in self._boards
                if board.name not in self._followed
                for way, sites in self._rivals(board).items()
            }
            misfits = {way: self._peak(scan, sites).misfit for way, sites in options.items()}
            ways = _alike(misfits, min(misfits.values()))
            self.sites = options[ways[0]]
            self.is_open |= len(ways) > 1
            self.findings.append(f"{', or '.join(ways)}.")


def _agreement(changes: Changes, part: _Part, sites: np.ndarray, roughly: bool = False) -> float:
    """Of an order with the move that it explains worst."""
    lines = np.argsort(sites)[part.grid]
    return min(agreement(change[lines], axis, roughly) for axis, change in changes.items())


def _heals(before: float, after: float, scan: WaveScan) -> bool:
    """Whether a misfit falls by more than chance. Among a few lines, some wrong order fits well."""
    evidence = (scan.window.sum() - _FITTED) / 2 * np.log((before + _ROUGH) / (after + _ROUGH))
    return before > max(_ALIKE * after, after + _BROKEN) and evidence > _EVIDENCE


def _alike(misfits: dict[str, float], best: float) -> list[str]:
    """The ways that fit about as well as the best, the likeliest first."""
    ways = sorted(misfits, key=misfits.__getitem__)
    return [way for way in ways if misfits[way] < _ALIKE * best + _ROUGH]
