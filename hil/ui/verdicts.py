"""What a run found, whether to trust it and what to do next, from the results that it stored.

A report opens with this, and the console shows it when a run ends. Nothing here draws or solves.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hil.campaign.store.records import DAMAGE
from hil.campaign.store.runfile import Run
from hil.rf.decibels import FLOOR_DB, LEVEL_UNITS, power_of

_ENDINGS = {"stopped": "was stopped", "failed": "failed", "unfinished": "is going on or was killed"}
_NO_GAIN_DB = 0.05
_SELDOM_HEARD = 0.5  # of a beam run's frames


@dataclass(frozen=True)
class Verdict:
    """Full sentences for the operator."""

    found: str
    trust: str = ""
    next: str = ""
    needs_attention: bool = False


def _joined(sentences: Iterable[object]) -> str:
    return " ".join(str(sentence) for sentence in sentences if sentence)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def typed_name(run: Run) -> str:
    """As it goes in a command."""
    return f'"{run.path.name}"' if " " in run.path.name else run.path.name


def with_standing(run: Run, job: Verdict) -> Verdict:
    """A job's verdict, with whether the run itself is whole and sound."""
    events, pairing = run.events, run.summaries.get("pairing", {}).get("checked")
    doubts = [*run.warnings, *(e["text"] for e in events if e["kind"] in (DAMAGE, "pairing"))]
    faults, stand_in = Counter(e["kind"] for e in events)["fault"], run.header["stand_in"]
    whole, next_step = "The run finished.", job.next
    if run.status != "finished":
        total = f" of its {total:,} points" if (total := run.header["total"]) else ""
        whole = (
            f"This run is partial: it {_ENDINGS.get(run.status, run.status)} after "
            f"{f'{len(run):,}{total}' if total else counted(len(run), 'point')}, and this page "
            f"describes those alone. {run.cause}"
        ).strip()
        carry_on = f"carry on with: hil resume {typed_name(run)}"
        if run.header["campaign_path"] is None:
            carry_on = "run its script again with resume=True."
        next_step = f"{'Put that right, then' if run.cause else 'To finish it,'} {carry_on}"
        if run.status == "stopped" and not total and job.next:  # it may have had no other end
            next_step = f"{job.next}\nOr {carry_on}"
    trust = [
        stand_in and f"The data are from a {stand_in['kind']}, and not from real devices.",
        whole,
        job.trust,
        *doubts,
        faults and f"It met {counted(faults, 'fault')}: see the events at the end.",
        pairing and pairing.replace("Not checked,", "No trace was checked against its pattern,"),
    ]
    troubled = job.needs_attention or bool(doubts) or run.status != "finished"
    return Verdict(job.found, _joined(trust), next_step, troubled)


def calibration(run: Run) -> Verdict:
    found, kept = run.summaries.get("verdict"), run.result("calibration")
    if not (found and kept):
        return Verdict("There is no calibration yet, so no bench can use this run.")
    fit, limits = run.summaries["fit"], len(found["not_checked"])
    trust = (
        f"On patterns that were not fitted, the model's error is {fit['error_db']:.1f} dB, against "
        f"{fit['repeat_error_db']:.1f} dB between repeats of one."
    )
    trust += f" It could not check {counted(limits, 'thing')}: see below." if limits else ""
    where = "above the bench file's first table"
    if len(run.models) > 1:
        where = f"in the bench file's [[surface]] table of {kept.summary['surface']}"
    next_step = f'To use it, put calibration = "{run.path.name}" {where}.'
    if found["findings"]:
        next_step = f"Deal with the findings first. {next_step}"
    if kept.arrays["order_is_open"]:
        next_step = "A bench refuses this calibration. Do as the findings say, and calibrate again."
    text = _joined(found["findings"]) or "No fault was found, among those that it could check."
    return Verdict(text, trust, next_step, bool(found["findings"]))


