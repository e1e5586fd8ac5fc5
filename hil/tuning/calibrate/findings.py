"""What a calibration found, in sentences for the operator."""

import numpy as np

from hil.tuning.calibrate import elements
from hil.tuning.calibrate.inspection import Inspection
from hil.tuning.calibrate.settling import Settling

_LISTED = 12
_POOR_FIT_DB = -10.0
_DEAD_PART = 0.8  # share of a board; its dimmest elements may be too faint to judge
_OFF_CENTRE = "Put the antennas well off centre, by different amounts across and up."


def findings(inspection: Inspection, settling: Settling, error_db: float) -> list[str]:
    """Faults of the surface, its profile or the bench."""
    found = _broken(inspection)
    found += inspection.order.findings
    if inspection.order.is_open:
        found.append(
            "Those orders look the same from here, so a bench will refuse this calibration. "
            f"{_OFF_CENTRE} Then calibrate again."
        )
    elif inspection.order.findings:
        found.append("If you change the profile or move a board, calibrate again.")
    states, drawn = inspection.states[inspection.centre], inspection.drawn[inspection.centre]
    if np.linalg.norm(states - drawn) > 0.4 * np.linalg.norm(drawn):
        phases = ", ".join(f"{deg:.0f}" for deg in np.angle(states / states[0], deg=True))
        found.append(f"The states are not as the profile says: their phases are {phases} degrees.")
    if settling.bounds_s and settling.bounds_s[1]:
        least_ms, most_ms = (1e3 * bound_s for bound_s in settling.bounds_s)
        found.append(
            f"The surface needs {least_ms:.3g} to {most_ms:.3g} ms longer to settle than its "
            "driver waits, so other campaigns would pair traces with the wrong pattern. "
            f"Add {most_ms:.3g} ms to `settling` under [surface]."
        )
    if error_db > _POOR_FIT_DB:
        found.append(
            f"The fit is poor: its error on other patterns is {error_db:.1f} dB. Raise the power, "
            "narrow the IF bandwidth, keep the room still, or lower reference_every."
        )
    return found


def limits(inspection: Inspection, settling: Settling, has_geometry: bool) -> list[str]:
    """What this calibration could not check."""
    notes = []
    if unchecked := inspection.order.unchecked:
        advice = _OFF_CENTRE
        if not inspection.order.has_direct_wave:
            advice = "No one wave stands out from the echoes."
        notes.append(
            f"These faults of the profile would look the same from here: {', '.join(unchecked)}. "
            + (advice if has_geometry else "Give tx and rx under [geometry].")
        )
    if not inspection.is_clear:
        notes.append(
            f"Wavefronts explain only {inspection.explained:.0%} of the field, so each element "
            "keeps its drawn gain, and a dead one may pass for a fade. Reduce echoes or noise."
        )
    if inspection.cable_delay_s is None:
        notes.append("The cable delay needs phase, a sweep, [geometry] and a clear direct wave.")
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
    for kind, taken in enumerate(elements.failures(model.state_count)[1:], 1):
        if places := np.argwhere(kinds.reshape(model.shape) == kind).tolist():
            fault = "Dead or stuck in one state"
            if kind > 1:
                fault = f"A stuck diode, so that the states act as {', '.join(map(str, taken))}"
            listed = ", ".join(f"({row}, {column})" for row, column in places[:_LISTED])
            more = f" and {len(places) - _LISTED} more" if len(places) > _LISTED else ""
            found.append(f"{fault}, at (row, column) from 0: {listed}{more}.")
    return found
