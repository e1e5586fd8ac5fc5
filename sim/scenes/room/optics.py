"""Physical optics: what an object adds to the path element -> receiver, among walls.

By reciprocity the receiver is taken for the source. A facet of area A that it lights from a
distance r, at an angle t from the normal, radiates

    (jk / 2 pi) R(t) A cos t e^(-jkr) / r

to every element that it can see (Kirchhoff's approximation, scalar). A wall is a mirror image of
the receiver, or of the surface. A ray that the object reflects onto itself radiates once more from
where it lands. Roughness moves a share of the power into echoes of random phase.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hil.rf.propagation import leg, phasors, wavenumber
from hil.rf.scattering import BLOCK_VALUES
from hil.rf.voxels import lattice
from hil.sim.scenes.room.solid import Facets, Solid

VIEWPOINTS = 3  # along each side of the surface; shadows are interpolated between them
CORNER = 0.7  # the cosine taken for a second bounce: 45 degrees, as in a corner
GLINT = 0.45  # of |the sum of the two unit rays| along the skin; a wall passes on only glints


@dataclass(frozen=True)
class Material:
    roughness: float = 0.0  # the share of the reflected power that is diffuse
    permittivity: float | None = None  # relative; None for metal. Nothing passes through
    even: bool = False  # the diffuse part is as bright at a slant, where Lambert's law dims it

    def reflection(self, cosine: np.ndarray) -> np.ndarray:
        """Fresnel's coefficient, for an electric field along the skin."""
        if self.permittivity is None:
            return np.full_like(cosine, -1)
        root = np.sqrt(self.permittivity - 1 + cosine**2)
        return (cosine - root) / (cosine + root)


CONCRETE = Material(permittivity=5.24)