def is_level(unit: str) -> bool:
    return unit.lower().startswith("db")


def optimised_unit(run: Run) -> str:
    units = run.summaries["optimise"].get("units", {})
    return next(iter(units.values()), None) or LEVEL_UNITS.get(run.header["unit"], "dB")


def optimised_text(level_db: float, unit: str) -> str:
    """A search keeps every reading in decibels, even a throughput."""
    if is_level(unit):
        return f"{level_db:.1f} {unit}"
    return f"{float(power_of(level_db)) if level_db > FLOOR_DB else 0:.4g} {unit}"


def optimisation(run: Run) -> Verdict:
    if (result := run.result("optimise")) is None:
        return Verdict("The search has not finished, and no pattern is chosen yet.")
    (summary, arrays), settings, unit = result, run.header["settings"], optimised_unit(run)
    remedy = (
        "Check the surface's supply and the antennas' aim, raise the power, or give a larger "
        "budget."
    )
    if not summary.get("above_noise", True):
        found = "Nothing is shown: the readings differ no more than noise could make them."
        return Verdict(found, "", remedy, True)
    names = " and ".join(summary["readings"]) if "readings" in summary else ""
    whats = {None: "The link", "min": "The weakest reading", "sum": "The sum of the readings"}
    what = whats.get(settings.get("combine"), "Your score") + (f" ({names})" if names else "")
    band = " to ".join(f"{hz / 1e9:.6g}" for hz in summary["frequencies_hz"])
    least_gain = _NO_GAIN_DB if settings.get("combine") in whats else 0.0  # else in the user's unit
    scores, start = arrays.get("scores"), summary["start"]
    if scores is not None and scores[-1] < scores[int(arrays["baseline"])] + least_gain:
        found = f"At {band} GHz, {summary['method']} found nothing better than {start}."
        return Verdict(found, "", remedy, True)
    found = (
        f"{what} was {'nulled' if summary['goal'] == 'null' else 'maximised'} at {band} GHz. It "
        f"reads {optimised_text(summary['level_db'], unit)}, against "
        f"{optimised_text(summary['start_db'], unit)} with {start}."
    )
    trust = "That is a fresh measurement of the chosen pattern"
    trust += ", and stands out from the noise." if "above_noise" in summary else "."
    next_step = "The pattern was left on the board, and the report gives it as a row of a file."
    if summary.get("rich_scattering"):
        next_step += " Echoes or noise outweigh any few wavefronts: a larger budget may gain more."
    return Verdict(found, trust, next_step)


def patterns(summary: Mapping[str, Any]) -> Verdict:
    """Of a characterisation's summary."""
    # Noise has a level too, but no position.
    beams = [b for b in summary["beams"] if b.get("peak_deg", b.get("peak_m", 0)) is not None]
    found = f"A lobe stands out in {len(beams):,} of {counted(len(summary['beams']), 'beam')}."
    for key, words in (
        ("peak_deg", "Peaks at {}°."),
        ("peak_m", "Peaks at {} m."),
        ("beamwidth_deg", "Beamwidths are {}°."),
        ("sidelobe_db", "The highest side lobes are {} dB."),
    ):
        if values := [beam[key] for beam in beams if beam.get(key) is not None]:
            ends = (f"{end:z.{3 if '_m' in key else 1}f}" for end in (min(values), max(values)))
            found += " " + words.format(" to ".join(dict.fromkeys(ends)))
    if not summary["axes"]:
        found = "Nothing was moved, so there are no cuts: only levels, and any states."
    gate = summary["gate_ns"] and "Echoes were gated out."
    lacking = bool(summary["axes"]) and len(beams) < len(summary["beams"])
    return Verdict(found, _joined([gate, *summary["notes"]]), "", lacking)


