"""The demo's first half: calibrate on the simulated street, then follow its traffic."""

from dataclasses import replace
from pathlib import Path

import plotly.graph_objects as go

from hil.campaign.store.runfile import open_run
from hil.studies.beam.street import StreetTrial
from hil.studies.beam.truth import LoopTruth
from hil.ui.report import beam
from hil.ui.report.page import Section

_SEED, _SWEEPS, _FRAMES = 0, 14, 240


def run(folder: Path) -> list[Section]:
    trial = StreetTrial(folder, _SEED, points=256)
    trial.calibrate(_SWEEPS, interval="0.5 s")
    truth = trial.run(_FRAMES, image_every=25)
    with open_run(folder / "beam.h5") as recorded:
        (section,) = beam.sections(recorded)
    text = (
        "A 32 x 8 surface with 256 beams serves one vehicle among many, at 0 dB SNR. The model "
        f"was learned from {_SWEEPS} sweeps of other traffic. A small ONNX detector finds boxes. "
    )
    return [
        replace(
            section,
            title="Camera-guided beam selection",
            text=text + section.text,
            facts={"Share of the exhaustive rate": f"{truth.share:.1%}", **section.facts},
            figures=[_rate_against_probes(truth), section.figures[0]],
        )
    ]


def _rate_against_probes(truth: LoopTruth) -> go.Figure:
    figure = go.Figure()
    figure.add_scatter(
        x=[truth.probes_each],
        y=[100 * truth.share],
        name="With the camera",
        mode="markers",
        marker={"symbol": "star", "size": 16},
    )
    for name, points in truth.baselines((1, 2, 3, 5, 8, 12, 24, 48, 96, 256)).items():
        figure.add_scatter(x=[p for p, _ in points], y=[100 * s for _, s in points], name=name)
    return figure.update_layout(
        title="Rate against probes (the baselines' probes are free of noise)",
        xaxis={"title": "Probes a frame", "type": "log", "tickvals": [1, 3, 12, 48, 256]},
        yaxis={"title": "% of the exhaustive rate", "range": [0, 104]},
        legend={"x": 1, "xanchor": "right", "y": 0.03},
    )
