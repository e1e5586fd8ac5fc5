"""The page that `hil beam paper` writes."""

from typing import Any

import plotly.graph_objects as go

from hil.studies.vision.paper import PUBLISHED_RATE, table_one
from hil.studies.vision.scores import PAPER_PROBES, SECTORS
from hil.ui.report.page import COLOURS, Section, Table, render

HEADER = (
    "Camera", "Method", "Accuracy", "Paper", "Recall", "Paper", "No beam",
    "Sector acc.", "Sector rec.", "Probes", "Rate", "±", "With 8",
)  # fmt: skip


def table_rows(results: dict[str, Any]) -> list[list[str]]:
    def cell(key: str, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return f"{value:.3g}" if key == "probes" else f"{100 * value:.1f}"

    return [[cell(*item) for item in row.items()] for row in table_one(results)]


def page(results: dict[str, Any]) -> str:
    cameras = results["cameras"]
    facts = {}
    for camera, found in cameras.items():
        facts[f"{camera}: optimal beams"] = str(found["optimal_beams"])
        facts[f"{camera}: users a scene"] = f"{found['users_per_scene']:.1f}"
    sections = [
        Section(
            "Table I",
            "Accuracy and recall of the beams that score above 0.5, beside the paper's. Without a "
            "camera, the set is the beams held after probing. Rate is the share of the exhaustive "
            f"rate with that many probes a scene; the paper keeps {PUBLISHED_RATE:.1%} with "
            f"{PAPER_PROBES}. Its released networks only ever choose 6 and 8 different beams, so "
            f"the sector columns score the same predictions in {SECTORS} sectors of azimuth. All "
            "but the probes are in percent, and ± is a 95% margin. "
            "Soft labels share a user among its nearly best beams; that network also gets "
            "weak boxes, with their scores, and trains longer. The sum of bells then changes the "
            "last layer. A set is chosen to cover all the users, in place of the beams with the "
            "best scores. The regression is the loop's own predictor; by class, it is fitted apart "
            "for each class of box, whole and cut off by the edge. The next three rows are "
            "ceilings: the bells given the simulator's boxes, and a set chosen from the channels.",
            facts,
            tables=[Table(HEADER, table_rows(results))],
        ),
        Section(
            "Learning curves",
            "The paper's figure 5. There the fully connected network's test loss diverges, and "
            "the summing network's is the lowest.",
            figures=[_curves(camera, found["methods"]) for camera, found in cameras.items()],
        ),
        Section(
            "Rate against probes",
            "The paper's figure 6, at 0 dB receive SNR, with noiseless probes. The local search "
            "is given each user's best beam of 1/30 s earlier for free.",
            figures=[_rates(camera, found["methods"]) for camera, found in cameras.items()],
        ),
    ]
    subtitle = (
        f"arXiv:2211.07563 on the simulated street: {results['scenes']} scenes a camera, "
        f"{results['epochs']} epochs, seed {results['seed']}"
    )
    return render("Camera-aided beam selection", subtitle, sections)


def _curves(camera: str, methods: dict[str, Any]) -> go.Figure:
    figure = go.Figure()
    for colour, (name, scores) in zip(COLOURS, methods.items(), strict=False):
        if curves := scores.get("curves"):
            for part, dash in (("train", "dot"), ("test", "solid")):
                figure.add_scatter(
                    x=curves["epoch"],
                    y=curves[part],
                    name=f"{name}, {part}",
                    mode="lines",
                    line={"color": colour, "dash": dash},
                )
    return figure.update_layout(title=camera, xaxis_title="Epoch", yaxis_title="Cross-entropy")


def _rates(camera: str, methods: dict[str, Any]) -> go.Figure:
    figure = go.Figure()
    for name, scores in methods.items():
        percent = [100 * share for share in scores["rate"]]
        figure.add_scatter(x=scores["probes"], y=percent, name=name, mode="lines+markers")
    star = {"symbol": "star", "size": 13, "color": "black"}
    figure.add_scatter(
        x=[PAPER_PROBES], y=[100 * PUBLISHED_RATE], name="paper", mode="markers", marker=star
    )
    figure.update_xaxes(title="Probes a scene", type="log", range=[-0.05, 2.45])
    figure.update_xaxes(tickvals=[1, 3, 6, PAPER_PROBES, 32, 96, 256])
    return figure.update_layout(title=camera, yaxis_title="Share of the exhaustive rate (%)")
