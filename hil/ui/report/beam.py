"""The report of a [beam] run."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import plotly.graph_objects as go

from hil.beam.pipeline.watch import image_name
from hil.campaign.store.runfile import Run
from hil.ui import verdicts
from hil.ui.report.beam_outages import Outages
from hil.ui.report.page import Picture, Section

STATES = {
    "camera": "#1a9b6c",
    "coast": "#1f6feb",
    "steered": "#b5359b",
    "search": "#e8710a",
    "sweep": "#c9a400",
    "silent": "#6e7781",
}
_LEGEND = (
    " States: camera, a track moves with the radio; coast, it is followed by probes alone; search, "
    "it is not heard, so likely places are probed; sweep, the whole codebook is searched too; "
    "steered, the beam follows a box, whatever is heard."
)
_PICTURES = 4
_PLOTTED = 3000  # decisions
_OTHER, _SERVED, _PROBED = (235, 235, 235), (90, 235, 60), (30, 170, 255)  # BGR
_DARK = (40, 36, 32)
_STRIP = 26  # pixels


def sections(run: Run) -> list[Section]:
    codebook = run.result("codebook")
    stored = {int(name.partition("-frame")[2]) for name in run.image_names}
    decisions, pictured, step = [], [], 1
    outages = Outages(run.events)
    for decision in run.notes("decision"):
        outages.add(decision)
        if decision["frame"] in stored:
            pictured.append(decision)
        if decision["frame"] % step == 0:
            decisions.append(decision | {"tracks": None})
        if len(decisions) > _PLOTTED:
            decisions, step = decisions[::2], 2 * step
    verdict = verdicts.beam_selection(run)
    if codebook is None or not decisions:
        return [Section("Beam selection", "No frame was served.", verdict=verdict)]
    if count := len(outages.all()):
        told = f"{verdict.trust} It had {verdicts.counted(count, 'outage')}, shaded in the plots."
        verdict = replace(verdict, trust=told.strip(), needs_attention=True)
    text = (
        "Each frame, the cameras' tracks suggest beams, a few are probed, and the best is held. "
        "In the pictures a green box is the object that is served; the "
        "strip below is the codebook, with the probed beams in orange and the held one in green."
        if pictured
        else "No images were stored. Set image_every in the campaign to see beams over frames."
    )
    return [
        Section(
            "Beam selection",
            text + _LEGEND + (f" The plots show one frame in {step}." if step > 1 else ""),
            _facts(run.summaries.get("beam")),
            [outages.shade(_beams(decisions, codebook.summary)), outages.shade(_probes(decisions))],
            _pictures(run, pictured, codebook.summary["shape"]),
            outages.tables(),
            verdict=verdict,
        )
    ]


def _facts(summary: dict[str, Any] | None) -> dict[str, str]:
    if summary is None:
        return {}
    facts = {
        "Frames": f"{summary['frames']:,}",
        "Probes a user and frame": f"{summary['probes_per_user_and_frame']:.2f}",
        "Guided by a camera": f"{summary['states'].get('camera', 0):.0%} of frames",
    }
    if latency_ms := summary.get("p99_latency_ms"):
        facts["Capture to board, p99"] = f"{latency_ms:g} ms"
    return facts


def azimuth_axis(codebook: dict[str, Any]) -> tuple[str, np.ndarray]:
    """A title, and a value for each column of the codebook."""
    columns = codebook["shape"][1]
    if "azimuth_deg" not in codebook:
        return "Beam, in the file's order", np.arange(columns)
    first, last = np.sin(np.radians(codebook["azimuth_deg"]))
    return "Azimuth (°)", np.degrees(np.arcsin(np.linspace(first, last, columns)))


def _beams(decisions: list[dict[str, Any]], codebook: dict[str, Any]) -> go.Figure:
    figure, (title, azimuths) = go.Figure(), azimuth_axis(codebook)
    held = [(d["time_s"], u) for d in decisions for u in d["users"] if u["beam"] is not None]
    for state, colour in STATES.items():
        if some := [(time_s, user["beam"]) for time_s, user in held if user["state"] == state]:
            times_s, beams = np.array(some).T
            figure.add_scatter(
                x=times_s,
                y=azimuths[beams.astype(int) % len(azimuths)],
                text=[f"beam {beam:.0f}" for beam in beams],
                name=state,
                mode="markers",
                marker={"color": colour, "size": 4},
            )
    return figure.update_layout(
        title="Beam held", xaxis_title="Time (s)", yaxis_title=title, showlegend=True
    )


def _probes(decisions: list[dict[str, Any]]) -> go.Figure:
    times_s = [decision["time_s"] for decision in decisions]
    figure = go.Figure(
        go.Bar(x=times_s, y=[d["probes"] for d in decisions], name="probes", marker_line_width=0)
    )
    figure.update_traces(marker_color="#b8c2cc")
    for user in range(len(decisions[0]["users"])):
        powers_db = [decision["users"][user]["power_db"] for decision in decisions]
        figure.add_scatter(
            x=times_s, y=powers_db, name=f"user {user}", yaxis="y2", mode="markers", marker_size=4
        )
    return figure.update_layout(
        title="Probes, and the held beam's power",
        xaxis_title="Time (s)",
        yaxis_title="Probes",
        yaxis2={
            "title": "dB",
            "overlaying": "y",
            "side": "right",
            "showgrid": False,
            "tickmode": "auto",
        },
        bargap=0,
    )


def _is_seen(user: dict[str, Any]) -> bool:
    """While a radio is not heard, its last track is only a guess."""
    return user["state"] in ("camera", "steered")


def _pictures(run: Run, decisions: list[dict[str, Any]], shape: list[int]) -> list[Picture]:
    served = [d for d in decisions if any(map(_is_seen, d["users"]))]
    decisions, pictures = served or decisions, []
    for part in np.array_split(np.arange(len(decisions)), _PICTURES)[: len(decisions)]:
        decision = decisions[part[len(part) // 2]]
        camera = next((u["camera"] for u in decision["users"] if _is_seen(u)), 0)
        if (name := image_name(camera, decision["frame"])) in run.image_names:
            caption = f"Camera {camera} at {decision['time_s']:.1f} s; probes: {decision['probes']}"
            if any(user["state"] == "steered" for user in decision["users"]):
                caption += "; steered to this box, not found by probes"
            pictures.append(Picture(draw(run.image(name), decision, camera, shape), caption))
    return pictures


def draw(image: np.ndarray, decision: dict[str, Any], camera: int, shape: list[int]) -> np.ndarray:
    """The frame with its tracks, and a beam from the codebook to each user's object."""
    height = round(image.shape[0] * 960 / image.shape[1])
    image = cv2.resize(image, (960, height), interpolation=cv2.INTER_LINEAR)
    image = cv2.copyMakeBorder(image, 0, _STRIP, 0, 0, cv2.BORDER_CONSTANT, value=_DARK)
    tracks = {track["id"]: track for track in decision["tracks"] if track["camera"] == camera}
    rows, columns = shape
    ranked = [(t["box"][0], t["beams"][0] % columns) for t in tracks.values() if t["beams"]]
    # Lay the strip out the way that the picture runs.
    mirrored = len(ranked) > 1 and max(ranked)[1] < min(ranked)[1]

    def cell(beam: int) -> tuple[tuple[int, int], tuple[int, int]]:
        row, column = divmod(beam, columns)
        column, row = columns - 1 - column if mirrored else column, rows - 1 - row
        left, top = 960 * column // columns, height + _STRIP * row // rows
        return (left, top), (left + max(960 // columns - 2, 1), top + max(_STRIP // rows - 1, 1))

    def corners(track: dict[str, Any]) -> tuple[tuple[int, int], tuple[int, int]]:
        cx, cy, w, h = np.array(track["box"]) * (960, height, 960, height)
        return (round(cx - w / 2), round(cy - h / 2)), (round(cx + w / 2), round(cy + h / 2))

    for beam in range(rows * columns):
        cv2.rectangle(image, *cell(beam), (80, 74, 68), cv2.FILLED)
    for track in tracks.values():
        cv2.rectangle(image, *corners(track), _DARK, 4)  # so that it shows on any background
        cv2.rectangle(image, *corners(track), _OTHER, 2)
    for user in decision["users"]:
        for beam, _ in user["probes"]:
            cv2.rectangle(image, *cell(beam), _PROBED, cv2.FILLED)
        if user["beam"] is None:
            continue
        cv2.rectangle(image, *cell(user["beam"]), _SERVED, cv2.FILLED)
        if _is_seen(user) and user["camera"] == camera and user["track"] in tracks:
            (left, top), (right, bottom) = corners(tracks[user["track"]])
            foot, middle = (cell(user["beam"])[0][0] + 480 // columns, height), (left + right) // 2
            fan = np.array([foot, (middle - 16, top), (middle + 16, top)], np.int32)
            image = cv2.addWeighted(
                cv2.fillPoly(image.copy(), [fan], _SERVED), 0.45, image, 0.55, 0
            )
            cv2.rectangle(image, (left, top), (right, bottom), _SERVED, 2)
            label, at = f"beam {user['beam']}", (min(max(left, 0), 860), max(top - 8, 16))
            (width, _), _ = cv2.getTextSize(label, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 1)
            corner = at[0] + width + 3, at[1] + 5
            cv2.rectangle(image, (at[0] - 3, at[1] - 17), corner, _DARK, cv2.FILLED)
            cv2.putText(image, label, at, cv2.FONT_HERSHEY_SIMPLEX, 0.6, _SERVED, 1, cv2.LINE_AA)
    return image
