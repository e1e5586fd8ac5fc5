"""Whether an image's echoes come from where it puts them.

An image places an echo by its delay, and a delay can lie: it repeats with the frequency step, and
takes in any error in the cables or the antennas' positions. The curvature of the echo's wavefront
across the surface is a second measure of range that shares none of this.

An edge or a point at range r curves it by 1/r. A convex skin flattens it, but at most to
1/(r + r_rx), which is a plane mirror's image of the receiver. An echo that is flatter than that, or
more curved than a point's, is not where the image shows it.
"""

from dataclasses import dataclass

import numpy as np

from hil.rf.propagation import LIGHT_M_S, phasors, wavenumber
from hil.rf.scattering import Layout
from hil.sensing.measurement import Measurement
from hil.sensing.wideband.projector import Mixer
from hil.sensing.wideband.reweighting import EchoImage
from hil.sensing.wideband.thresholding import local_max

# Tuned on simulated sound and spoilt benches: the paper's, and one Open Source RIS.
MOST_ECHOES, FAINTEST = 12, 0.01  # that are examined; of the strongest one's power
OVER_FLOOR = 30  # times the power of a back-projection's false echoes
SLACK = 0.25  # of 1/r, by which a neighbour or a curved edge may bend an echo in the region
# The rms phase that 1/r puts across the surface: below one nothing can be told, and above the other
# any echo's range can.
BLIND_RAD, WIDE_RAD = 0.15, 1.0
MIRROR_SHARE = 0.85  # of a plane mirror's flattening, beyond which an alias is as likely
ROOM_PATH_M = 50.0  # a longer path is too faint to matter
IN_PLACE = 0.25  # of the examined power, the least that must come from where it is shown
# To confirm a delay, this share of the echoes must curve as points do, to within so much of 1/r.
CONFIRMING, WIDE_CONFIRMING, POINT_SLACK = 0.5, 0.2, 0.12
MEAN_SLACK = 0.28  # likewise, for their mean: most of a smooth skin flattens a little
MOST_TONES = 32  # that stand for a sweep, in judging how well the patterns hear a wavefront
NARROW = 0.6  # of the power nearby, in one cell at the best focus: the echo has one source
LOOKS, ACROSS = np.arange(-1.0, 2), np.linspace(-3, 3, 25)  # in resolution cells
NUDGES = np.linspace(-0.55, 0.55, 7)  # likewise, since an echo lies between the lattice's points
FLATTENINGS = np.linspace(-0.8, 1.4, 45)  # that are tried, in units of 1/r


@dataclass(frozen=True, eq=False)
class Echoes:
    """An image's strongest echoes."""

    points_m: np.ndarray
    power: np.ndarray
    flattening: np.ndarray  # 0 for a point where it is shown, 1 for a plane wave
    in_place: np.ndarray
    telling: np.ndarray  # whether this one's curvature means anything
    wide: np.ndarray  # whether the surface is wide, for its range


def examine(measurement: Measurement, mixer: Mixer, image: EchoImage) -> Echoes:
    layout, lattice = measurement.layout, image.lattice
    volume = lattice.volume(image.fitted)
    peaks = np.flatnonzero((volume == local_max(volume, np.ones(3, int)))[lattice.inside])
    peaks = peaks[np.argsort(-image.fitted[peaks])[:MOST_ECHOES]]
    clear = image.backprojected[peaks] * measurement.response.size > OVER_FLOOR
    peaks = peaks[clear & (image.fitted[peaks] > FAINTEST * image.fitted.max())]
    response = measurement.response - measurement.response.mean(axis=0)
    field = mixer.field((response / abs(response).max()).T.astype(np.complex64))
    points_m, k = lattice.points_m[peaks], wavenumber(measurement.frequencies_hz)
    found = np.array([_flattening(layout, k, mixer, field, point_m) for point_m in points_m])
    flattening, narrowness, spread_rad = found.reshape(-1, 3).T
    out_m = np.linalg.norm(points_m - layout.elements_m.mean(axis=0), axis=1)
    mirror = 1 - out_m / (out_m + np.linalg.norm(points_m - layout.rx_m, axis=1))
    alias_m = repeat_m(measurement.frequencies_hz)
    alias = 1 - out_m / (out_m + alias_m / 2)
    # A plane mirror looks like something one repeat further away. It is believed only where the
    # surface is wide enough for the fit to have told the two apart.
    alike = (alias_m < ROOM_PATH_M) & (alias < mirror + 2 * SLACK)
    believed = ~alike | ((spread_rad > WIDE_RAD) & (image.inside > 0.5))
    flattest = np.where(believed, mirror + SLACK / 2, MIRROR_SHARE * mirror)
    # On a narrow surface, several scatterers mimic any curvature, but seldom a narrow focus.
    telling = (spread_rad > WIDE_RAD) | ((spread_rad > BLIND_RAD) & (narrowness > NARROW))
    in_place = ~telling | ((flattening > -2 * SLACK) & (flattening < flattest))
    return Echoes(
        points_m, image.fitted[peaks], flattening, in_place, telling, spread_rad > WIDE_RAD
    )