@dataclass(frozen=True)
class Wall:
    """The plane on which coordinate `axis` is `at_m`."""

    axis: int
    at_m: float
    material: Material = CONCRETE

    def image(self, points_m: np.ndarray) -> np.ndarray:
        mirrored_m = np.array(points_m)
        mirrored_m[..., self.axis] = 2 * self.at_m - mirrored_m[..., self.axis]
        return mirrored_m

    def bounce(self, starts_m: np.ndarray, end_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each path by way of the wall meets it, and the reflection there."""
        rays_m = self.image(end_m) - starts_m
        across_m = rays_m[:, self.axis]
        share = (self.at_m - starts_m[:, self.axis]) / np.where(across_m == 0, 1, across_m)
        reflection = self.material.reflection(abs(across_m) / _norm(rays_m))
        return starts_m + share[:, None] * rays_m, reflection * ((share > 0) & (share < 1))


class Sources(NamedTuple):
    points_m: np.ndarray  # (N, 3)
    spectra: np.ndarray  # (N, F): the wave that leaves each, as at one metre
    seen: np.ndarray  # (N, viewpoints): how much of it reaches each viewpoint


class Optics:
    """One bench in one room. Fields are (M, F), without the transmitter's leg."""

    def __init__(
        self,
        elements_m: np.ndarray,
        rx_m: np.ndarray,
        frequencies_hz: np.ndarray,
        walls: Sequence[Wall] = (),
    ) -> None:
        self.elements_m, self.rx_m = elements_m.astype(np.float32), rx_m.astype(np.float32)
        self.walls, self._k = walls, wavenumber(frequencies_hz).astype(np.float32)
        low_m, high_m = elements_m.min(axis=0), elements_m.max(axis=0)
        x_m, y_m, z_m = np.linspace(low_m, high_m, VIEWPOINTS).T
        self._viewpoints_m = lattice(x_m, y_m, z_m.mean()).astype(np.float32)
        place = (elements_m - low_m)[:, :2] / np.maximum(high_m - low_m, 1e-9)[:2]
        tents = np.maximum(1 - abs(place[..., None] * (VIEWPOINTS - 1) - np.arange(VIEWPOINTS)), 0)
        shares = np.einsum("mx,my->xym", tents[:, 0], tents[:, 1])
        self._shares = shares.reshape(VIEWPOINTS**2, -1).astype(np.float32)

    def room(self, solid: Solid | None = None) -> np.ndarray:
        """The walls' own echoes, less those that the object stands in the way of."""
        field = np.zeros((len(self.elements_m), len(self._k)), np.complex64)
        for wall in self.walls:
            amplitude, length_m = leg(self.elements_m, wall.image(self.rx_m))
            amplitude *= self._by_wall(solid, self.elements_m, wall, self.rx_m)
            field += phasors(length_m[:, None] * self._k, amplitude[:, None])
        return field

    def direct(
        self, solid: Solid, material: Material, speckle: np.ndarray, tx_m: np.ndarray
    ) -> np.ndarray:
        """(F,) echo of what an antenna sends straight to the object, past the surface."""
        facets, starts_m = solid.facets, solid.lifted(solid.facets)
        on = self._sees(solid, facets, starts_m, self.rx_m)
        on &= self._sees(solid, facets, starts_m, tx_m.astype(np.float32))
        spectra = self._lit(facets.where(on), self.rx_m, np.ones(on.sum()), material, speckle[on])
        out_m = _norm(facets.points_m[on] - tx_m)[:, None]
        return np.sum(spectra * phasors(out_m * self._k, 1 / out_m), axis=0)

    def echo(
        self, solid: Solid, material: Material, speckle: np.ndarray, twice: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The object's echo, and the points of its skin that the receiver and the surface see.

        `twice` follows second bounces.
        """
        facets = solid.facets
        starts_m = solid.lifted(facets)
        lit = self._sees(solid, facets, starts_m, self.rx_m)
        seen = np.transpose([self._sees(solid, facets, starts_m, v) for v in self._viewpoints_m])
        shown = np.flatnonzero(seen.any(axis=1))
        front, speckle = facets.where(shown), speckle[shown]
        spectra = np.zeros((len(shown), len(self._k)), np.complex64)
        for wall in (None, *self.walls):
            source_m = self.rx_m if wall is None else wall.image(self.rx_m)
            gain = lit[shown].astype(np.float32)
            if wall is not None:
                facing = np.flatnonzero(_dot(source_m - front.points_m, front.normals) > 0)
                gain[:] = 0
                gain[facing] = self._by_wall(solid, starts_m[shown[facing]], wall, self.rx_m)
            on = np.flatnonzero(gain)
            spectra[on] += self._lit(front.where(on), source_m, gain[on], material, speckle[on])
        on = spectra[:, 0] != 0
        field = self._radiate(Sources(front.points_m[on], spectra[on], seen[shown[on]]))
        if material.roughness < 1:
            direct = facets.where(lit)
            for wall in self.walls:
                field += self._radiate(self._glints(solid, direct, material, wall), wall)
            if twice:
                field += self._radiate(self._second_bounces(solid, direct, material))
        return field, front.points_m[lit[shown]]

    def _sees(
        self, solid: Solid, facets: Facets, starts_m: np.ndarray, end_m: np.ndarray
    ) -> np.ndarray:
        sees = _dot(end_m - facets.points_m, facets.normals) > 0
        sees[sees] = solid.clear(starts_m.compress(sees, axis=0), end_m)
        return sees

    def _by_wall(
        self, solid: Solid | None, starts_m: np.ndarray, wall: Wall, end_m: np.ndarray
    ) -> np.ndarray:
        met_m, reflection = wall.bounce(starts_m, end_m)
        if solid is None:
            return reflection
        return reflection * (solid.clear(starts_m, met_m) & solid.clear(met_m, end_m))

    def _lit(
        self,
        facets: Facets,
        source_m: np.ndarray,
        gain: np.ndarray,
        material: Material,
        speckle: np.ndarray | None = None,
    ) -> np.ndarray:
        """(facets, F) waves that leave the facets when a point source lights them."""
        rays_m = source_m - facets.points_m
        range_m = _norm(rays_m)
        cosine = np.maximum(_dot(rays_m, facets.normals) / range_m, 0)
        mirror = (1 - material.roughness) ** 0.5 * facets.areas_m2 * cosine / (2 * np.pi)
        strength = mirror[:, None] * (1j * self._k)
        if speckle is not None and material.roughness:
            section_m2 = material.roughness * facets.areas_m2 * (1 if material.even else 2 * cosine)
            strength += (np.sqrt(section_m2 / (4 * np.pi)) * speckle)[:, None]
        amplitude = gain * material.reflection(cosine) / range_m
        return strength * phasors(range_m[:, None] * self._k, amplitude[:, None])

    def _glints(self, solid: Solid, lit: Facets, material: Material, wall: Wall) -> Sources:
        """What reaches the surface by way of a wall. It fades smoothly away from each glint."""
        middle_m = self._viewpoints_m.mean(axis=0)
        both = _unit(self.rx_m - lit.points_m) + _unit(wall.image(middle_m) - lit.points_m)
        square = _dot(both, lit.normals)
        off = (_dot(both, both) - square**2) / GLINT**2
        near = np.flatnonzero((off < 2) & (square > 0))
        lit = lit.where(near)
        gain = np.exp(-(off[near] ** 2)) * self._by_wall(solid, solid.lifted(lit), wall, middle_m)
        lit, gain = lit.where(gain != 0), gain[gain != 0]
        seen = np.ones((len(gain), VIEWPOINTS**2))
        return Sources(lit.points_m, self._lit(lit, self.rx_m, gain, material), seen)

    def _second_bounces(self, solid: Solid, lit: Facets, material: Material) -> Sources:
        rays = _unit(lit.points_m - self.rx_m)
        rays -= 2 * _dot(rays, lit.normals)[:, None] * lit.normals
        # The ray itself starts on the skin; only the search for what it meets starts clear of it.
        start_m = np.float32(3 * solid.step_m)
        met, onward_m = solid.hits(lit.points_m + start_m * rays, rays)
        lit, rays, onward_m = lit.where(met), rays[met], onward_m + start_m
        landed_m = lit.points_m + onward_m[:, None] * rays
        spread = 1 + onward_m / _norm(lit.points_m - self.rx_m)
        again = material.reflection(np.full_like(spread, CORNER)) * (1 - material.roughness) ** 0.5
        spectra = self._lit(lit, self.rx_m, spread * again, material)
        spectra *= phasors(onward_m[:, None] * self._k)
        before_m = landed_m - np.float32(2 * solid.step_m) * rays
        seen = np.transpose([solid.clear(before_m, end_m) for end_m in self._viewpoints_m])
        on = seen.any(axis=1)
        return Sources(landed_m[on], spectra[on], seen[on])

    def _radiate(self, sources: Sources, wall: Wall | None = None) -> np.ndarray:
        points_m = sources.points_m if wall is None else wall.image(sources.points_m)
        spectra, seen = sources.spectra.astype(np.complex64), sources.seen.astype(np.float32)
        return radiate(points_m, spectra, seen, self._shares, self.elements_m, self._k)


def speckle(solid: Solid, rng: np.random.Generator) -> np.ndarray:
    """A unit complex Gaussian for each facet. It belongs to the object, and turns with it."""
    values = rng.standard_normal(2 * len(solid.own_facets.areas_m2), np.float32)
    return (values * np.float32(np.sqrt(0.5))).view(np.complex64)


def radiate(
    points_m: np.ndarray,
    spectra: np.ndarray,
    seen: np.ndarray,
    shares: np.ndarray,
    elements_m: np.ndarray,
    k: np.ndarray,
) -> np.ndarray:
    """(M, F) sum over the points of `propagation.leg`, their spectra, and `seen @ shares`."""
    steps = np.diff(k.astype(float))
    even = len(k) > 2 and np.ptp(steps) < 1e-4 * abs(steps[0])
    total = np.zeros((len(k), len(elements_m)), np.complex64)
    spectra, count = np.ascontiguousarray(spectra.T), max(1, BLOCK_VALUES // 2 // len(elements_m))
    x_m, y_m, z_m = np.ascontiguousarray(elements_m.T)
    for start in range(0, len(points_m), count):
        block = slice(start, start + count)
        x, y, z = points_m[block].T[..., None]
        length_m = np.sqrt((x - x_m) ** 2 + (y - y_m) ** 2 + (z - z_m) ** 2)
        cosine = np.maximum(z - z_m, 0) / length_m
        amplitude = np.sqrt(cosine) * cosine / length_m * (seen[block] @ shares)
        waves = phasors(k[0] * length_m, amplitude)
        turn = phasors(np.float32(steps.mean()) * length_m) if even else None
        for index in range(len(k)):
            if index and turn is not None:
                waves *= turn
            elif index:
                waves = phasors(k[index] * length_m, amplitude)
            total[index] += spectra[index, block] @ waves
    return total.T


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("na,na->n", a, b)


def _norm(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(vectors, vectors))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / _norm(vectors)[:, None]
