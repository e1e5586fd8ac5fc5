"""The report of a [beam_calibrate] run."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from hil.beam.coverage import COLUMNS, ROWS, Coverage
from hil.beam.sweeps import CalibrationSweep
from hil.campaign.store.runfile import Run
from hil.ui import verdicts
from hil.ui.report.beam import azimuth_axis
from hil.ui.report.page import Section, Table

_PLOTTED_BOXES = 3000


def sections(run: Run) -> list[Section]:
    sweeps = [CalibrationSweep.from_note(note) for note in run.notes("sweep")]
    verdict = verdicts.camera_calibration(run)
    if not sweeps:
        return [Section("Beam calibration", "No sweep was finished.", verdict=verdict)]
    coverage = Coverage.of(sweeps)
    summary = coverage.summary()
    facts = {
        "Sweeps": str(summary["sweeps"]),
        "Radios heard": str(summary["radios_heard"]),
        "Matched to a box": str(summary["samples"]),
        "A sweep takes": f"{np.median([sweep.duration_s for sweep in sweeps]):.2f} s",
    }
    for name, camera in run.summaries.get("model", {}).get("cameras", {}).items():
        facts[f"Held-out error, {name}"] = f"{camera['error_beams']} beams"
    cameras = range(len(coverage.covered))
    tables = [
        Table(
            ["", *COLUMNS],
            [[name, *counts] for name, counts in zip(ROWS, coverage.covered[n], strict=True)],
            f"Camera {n}: samples in each part of the view",
        )
        for n in cameras
    ]
    figures = [_view(coverage, camera, run.summaries["codebook"]) for camera in cameras]
    return [
        Section(
            "Beam calibration", summary["advice"], facts, figures, tables=tables, verdict=verdict
        )
    ]


def _view(coverage: Coverage, camera: int, codebook: dict[str, Any]) -> go.Figure:
    boxes = np.concatenate([s.features[s.keys[:, 0] == camera] for s in coverage.sweeps])
    cx, cy = boxes[:: len(boxes) // _PLOTTED_BOXES + 1, :2].T
    marker = {"color": "#c5ccd3", "size": 4}
    figure = go.Figure(go.Scatter(x=cx, y=cy, name="any object", mode="markers", marker=marker))
    if coverage.samples is not None:
        own = coverage.samples[coverage.samples.camera_of == camera]
        assert own.places is not None
        title, azimuths = azimuth_axis(codebook)
        colours = np.interp(own.places[:, 0], np.arange(len(azimuths)), azimuths)
        bar = {"title": title, "thickness": 12}
        marker = {"color": colours, "colorscale": "Turbo", "size": 9, "colorbar": bar}
        cx, cy = own.boxes[:, :2].T
        figure.add_scatter(x=cx, y=cy, name="carrying a radio", mode="markers", marker=marker)
    return figure.update_layout(
        title=f"Camera {camera}: where the sweeps are",
        xaxis={"title": "Across the picture", "tickformat": ".0%", "range": [0, 1]},
        yaxis={"title": "Down the picture", "tickformat": ".0%", "range": [1, 0]},
    )
