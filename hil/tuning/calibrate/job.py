"""The [calibrate] job: measure random patterns, fit the link, and inspect the surface."""

from functools import partial

import numpy as np
from pydantic import Field

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan
from hil.campaign.session import Session
from hil.errors import DeviceError
from hil.files.settings import Place
from hil.rf import drift
from hil.rf.calibration import MeasuredLink, layout_of, stored
from hil.tuning.calibrate import settling
from hil.tuning.calibrate.affine import Affine, fit_affine, unknowns
from hil.tuning.calibrate.findings import findings, limits
from hil.tuning.calibrate.inspection import Inspection
from hil.tuning.control_lines import Lines
from hil.tuning.readings import Readings, decibels

MAX_UNKNOWNS = 12_500  # 64 x 64 at 2 bits
MAX_VALUES = 30_000_000  # patterns times frequencies
MAX_POWER_ENTRIES = 200_000_000  # patterns times unknowns, which a fit without phase holds twice
_TRIALS = 16  # patterns from which the reference is chosen
_TRIAL_WAIT_S = 0.05
_BLOCK = 256


class Calibrate(Job):
    patterns: int | None = Field(None, ge=1, le=1_000_000)  # to fit; a tenth more is held out
    reference_every: int | None = Field(None, ge=1)
    use_phase: bool = True
    seed: int = Field(0, ge=0)

    def prepare(self, bench: Bench, place: Place) -> Plan:
        readings, model = Readings(bench.receiver), bench.surface.model
        coherent = self.use_phase and readings.phase != "none"
        size = unknowns(int(model.group_of.max()) + 1, model.state_count)
        least, usual = (size * 5 // 4 + 8, 3 * size) if coherent else (6 * size + 8, 10 * size)
        count = self.patterns or max(usual, 96)
        if count < least:
            raise place.within("patterns").error(
                f"{model.name} has {size} unknowns, which need at least {least} patterns"
                f"{'' if coherent else ' without phase'}."
            )
        if size > MAX_UNKNOWNS or (not coherent and count * size > MAX_POWER_ENTRIES):
            raise place.error(
                f"{size:,} unknowns and {count:,} patterns are past the limit. "
                "Calibrate one board at a time."
            )
        if count * len(readings.frequencies_hz) > MAX_VALUES:
            raise place.error(
                f"patterns times frequencies is past the limit of {MAX_VALUES:,}. "
                "Sweep fewer points."
            )
        held_out = max(count // 10, 24)
        every = self.reference_every or (2 if coherent and readings.phase == "drifting" else 16)
        references = -(-(count + held_out) // every) + 1
        return Plan(
            partial(self._run, readings, coherent, count, held_out, every),
            _TRIALS + settling.POINTS + count + held_out + references,
            other_time_s=settling.WAITING_S + _TRIALS * _TRIAL_WAIT_S,
            other_bytes=8 * model.element_count * model.state_count * len(readings.frequencies_hz),
            facts={"unknowns": size, "fitted": count, "held_out": held_out},
        )

    def _run(
        self,
        readings: Readings,
        coherent: bool,
        count: int,
        held_out: int,
        every: int,
        session: Session,
    ) -> None:
        # The drawing, even where the bench names an earlier calibration.
        model, rng = session.bench.surface.model, np.random.default_rng(self.seed)
        trials = model.random_patterns(_TRIALS, rng)
        levels = abs(settling.measure_settled(session, trials, "trial", _TRIAL_WAIT_S)).sum(axis=1)
        pair = trials[[levels.argmax(), levels.argmin()]]
        settled = settling.measure_settling(session, pair)
        patterns = model.random_patterns(count + held_out, rng)
        # Spread through the run, so that their error includes whatever drift remains.
        held = rng.permutation(len(patterns)) < held_out
        sequence, is_reference = drift.interleave(patterns, pair[0], every)
        tags = np.full(len(sequence), drift.REFERENCE, "U12")
        tags[~is_reference] = np.where(held, "held-out", "fit")
        wait_s = settled.bounds_s[1] if settled.bounds_s else 0.0
        values = _measure(session, readings, sequence, tags.tolist(), wait_s)
        session.rf_off()

        values = values if coherent else abs(values)
        steps = np.arange(len(values))
        gains = drift.drift(values[is_reference], steps[is_reference], steps)
        values = values / (gains if coherent else gains.real)[:, None].astype(values.dtype)
        references, values = values[is_reference], values[~is_reference]
        choices = Lines(model, readings.frequencies_hz).choices(patterns)
        link = fit_affine(choices[~held], values[~held], model.state_count, coherent)
        predicted = link.predict(choices[held])
        predicted = predicted if coherent else abs(predicted)
        error_db = _save_fit(session, values, values[held], predicted, references, gains, settled)
        if (
            not values.var(axis=0).sum() > 1.3 * references.var(axis=0, ddof=1).sum()
            and error_db > -1
        ):
            raise DeviceError(
                f"{model.name}: patterns change the signal no more than noise does. Check its "
                "supply and the antennas' aim, raise the power, or narrow the IF bandwidth."
            )
        _save_surface(session, readings, link, coherent, settled, error_db)


def _measure(
    session: Session, readings: Readings, patterns: np.ndarray, tags: list[str], wait_s: float
) -> np.ndarray:
    if wait_s:
        blocks = (
            settling.measure_settled(session, pattern[None], tag, wait_s)
            for pattern, tag in zip(patterns, tags, strict=True)
        )
    else:
        blocks = (
            np.array(list(session.stream(patterns[i : i + _BLOCK], tags[i : i + _BLOCK])))
            for i in range(0, len(patterns), _BLOCK)
        )
    return np.concatenate([readings.values(traces) for traces in blocks])


def _save_fit(
    session: Session,
    values: np.ndarray,
    measured: np.ndarray,
    predicted: np.ndarray,
    references: np.ndarray,
    gains: np.ndarray,
    settled: settling.Settling,
) -> float:
    """Returns the error on held-out patterns, against the part of the signal that they change."""
    error, varying = np.mean(abs(measured - predicted) ** 2), values.var(axis=0).mean()
    levels_db = 20 * np.log10(abs(np.array([measured, predicted])) + 1e-30)
    gain_db, phase_deg = 20 * np.log10(abs(gains)), np.degrees(np.unwrap(np.angle(gains)))
    summary = {
        "held_out": len(measured),
        "error_db": decibels(error) - decibels(varying),
        "repeat_error_db": decibels(references.var(axis=0, ddof=1).mean()) - decibels(varying),
        "median_level_error_db": float(np.median(abs(levels_db[0] - levels_db[1]))),
        "drift_db": float(np.ptp(gain_db)),
        "drift_deg": float(np.ptp(phase_deg)),
        "extra_settling_s": settled.bounds_s,
    }
    arrays = {
        "levels_db": levels_db[..., values.shape[1] // 2],
        "settling_s": settled.times_s,
        "settling_remaining": settled.remaining,
    }
    session.save("fit", summary, arrays)
    return decibels(error) - decibels(varying)


def _save_surface(
    session: Session,
    readings: Readings,
    link: Affine,
    coherent: bool,
    settled: settling.Settling,
    error_db: float,
) -> None:
    bench, hertz = session.bench, readings.frequencies_hz
    model, geometry = bench.surface.model, bench.geometry
    antennas_m = np.array([geometry.tx, geometry.rx]) if geometry.tx and geometry.rx else None
    seen = Inspection(model, hertz, link, coherent, antennas_m)
    sizes = seen.lines.sizes[model.group_of]

    delay_s = seen.delay_s or 0.0
    to_s21 = np.exp(2j * np.pi * hertz * delay_s)
    if bench.receiver.unit == "sqrt(mW)" and bench.source and bench.source.power_dbm is not None:
        to_s21 /= 10 ** (bench.source.power_dbm / 20)
    each = seen.link.contributions.transpose(1, 2, 0)[model.group_of] / sizes[:, None, None]
    static, contributions = seen.link.static * to_s21, (each * to_s21).astype(np.complex64)
    twin = MeasuredLink(model.name, model.positions_m, hertz, static, contributions, delay_s)
    session.save("link", {}, stored(twin))

    maps = {"field": seen.field[seen.centre], "expected": seen.expected[0], "broken": seen.broken}
    maps = {name: of_lines[model.group_of].reshape(model.shape) for name, of_lines in maps.items()}
    session.save("maps", {}, maps | {"frequency_hz": hertz[seen.centre]})
    summary = {
        "used_phase": coherent,
        "explained_by_wavefronts": seen.explained,
        "broken_elements": int((seen.broken[model.group_of] > 0).sum()),
        "cable_delay_s": seen.cable_delay_s,
        "delay_repeats_s": None if seen.cable_delay_s is None else seen.delay_span_s,
    }
    calibration = seen.calibration(layout_of(bench.surface.describe()))
    session.save("calibration", summary, stored(calibration))
    # Last in the summary, where a terminal leaves it in view.
    verdict = {
        "not_checked": limits(seen, settled, antennas_m is not None),
        "findings": findings(seen, settled, error_db),
    }
    session.save("verdict", verdict)