def repeat_m(frequencies_hz: np.ndarray) -> float:
    """The difference in path at which two echoes look alike."""
    steps_hz = np.diff(np.unique(frequencies_hz))
    return float(LIGHT_M_S / np.median(steps_hz)) if len(steps_hz) else np.inf


def misplaced(views: list[Echoes], frequencies_hz: np.ndarray) -> str | None:
    """Why the echoes are not the region's, if they are not."""
    shares = [view.power @ view.in_place / view.power.sum() for view in views if len(view.power)]
    if not shares or np.mean(shares) >= IN_PLACE:
        return None
    cause = "Check the cable delay, and that the antennas' positions are right and in metres."
    if (alias_m := repeat_m(frequencies_hz)) < ROOM_PATH_M:
        points = int(np.ptp(frequencies_hz) * ROOM_PATH_M / LIGHT_M_S) + 2
        cause = (
            f"This sweep repeats every {alias_m:.1f} m of path, so whatever moves further out in "
            f"the room appears in the region: sweep {points} points or more over this band. {cause}"
        )
    return (
        "No shape: the echoes' wavefronts come from another range than their delays give, so they "
        f"do not lie in the region. {cause}"
    )


def confirms_delay(views: list[Echoes]) -> bool:
    """Whether the echoes curve as points where they are shown. A mirror proves nothing."""
    weights = np.concatenate([view.power**0.25 for view in views])
    flattening, telling, wide = (
        np.concatenate([getattr(view, name) for view in views])
        for name in ("flattening", "telling", "wide")
    )
    if not len(weights) or abs(np.average(flattening, weights=weights)) > MEAN_SLACK:
        return False
    points = weights @ (telling & (abs(flattening) < POINT_SLACK)) / weights.sum()
    return bool(points > (WIDE_CONFIRMING if wide.all() else CONFIRMING))


def is_wide(layout: Layout, frequencies_hz: np.ndarray) -> bool:
    """Whether the surface can tell the region's centre from far away by focus alone."""
    center_m = np.array(layout.region.center_m)
    return bool(_bend_rad(layout, wavenumber(frequencies_hz), center_m).std() > WIDE_RAD)


def _bend_rad(layout: Layout, k: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """At each element, the phase by which a point's wavefront differs from a plane."""
    middle_m = layout.elements_m.mean(axis=0)
    offsets_m, range_m = layout.elements_m - middle_m, np.linalg.norm(point_m - middle_m)
    along_m = offsets_m @ (point_m - middle_m) / range_m
    return k.mean() * (np.sum(offsets_m**2, axis=1) - along_m**2) / (2 * range_m)


def _flattening(
    layout: Layout, k: np.ndarray, mixer: Mixer, field: np.ndarray, point_m: np.ndarray
) -> tuple[float, float, float]:
    """That which brings the (F, M) field to its best focus near a point, and how narrow that is.

    Narrowness is along the surface's longer side. Also returns the rms phase that 1/r puts across
    the surface.
    """
    offsets_m, bend = layout.elements_m, _bend_rad(layout, k, point_m)
    amplitude, length_m = (values[0] for values in layout.echo_paths(point_m[None]))
    shorter, longer = offsets_m[:, np.argsort(offsets_m[:, :2].std(axis=0))].T
    matched = phasors(-np.outer(k, length_m), amplitude)
    field = field * matched

    def power(near: np.ndarray, across: np.ndarray, flattenings: np.ndarray) -> np.ndarray:
        """[delay and shorter side, longer side, flattening], at offsets in resolution cells."""
        looks = (_steered(near, k) @ field)[:, None] * _steered(near, shorter)
        steered = (looks[:, :, None] * _steered(across, longer)).reshape(-1, len(bend))
        focused = steered @ phasors(np.outer(bend, flattenings))
        return abs(focused.reshape(len(near) ** 2, len(across), -1)) ** 2

    sharpness = power(NUDGES, NUDGES, FLATTENINGS)
    look, along, _ = np.unravel_index(sharpness.argmax(), sharpness.shape)
    energy: np.ndarray | float = 1.0
    if bend.std() < WIDE_RAD:
        # The patterns hear some wavefronts a little better than others, which here would decide.
        tilt = _steered(NUDGES, shorter)[look % len(NUDGES)] * _steered(NUDGES, longer)[along]
        fronts = (tilt[:, None] * phasors(np.outer(bend, FLATTENINGS))).conj()
        tones = range(0, len(k), -(-len(k) // MOST_TONES))
        energy = sum(
            (mixer.sent(t) @ (matched[t, :, None].conj() * fronts)).var(axis=0) for t in tones
        )
    best = FLATTENINGS[np.argmax(sharpness[look, along] / energy)]
    profile = power(LOOKS, ACROSS, best).sum(axis=0)
    narrowness = profile[abs(ACROSS) < 1].max() / (profile.sum() * (ACROSS[1] - ACROSS[0]))
    return float(best), float(narrowness), float(bend.std())


def _steered(cells: np.ndarray, along: np.ndarray) -> np.ndarray:
    """(cells, values) phase ramps that move a focus by so many resolution cells."""
    standard = (along - along.mean()) / (along.std() or 1)
    return phasors(np.outer(cells * 2 * np.pi / np.sqrt(12), standard))
