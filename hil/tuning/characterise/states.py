"""What each state of the elements reflects, against a metal plate, as a profile takes it."""

import numpy as np

from hil.rf.decibels import amplitude_db
from hil.rf.surface import SurfaceModel
from hil.tuning.characterise.scan import Scan

_LISTED_STATES = 16  # more make a curve
_CURVE_CODES = 65
_SPECULAR_DB = 3.0  # below the plate's peak, within which its reflection is the mirror one
_OVER_NOTHING_DB = 6.0  # by which a plate that is in place stands above the empty room


def uniform_patterns(model: SurfaceModel) -> np.ndarray:
    """The whole surface in each state, or at even steps of a long range of codes."""
    count = min(model.state_count, _CURVE_CODES)
    codes = np.linspace(0, model.state_count - 1, count).round().astype(model.code_dtype)
    return model.patterns(np.repeat(codes[:, None], model.element_count, axis=1))


def plate_is_seen(scan: Scan, column: int) -> bool:
    """Of a scan that still has both references."""
    if scan.plate is None or scan.nothing is None:
        return True
    plate, nothing = scan.plate[:, column], scan.nothing[:, column]
    if scan.coherent:  # strong leakage does no harm, since it is taken off
        beams_db = amplitude_db(np.nanmax(abs(scan.values[:, :, column] - nothing[:, None])))
        return bool(amplitude_db(np.nanmax(abs(plate - nothing))) > beams_db - 40)
    return bool(np.nanmax(amplitude_db(plate) - amplitude_db(nothing)) > _OVER_NOTHING_DB)


def reflections(scan: Scan, column: int) -> np.ndarray | str:
    """(codes, F) from a scan with the empty room taken off; or why there are none.

    A gate would cut off the elements' ringing. Echoes by way of the surface cancel in the ratio.
    """
    assert scan.states is not None and scan.plate is not None
    stop, _, traces = scan.states
    if not scan.coherent:
        return "the readings have no steady phase"
    plate_db = amplitude_db(scan.plate[:, column])
    if not plate_db[stop] > np.nanmax(plate_db) - _SPECULAR_DB:
        return "the surface and the plate mirror at different stops. Line the plate up with it"
    mirrored = -traces / scan.plate[stop]
    # No passive surface returns more than a plate, but off the mirror direction either may.
    if np.median(abs(mirrored)) > 1.2 or (len(plate_db) > 1 and stop in (0, len(plate_db) - 1)):
        return "the stops do not pass through the plate's mirror direction"
    return np.asarray(mirrored)


def profile_table(
    codes: np.ndarray, frequencies_hz: np.ndarray, values: np.ndarray
) -> tuple[str, list[str], np.ndarray]:
    """The key under a profile's [states] that takes it, the table's heading, and its rows."""
    mhz, gains_db = frequencies_hz / 1e6, amplitude_db(values)
    if len(codes) <= _LISTED_STATES:
        heading = ["mhz", *(f"{quantity}_{code}" for code in codes for quantity in ("db", "deg"))]
        pairs = np.stack([gains_db, np.angle(values, deg=True)], axis=1).reshape(-1, len(mhz))
        return "table", heading, np.vstack([mhz, pairs]).T
    phases_deg = np.degrees(np.unwrap(np.angle(values), axis=0))
    columns = np.broadcast_arrays(codes[:, None], mhz, gains_db, phases_deg)
    return "curve", ["code", "mhz", "db", "deg"], np.stack(columns, axis=-1).reshape(-1, 4)
