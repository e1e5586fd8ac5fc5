"""The [calibrate] job: measure random patterns, fit the link, and inspect the surface."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pydantic import Field

from hil.bench.bench import Bench
from hil.bench.readings import is_decibels
from hil.campaign.job import Job, Plan
from hil.campaign.session import Session
from hil.errors import InputError
from hil.files.settings import Place, suggest
from hil.rf.calibration import MeasuredLink, layout_of, stored
from hil.rf.decibels import amplitude_db, amplitude_of, power_db
from hil.rf.surface import SurfaceModel
from hil.tuning.calibrate import moves, settling
from hil.tuning.calibrate.affine import AffineFit, unknowns
from hil.tuning.calibrate.findings import findings, limits
from hil.tuning.calibrate.inspection import Inspection, drawn_states
from hil.tuning.calibrate.neighbour_term import NeighbourTerm, fit_neighbours
from hil.tuning.calibrate.probing import Probing
from hil.tuning.control_lines import Lines
from hil.tuning.spectrum import NoSignal, Spectrum

MAX_UNKNOWNS = 12_500  # 64 x 64 at 2 bits
MAX_VALUES = 30_000_000  # patterns times frequencies
MAX_POWER_ENTRIES = 200_000_000  # patterns times unknowns, which a fit without phase holds twice
_ALL_STATES, _SOME_STATES = 16, 8  # up to the first, all are measured; of more, the second
_TRIALS = 16  # patterns from which the reference is chosen


@dataclass(frozen=True)
class _Schedule:
    surface: str
    model: SurfaceModel  # as drawn, with the states to measure
    codes: np.ndarray  # of those
    spectrum: Spectrum
    coherent: bool
    fitted: int
    held_out: int
    every: int
    moved: int  # patterns after each move of an antenna


class Calibrate(Job):
    patterns: int | None = Field(None, ge=1, le=1_000_000)  # to fit; a tenth more is held out
    reference_every: int | None = Field(None, ge=1)
    use_phase: bool = True
    check_order: bool = False
    states: int | None = Field(None, ge=2, le=_ALL_STATES)
    surface: str | None = None
    reading: str | None = None
    seed: int = Field(0, ge=0)

    def prepare(self, bench: Bench, place: Place) -> Plan:
        name = self._surface(bench, place)
        # The drawing, even where the bench names an earlier calibration.
        whole = bench.surfaces[name].model
        usual = _ALL_STATES if whole.state_count <= _ALL_STATES else _SOME_STATES
        try:
            model, codes = whole.coarse(self.states or usual)
        except InputError as error:
            raise place.error(str(error)) from None
        spectrum = Spectrum.named(bench, self.reading, model.frequency_hz, place.within("reading"))
        reading, hertz = spectrum.reading, spectrum.frequencies_hz
        if reading.scalar and not (is_decibels(reading.unit) or reading.unit.endswith("W")):
            raise place.within("reading").error(f"this needs a power, which {reading.unit} is not.")
        model.check_band(hertz)
        coherent = self.use_phase and spectrum.phase != "none"
        size = unknowns(int(model.group_of.max()) + 1, model.state_count)
        count = self._count(model.name, size, coherent, len(hertz), place)
        held_out = max(count // 10, 24)
        every = self.reference_every or (2 if coherent and spectrum.phase == "drifting" else 16)
        moved = self._moved(bench, name, spectrum, coherent, place.within("check_order"))
        batches = [count + held_out] + [moved] * bool(moved) * len(moves.moves_for(model))
        schedule = _Schedule(name, model, codes, spectrum, coherent, count, held_out, every, moved)
        return Plan(
            partial(self._run, schedule),
            _TRIALS + settling.POINTS + sum(n - (-n // every) + 1 for n in batches),
            other_time_s=settling.WAITING_S,
            other_bytes=8 * model.element_count * (model.state_count + 2) * len(hertz),
            facts={"unknowns": size, "fitted": count, "held_out": held_out},
        )

    def _surface(self, bench: Bench, place: Place) -> str:
        names = list(bench.surfaces)
        if self.surface is None and len(names) > 1:
            raise place.error(f'say which surface to calibrate, as in surface = "{names[0]}".')
        if self.surface not in (None, *names):
            advice = suggest(self.surface or "", names)
            raise place.within("surface").error(f'there is no surface "{self.surface}". {advice}')
        return self.surface or names[0]

    def _count(self, name: str, size: int, coherent: bool, frequencies: int, place: Place) -> int:
        least, usual = (size * 5 // 4 + 8, 3 * size) if coherent else (6 * size + 8, 10 * size)
        count = self.patterns or max(usual, 96)
        if count < least:
            raise place.within("patterns").error(
                f"{name} has {size} unknowns, which need at least {least} patterns"
                f"{'' if coherent else ' without phase'}."
            )
        if size > MAX_UNKNOWNS or (not coherent and count * size > MAX_POWER_ENTRIES):
            raise place.error(
                f"{size:,} unknowns and {count:,} patterns are past the limit. "
                "Calibrate one board at a time, or fewer `states`."
            )
        if count * frequencies > MAX_VALUES:
            raise place.error(
                f"patterns times frequencies is past the limit of {MAX_VALUES:,}. "
                "Sweep fewer points."
            )
        return count

    def _moved(
        self, bench: Bench, surface: str, spectrum: Spectrum, coherent: bool, place: Place
    ) -> int:
        if not self.check_order:
            return 0
        if not coherent:
            raise place.error("this needs phase: by amplitude, a half turn looks like none.")
        firsts = next(iter(bench.surfaces)), next(iter(bench.readings))
        if bench.stand_in and (surface, spectrum.reading.name) != firsts:
            raise place.error("the simulator moves only the first antenna, for the first surface.")
        try:
            bench.check_prompt(*moves.PUT_BACK)
        except InputError as error:
            raise place.error(str(error)) from None
        return moves.PATTERNS * len(np.unique(bench.surfaces[surface].model.board_of))

    def _run(self, plan: _Schedule, session: Session) -> None:
        model, rng = plan.model, np.random.default_rng(self.seed)
        probing = Probing(session, plan.surface, plan.codes, plan.spectrum, plan.coherent)
        lines = Lines([model], plan.spectrum.frequencies_hz)
        trials = model.random_patterns(_TRIALS, rng)
        levels = probing.levels(trials, "trial").sum(axis=1)
        pair = trials[[levels.argmax(), levels.argmin()]]
        settled = settling.measure_settling(probing, pair)
        steady = partial(probing.steady, reference=pair[0], every=plan.every, wait_s=settled.wait_s)
        patterns = model.random_patterns(plan.fitted + plan.held_out, rng)
        # Spread through the run, so that their error includes whatever drift remains.
        held = rng.permutation(len(patterns)) < plan.held_out
        values, references, gains = steady(patterns, np.where(held, "held-out", "fit"))
        session.rf_off()

        choices = lines.choices([patterns])
        fit = AffineFit(choices[~held], values[~held], model.state_count, plan.coherent)
        link, term = fit_neighbours(
            fit, fit.first(), model, drawn_states(model, lines.frequencies_hz)
        )
        save_fit = partial(_save_fit, session, values, held, references, gains, settled)
        error_db = save_fit(link.predict(choices[held]) + term.predict(choices[held]))
        repeats = 1.3 * references.var(axis=0, ddof=1).sum()
        if not values.var(axis=0).sum() > repeats and error_db > -1:
            raise NoSignal(model.name)

        moved = {}
        for move in moves.moves_for(model) if plan.moved else []:
            session.prompt(move.request, move.action)
            patterns = model.random_patterns(plan.moved, rng)
            moved[move.axis] = lines.choices([patterns]), steady(patterns, np.array("moved"))[0]
        if moved:
            session.prompt(*moves.PUT_BACK)

        bench = session.bench
        geometry = bench.geometry_of(plan.surface, plan.spectrum.reading.receiver)
        antennas_m = np.array([geometry.tx, geometry.rx]) if geometry.tx and geometry.rx else None
        whole = bench.surfaces[plan.surface]
        inspect = partial(
            Inspection,
            model,
            lines.frequencies_hz,
            coherent=plan.coherent,
            antennas_m=antennas_m,
            moved=moved,
            codes=plan.codes if model.state_count < whole.model.state_count else None,
        )
        seen = inspect(link)
        # Who is beside whom, and which of them switch, is known only now.
        if seen.order.is_changed or (
            term.terms.any() and (seen.link is not link or seen.broken.any())
        ):
            placed = replace(model, positions_m=seen.order.positions_m())
            link, term = fit_neighbours(
                fit, seen.link, placed, seen.drawn, seen.acts_as, seen.lighting()
            )
            error_db = save_fit(link.predict(choices[held]) + term.predict(choices[held]))
            seen = inspect(link)
        _save_link(session, plan, seen, term)
        _save_surface(session, plan, seen, term)
        # Last in the summary, where a terminal leaves it in view.
        verdict = {
            "not_checked": limits(seen, settled, whole.model),
            "findings": findings(seen, settled, error_db),
        }
        session.save("verdict", verdict)


def _save_fit(
    session: Session,
    values: np.ndarray,
    held: np.ndarray,
    references: np.ndarray,
    gains: np.ndarray,
    settled: settling.Settling,
    predicted: np.ndarray,
) -> float:
    """Returns the error on held-out patterns, against the part of the signal that they change."""
    measured, predicted = values[held], predicted if np.iscomplexobj(values) else abs(predicted)
    varying_db = power_db(values.var(axis=0).mean())
    error_db = float(power_db(np.mean(abs(measured - predicted) ** 2)) - varying_db)
    levels_db = amplitude_db([measured, predicted])
    summary = {
        "held_out": len(measured),
        "error_db": error_db,
        "repeat_error_db": power_db(references.var(axis=0, ddof=1).mean()) - varying_db,
        "median_level_error_db": np.median(abs(levels_db[0] - levels_db[1])),
        "drift_db": np.ptp(amplitude_db(gains)),
        "drift_deg": np.ptp(np.degrees(np.unwrap(np.angle(gains)))),
        "extra_settling_s": settled.bounds_s,
    }
    arrays = {
        "levels_db": levels_db[..., values.shape[1] // 2],
        "settling_s": settled.times_s,
        "settling_remaining": settled.remaining,
    }
    session.save("fit", summary, arrays)
    return error_db


def _save_link(session: Session, plan: _Schedule, seen: Inspection, term: NeighbourTerm) -> None:
    model, hertz, source = plan.model, seen.frequencies_hz, session.bench.source
    delay_s = seen.delay_s or 0.0
    to_s21 = np.exp(2j * np.pi * hertz * delay_s)
    if (
        plan.spectrum.reading.unit in ("sqrt(mW)", "dBm")
        and source
        and source.power_dbm is not None
    ):
        to_s21 /= amplitude_of(source.power_dbm)
    sizes = np.bincount(model.group_of)

    def of_elements(of_lines: np.ndarray) -> np.ndarray:
        """(F, G, ...) to (elements, ..., F)."""
        shared = (np.moveaxis(of_lines, 0, -1).T / sizes).T
        return (shared * to_s21)[model.group_of].astype(np.complex64)

    static = (seen.link.static - term.terms @ term.mean) * to_s21
    each = of_elements(seen.link.contributions)
    link = MeasuredLink(model.name, model.positions_m, hertz, static, each, delay_s)
    if term.terms.any():
        link = replace(
            link,
            neighbour_terms=term.terms,
            positions_m=seen.order.positions_m(),
            field=of_elements(term.field),
            mean_reflections=term.states.T[term.acts_as].mean(axis=1)[model.group_of].astype("c8"),
        )
    session.save("link", {}, stored(link))


def _save_surface(session: Session, plan: _Schedule, seen: Inspection, term: NeighbourTerm) -> None:
    model = plan.model
    maps = {"field": seen.field[seen.centre], "expected": seen.expected[0], "broken": seen.broken}
    maps = {name: of_lines[model.group_of].reshape(model.shape) for name, of_lines in maps.items()}
    session.save("maps", {}, maps | {"frequency_hz": seen.frequencies_hz[seen.centre]})
    measured = term.terms if term.differs_from(model.neighbour_terms) else None
    terms = np.array(model.neighbour_terms or (0j, 0j)) if measured is None else measured
    summary = {
        "surface": plan.surface if len(session.bench.surfaces) > 1 else None,
        "used_phase": plan.coherent,
        "explained_by_wavefronts": seen.explained,
        "broken_elements": int((seen.broken[model.group_of] > 0).sum()),
        "order_changed": seen.order.is_changed,
        "neighbours": dict(zip("xy", np.c_[terms.real, terms.imag].round(3).tolist(), strict=True)),
        "cable_delay_s": seen.cable_delay_s,
        "delay_repeats_s": None if seen.cable_delay_s is None else seen.delay_span_s,
    }
    layout = layout_of(session.bench.surfaces[plan.surface].describe())
    session.save("calibration", summary, stored(seen.calibration(layout, measured)))
