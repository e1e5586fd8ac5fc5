"""Which objects a bench can see, from its receiver's measured noise and the radar equation."""

from typing import Any

import numpy as np

from hil.bench.bench import Bench
from hil.rf.decibels import power_db
from hil.rf.propagation import LIGHT_M_S
from hil.rf.scattering import Layout

TRACES = 8  # that measure the noise
ANTENNA_GAIN = 10.0  # of the transmitter's horn, as a ratio; the receiver's antenna is taken as 1
ELEMENT_GAIN = 8.0  # of a cos^3 pattern
# Echo over noise in one value, from which the self-check passes and outlines come out, in dB.
DETECTED_DB, OUTLINED_DB = -5.0, 15.0
# Radar cross-sections in square metres: pi r^2 for a metal ball, and the usual figure for a person.
OBJECTS = {"a 10 cm metal ball": 0.0079, "a 30 cm metal ball": 0.071, "a person or a chair": 1.0}


def visibility(bench: Bench, layout: Layout) -> dict[str, Any]:
    """With RF off, a trace is the receiver's noise alone."""
    receiver, traces = bench.receiver, []
    for _ in range(TRACES if receiver.sweep_time_s < 1 else 2):
        receiver.acquire()
        traces.append(np.atleast_2d(receiver.fetch())[0])
    noise = float(np.var(traces, axis=0, ddof=1).mean())
    if not noise > 0:
        return {"sees": "not known: with RF off this receiver's traces do not vary"}
    # The empty room is subtracted, which doubles the noise.
    margin_db = float(power_db(echo_power(bench, layout) / (2 * noise)))
    verdicts = []
    for name, section_m2 in OBJECTS.items():
        over_db = margin_db + float(power_db(section_m2))
        verdict = "too faint" if over_db < DETECTED_DB else "position only"
        verdicts.append(
            f"{name}: {'shape' if over_db > OUTLINED_DB else verdict} ({over_db:+.0f} dB)"
        )
    return {
        "noise_db": round(float(power_db(noise)), 1),
        "least_cross_section_m2": float(f"{10 ** ((DETECTED_DB - margin_db) / 10):.2g}"),
        "sees": "; ".join(verdicts) + ". For a 10 dBi transmitting horn, and no cable loss.",
    }


def echo_power(bench: Bench, layout: Layout) -> float:
    """Mean |S21|^2 under random patterns, of one square metre at the region's centre."""
    model, centre_hz = bench.model, float(bench.receiver.frequencies_hz.mean())
    patterns = model.random_patterns(32, np.random.default_rng(0))
    switched = model.reflection(patterns, centre_hz)[..., 0].var(axis=0)
    paths = (
        layout.echo_paths(np.array([layout.region.center_m]))[0][0] * layout.feed(centre_hz)[:, 0]
    )
    constant = (
        (LIGHT_M_S / centre_hz) ** 2 * ELEMENT_GAIN * np.prod(model.pitch_m) / (4 * np.pi) ** 4
    )
    return float(ANTENNA_GAIN * constant * (switched @ abs(paths) ** 2))
