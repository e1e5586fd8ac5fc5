"""The page that `hil study chamber` writes."""

from typing import Any

import plotly.graph_objects as go

from hil.studies.tuning.chamber import summarise
from hil.ui.report.page import COLOURS, Section, Table, render
from hil.ui.report.plots import figure


def page(comparison: dict[str, Any]) -> str:
    summary, geometries = summarise(comparison), comparison["geometries"]
    names = ["{:g}° {:g} m, {:g}° {:g} m".format(*row["place"]) for row in geometries]
    angles = [row["angle_deg"] for row in comparison["turntable"]]
    sections = [
        Section(
            "Fixed geometries",
            "Element-by-element search at 5.375 GHz, through the drivers. "
            "Nothing is fitted for each geometry.",
            _facts(summary["optimised"], "off specular"),
            [_levels(geometries, names, "Antennas", "markers")],
            tables=[_table("Antennas", names, geometries)],
        ),
        Section(
            "Turntable",
            "Antennas at 0° and 45°, both 3 m away; searched again at each angle.",
            _facts(summary["turntable_within_60_degrees"], "within 60°")
            | _facts(summary["turntable_beyond"], "beyond"),
            [_levels(comparison["turntable"], angles, "Surface turned by (°)", "lines")],
            tables=[_table("Angle (°)", angles, comparison["turntable"])],
        ),
    ]
    credit = "Measured by Tewes, Heinrichs, Weinberger, Kronberger and Sezgin, VTC2023-Spring"
    return render("The simulator against the Bochum chamber", credit, sections)


def _facts(errors: dict[str, float], where: str) -> dict[str, str]:
    return {
        f"Rms error, {where}": f"{errors['rms_db']:.2f} dB",
        f"Worst error, {where}": f"{errors['worst_db']:+.2f} dB",
    }


def _levels(rows: list[dict[str, Any]], x: list[Any], x_title: str, mode: str) -> go.Figure:
    plot = figure("S21", x_title, "dB").update_layout(height=480)
    for prefix, name, colour in (
        ("", "Optimised", COLOURS[0]),
        ("all_off_", "All off", COLOURS[1]),
    ):
        for source, drawn, symbol in (
            ("measured", "markers", "circle-open"),
            ("simulated", mode, "x"),
        ):
            plot.add_scatter(
                x=x,
                y=[row[f"{prefix}{source}_db"] for row in rows],
                name=f"{name}, {source}",
                mode=drawn,
                marker={"color": colour, "symbol": symbol, "size": 8},
            )
    return plot


def _table(title: str, labels: list[Any], rows: list[dict[str, Any]]) -> Table:
    levels = [(row["measured_db"], row["simulated_db"]) for row in rows]
    return Table(
        [title, "Measured (dB)", "Simulated (dB)", "Error (dB)"],
        [
            (label, f"{measured:.1f}", f"{simulated:.1f}", f"{simulated - measured:+.1f}")
            for label, (measured, simulated) in zip(labels, levels, strict=True)
        ],
    )
