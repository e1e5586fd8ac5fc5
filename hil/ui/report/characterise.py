"""The report of a [characterise] run, and the folder of figures and tables for a paper."""

import csv
import math
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.campaign.store.runfile import Run
from hil.errors import InputError
from hil.exchange.csv_file import cell
from hil.files.output import copy_folder
from hil.rf.decibels import amplitude_db
from hil.tuning.characterise.analysis import Characterisation, characterise_run
from hil.tuning.characterise.states import profile_table
from hil.ui import verdicts
from hil.ui.report.characterise_charts import charts, shown_beams
from hil.ui.report.page import Section, Table, render

_TABULATED_BEAMS = 64
# By key, less its unit: the heading, and what to multiply by.
_FIGURES = {
    "peak_{}": ("Peak ({})", 1),
    "pointing_error_{}": ("Pointing error ({})", 1),
    "beamwidth_{}": ("Beamwidth ({})", 1),
    "peak_db": ("Level (dB)", 1),
    "scan_loss_db": ("Scan loss (dB)", 1),
    "sidelobe_db": ("Side lobe (dB)", 1),
    "mirror_lobe_db": ("Mirror lobe (dB)", 1),
    "gain_over_plate_db": ("Over the plate (dB)", 1),
    "below_plate_peak_db": ("Plate's peak less this (dB)", 1),
    "bandwidth_hz": ("Bandwidth (MHz)", 1e-6),
    "bandwidth_over_hz": ("Bandwidth over (MHz)", 1e-6),
    "squint_{}_per_ghz": ("Squint ({}/GHz)", 1),
}
Rows = Iterable[Sequence[Any]]


def sections(run: Run) -> list[Section]:
    try:
        found = characterise_run(run)
    except InputError as error:
        return [Section("Radiation patterns", str(error), verdict=verdicts.characterisation(run))]
    return [replace(section(found), verdict=verdicts.characterisation(run, found.summary()))]


def section(found: Characterisation) -> Section:
    scan, frequency_hz = found.scan, found.scan.frequencies_hz[found.column]
    facts = {"Beams": f"{len(scan.names):,}", "Stops": f"{len(scan.stops):,}"}
    if math.isfinite(frequency_hz):
        facts["Frequency"] = f"{frequency_hz / 1e9:.5g} GHz"
    if found.gate:
        facts["Time gate"] = "{:.1f} to {:.1f} ns".format(*np.multiply(found.gate.span_s, 1e9))
    beams = [found.beams[n] for n in shown_beams(found, _TABULATED_BEAMS)]
    tables = [_table(beams, beams, scan.axes[0].unit if scan.axes else "deg", "Each beam")]
    for axis in scan.axes[1:]:
        along = [beam.get(axis.name, {}) for beam in beams]
        tables.append(_table(beams, along, axis.unit, f"Along {axis.name}"))
    figures = [chart.figure() for chart in charts(found)]
    next_step = "The folder holds each chart as PDF and SVG, and the tables as CSV."
    verdict = replace(verdicts.patterns(found.summary()), next=next_step)
    return Section("Radiation patterns", "", facts, figures, tables=tables, verdict=verdict)


def _table(
    beams: list[dict[str, Any]], along: list[dict[str, Any]], unit: str, title: str
) -> Table:
    """A row for each beam's measurement, and one for its model."""
    known = {
        key.format(unit): (heading.format("°" if unit == "deg" else unit), scale)
        for key, (heading, scale) in _FIGURES.items()
        if any(math.isfinite(each.get(key.format(unit), math.nan)) for each in along)
    }

    def texts(figures: dict[str, Any]) -> Iterator[str]:
        for key, (_, scale) in known.items():
            digits = 0 if scale < 1 else 3 if "_m" in key else 2
            value = scale * figures.get(key, math.nan)
            error = scale * figures.get("uncertainty", {}).get(key, math.nan)
            text = f"{value:z.{digits}f}" if math.isfinite(value) else ""
            yield (
                f"{text}\xa0±\xa0{max(error, 10**-digits):.{digits}f}"
                if math.isfinite(error)
                else text
            )

    rows = []
    for beam, figures in zip(beams, along, strict=True):
        rows.append([beam["name"], *texts(figures)])
        if figures.get("predicted"):
            rows.append(["model", *texts(figures["predicted"])])
    heading = ["Beam", *(heading for heading, _ in known.values())]
    return Table(heading, rows, f"{title}, with standard uncertainties")


def _flat(figures: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in figures.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}_")
        elif key != "predicted":
            flat[prefix + key] = value
    return flat


def _tables(found: Characterisation) -> Iterator[tuple[str, Sequence[str], Rows]]:
    scan, levels_db = found.scan, found.levels_db.round(3)
    beams = [_flat(beam) for beam in found.summary()["beams"]]
    keys = list(dict.fromkeys(key for beam in beams for key in beam))
    yield "beams", keys, ([beam.get(key) for key in keys] for beam in beams)
    axes, unit = [f"{axis.name}_{axis.unit}" for axis in scan.axes], scan.level_unit
    # As `hil characterise` reads it again.
    names, columns = [f"{name} ({unit})" for name in scan.names], [scan.stops, levels_db]
    if scan.plate is not None:
        names.append(f"plate ({unit})")
        columns.append(amplitude_db(scan.plate[:, found.column, None]).round(3))
    yield "cuts", [*axes, *names], np.hstack(columns).tolist()
    rows = (
        [
            *stop,
            scan.names[np.nanargmax(own)],
            np.nanmax(own),
            round(np.nanmax(own) - np.nanmedian(own), 3),
        ]
        for stop, own in zip(scan.stops, levels_db, strict=True)
        if np.isfinite(own).any()
    )
    yield "coverage", [*axes, "best_beam", "level_db", "over_median_beam_db"], rows
    if found.states:
        key, heading, table = profile_table(*found.states)
        yield f"states-{key}", heading, table.round(4).tolist()


def write_figures(
    found: Characterisation, folder: Path, title: str, overwrite: bool = False
) -> list[str]:
    """A page, each chart as PDF and SVG, and the tables as CSV. Returns the new paths."""
    with tempfile.TemporaryDirectory() as scratch:
        unreal = f", from a {found.stand_in} and not from real devices" if found.stand_in else ""
        page = render(title, f"Characterised by ris-hil{unreal}", [section(found)])
        Path(scratch, "report.html").write_text(page, encoding="utf-8")
        for chart in charts(found):
            for suffix in ("pdf", "svg"):
                chart.save(Path(scratch, f"{chart.name}.{suffix}"))
        for name, heading, rows in _tables(found):
            # With a byte order mark, a spreadsheet shows a beam's ° as it is.
            with Path(scratch, f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(map(_cells, row) for row in (heading, *rows))
        return copy_folder(Path(scratch), folder, overwrite)


def _cells(value: Any) -> Any:
    if isinstance(value, str):
        return cell(re.sub(r"^-(?=\d)", "−", value))  # a true minus starts no formula
    return "" if value is None or math.isnan(value) else f"{value:.10g}"