def characterisation(run: Run, summary: Mapping[str, Any] | None = None) -> Verdict:
    if (summary := summary or run.summaries.get("characterise")) is None:
        return Verdict("There are no figures yet.")
    found = patterns(summary)
    next_step = f"For a paper's charts and tables: hil characterise {typed_name(run)} --out figures"
    return Verdict(found.found, found.trust, next_step, found.needs_attention)


def shape(run: Run, summary: Mapping[str, Any] | None = None) -> Verdict:
    if (summary := summary or run.summaries.get("shape")) is None:
        return Verdict("There is no shape yet.")
    name = typed_name(run)
    if not summary["trusted"]:
        next_step = "If the region was not empty, remove that cause and measure again."
        return Verdict(summary["message"], "", next_step, True)
    visible, complete = summary["visible_voxels"], summary["complete_voxels"]
    found = f"{counted(visible, 'voxel')} echoed"
    found += f", and {complete - visible:,} more are inferred." if complete > visible else "."
    if targets := summary.get("targets"):
        part = f"The strongest of {len(targets)} parts" if len(targets) > 1 else "The object"
        found += (
            " {} is about {:.2f} × {:.2f} × {:.2f} m, around [{:z.2f}, {:z.2f}, {:z.2f}].".format(
                part, *targets[0]["size_m"], *targets[0]["position_m"]
            )
        )
    next_step = (
        f"For grids and a mesh: hil sense reconstruct {name} --out shape.npz --mesh shape.stl"
    )
    return Verdict(found, summary["message"], next_step)


def beam_selection(run: Run) -> Verdict:
    if not (summary := run.summaries.get("beam")) or not summary["frames"]:
        return Verdict("No frames have been summed up yet.")
    shares = Counter[str](summary["states"])
    unheard = shares["search"] + shares["sweep"] + shares["silent"]
    parts = {
        "followed by a camera": shares["camera"],
        "followed by probes alone": shares["coast"],
        "not heard": unheard,
    }
    told = [f"{words} in {share:.0%}" for words, share in parts.items() if share]
    found = _joined(
        [
            f"Over {counted(summary['frames'], 'frame')}, it took "
            f"{summary['probes_per_user_and_frame']:.2f} probes for each user and frame.",
            told and f"A radio was {', '.join(told)} of them.",
            shares["steered"] and f"In {shares['steered']:.0%}, the beam was steered to a box.",
        ]
    )
    trust = "The run does not know the best beam, since it probes only a few."
    next_step = f'To start from what it learned, give [beam] model = "{run.path.name}".'
    if troubled := unheard > _SELDOM_HEARD:
        next_step = (
            "If the radio was on and in view, raise its power or calibrate the camera again."
        )
    elif "model" not in run.summaries:
        next_step = "No camera was learned. Calibrate with [beam_calibrate], or run for longer."
    warning = summary.get("warning")
    return Verdict(found, _joined([warning, trust]), next_step, troubled or bool(warning))


def camera_calibration(run: Run) -> Verdict:
    if not (coverage := run.summaries.get("coverage")):
        return Verdict("There is no model yet.")
    found = (
        f"In {counted(coverage['sweeps'], 'sweep')}, a radio was heard "
        f"{counted(coverage['radios_heard'], 'time')}, and matched to a box "
        f"{counted(coverage['samples'], 'time')}."
    )
    if not (cameras := run.summaries.get("model", {}).get("cameras")):
        return Verdict(f"{found} There is no model yet.", coverage["advice"], "", True)
    errors = ", ".join(f"{each['error_beams']} beams for {name}" for name, each in cameras.items())
    trust = f"On sweeps that were held out, the error is {errors}."
    return Verdict(found, trust, f'A [beam] campaign uses it with model = "{run.path.name}".')


# The jobs that store results of their own.
OF_JOB: dict[str, Callable[[Run], Verdict]] = {
    "calibrate": calibration,
    "optimise": optimisation,
    "characterise": characterisation,
    "sense": shape,
    "beam": beam_selection,
    "beam_calibrate": camera_calibration,
}
