"""What a calibration found, in sentences for the operator."""

import numpy as np

from hil.rf.surface import SurfaceModel
from hil.tuning.calibrate.inspection import Inspection
from hil.tuning.calibrate.settling import Settling

_LISTED = 12
_POOR_FIT_DB = -10.0
_DEAD_PART = 0.8  # share of a board; its dimmest elements may be too faint to judge
_CHECK_ORDER = "Calibrate with phase and check_order = true, which has you move an antenna twice."


def findings(inspection: Inspection, settling: Settling, error_db: float) -> list[str]:
    """Faults of the surface, its profile or the bench."""
    found, order = _broken(inspection), inspection.order
    found += order.findings
    if order.is_open:
        found.append(
            "Those orders look the same from here, so a bench will refuse this calibration. "
            "Put the antennas well off centre, by different amounts across and up, and calibrate "
            "again."
        )
    elif order.is_changed:
        found.append(
            "A bench that names this calibration puts the order right. If you put it right in the "
            "profile or the mounting instead, calibrate again."
        )
    if inspection.has_geometry and order.has_direct_wave and not order.fits_geometry:
        found.append(
            "The wave comes from another direction or distance than [geometry] says. Check tx and "
            "rx there, which are in metres, and the profile's pitch."
            + (" If they are right, the order is wrong." if order.suspected else "")
        )
    states, drawn = inspection.states[inspection.centre], inspection.drawn[inspection.centre]
    if np.linalg.norm(states - drawn) > 0.4 * np.linalg.norm(drawn):
        phases = ", ".join(f"{deg:.0f}" for deg in np.angle(states / states[0], deg=True))
        found.append(
            f"The states are not as the profile says: their phases are {phases} degrees. Check its "
            "[states] and the diodes' order, or use this calibration, which allows for it."
        )
    if settling.bounds_s and settling.bounds_s[1]:
        least_ms, most_ms = (1e3 * bound_s for bound_s in settling.bounds_s)
        span = f"{least_ms:.3g} to {most_ms:.3g}" if least_ms else f"up to {most_ms:.3g}"
        found.append(
            f"The surface needs {span} ms longer to settle than its "
            "driver waits. "
            f"Add {most_ms:.3g} ms to `settling` under [surface]."
        )
    if error_db > _POOR_FIT_DB:
        found.append(
            f"The fit is poor: its error on other patterns is {error_db:.1f} dB. Raise the power, "
            "narrow the IF bandwidth, keep the room still, or lower reference_every."
        )
    return found


def limits(inspection: Inspection, settling: Settling, model: SurfaceModel) -> list[str]:
    """What this calibration could not check."""
    notes, order = [], inspection.order
    if order.unchecked:
        advice = _CHECK_ORDER
        if not order.has_direct_wave:
            advice = "No one wave stands out from the echoes."
        elif inspection.was_moved:
            advice = "The antenna's moves did not settle it. Start nearer the surface's normal."
        doubt = (
            f"[geometry] would fit: {', or '.join(order.suspected)}. " if order.suspected else ""
        )
        notes.append(
            f"These orders of the elements are not ruled out: {', '.join(order.unchecked)}. "
            f"{doubt}{advice}"
        )
    unseen = "their mean and their common scale"
    if model.state_count == 2:
        unseen = "the gain and phase of one against the other"
    notes.append(
        f"A link shows only differences between the states, so the profile is believed for {unseen}"
        ". To measure them, run [characterise] with plate = true."
    )
    if inspection.model.state_count < model.state_count:
        notes.append(
            f"{inspection.model.state_count} of the {model.state_count:,} codes were measured. "
            "Between them, the profile's curve is corrected by interpolation."
        )
    if model.layers > 1:
        notes.append(
            "Both polarisations were switched together, and only that of the antennas was seen. "
            "The other is taken to behave alike."
        )
    if not inspection.is_clear:
        notes.append(
            f"Wavefronts explain only {inspection.explained:.0%} of the field, so each element "
            "keeps its drawn gain, and a dead one may pass for a fade. Reduce echoes or noise."
        )
    if inspection.cable_delay_s is None:
        notes.append(
            "The cable delay needs phase, a sweep whose step is fine enough for the whole path, "
            "and a clear wave that fits [geometry], which is in metres."
        )
    if settling.bounds_s is None:
        notes.append("The signal was too weak to follow the settling.")
    return notes


def _broken(inspection: Inspection) -> list[str]:
    model = inspection.model
    kinds = inspection.broken[model.group_of]
    found = []
    for board in np.unique(model.board_of):
        here = model.board_of == board
        if np.mean(kinds[here] == 1) >= _DEAD_PART:
            found.append(f"Board {board} is dead. Check its supply and connectors.")
            kinds = np.where(here, 0, kinds)
    for kind, taken in enumerate(inspection.failures[1:], 1):
        if places := np.argwhere(kinds.reshape(model.shape) == kind).tolist():
            fault = "Dead or stuck in one state"
            if kind > 1:
                fault = f"A stuck diode, so that the states act as {', '.join(map(str, taken))}"
            listed = ", ".join(f"({row}, {column})" for row, column in places[:_LISTED])
            more = f" and {len(places) - _LISTED} more" if len(places) > _LISTED else ""
            found.append(f"{fault}, at (row, column) from 0: {listed}{more}.")
    if kinds.any():
        found.append(
            "Check those elements' diodes and joints. Until then, patterns allow for them."
        )
    return found
