"""The report of a [sense] run: the shape in 3D, and how far to trust it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hil.campaign.store.runfile import Run
from hil.errors import InputError
from hil.files.plugins import is_reference
from hil.files.shapes import area_vectors, voxel_faces
from hil.rf.voxels import Region
from hil.sensing.inputs import SETUP, region_of, run_measurement
from hil.sensing.reconstruct import reconstruct
from hil.ui import verdicts
from hil.ui.report.page import Section

MEASURED, INFERRED, TRUTH = ("#0f3f91", "#7db2ff"), ("#b9681c", "#ffd9ae"), ("#525c68", "#d5dbe2")


def mesh_trace(triangles_m: np.ndarray, name: str, colours: tuple[str, str]) -> go.Mesh3d:
    """Shaded here, from the dark colour to the light: Plotly's own lights flatten cubes."""
    areas = area_vectors(triangles_m) ** 2
    light = areas @ [0.1, 1, 0.55] / (areas.sum(axis=1) + 1e-30)
    corners_m, faces = np.unique(triangles_m.reshape(-1, 3), axis=0, return_inverse=True)
    (x, y, z), (i, j, k) = corners_m.T.astype(np.float32), faces.reshape(-1, 3).T.astype(np.uint32)
    # Plotly's third axis is the vertical one.
    return go.Mesh3d(
        x=x, y=z, z=y, i=i, j=j, k=k,
        name=name,
        intensity=light.astype(np.float32), intensitymode="cell", cmin=0, cmax=1,
        colorscale=colours, showscale=False, showlegend=True, hoverinfo="skip",
        lighting={"ambient": 1, "diffuse": 0, "specular": 0, "fresnel": 0},
    )  # fmt: skip


def scene_figure(region: Region, title: str, traces: list[go.Mesh3d]) -> go.Figure:
    """Seen from between the surface and the region, a little to the side and above."""
    axes = {"xaxis": (0, "x (m)"), "yaxis": (2, "z (m)"), "zaxis": (1, "y (m)")}
    scene: dict[str, Any] = {
        axis: {
            "title": label,
            "nticks": 4,
            "range": [region.low_m[a], region.high_m[a]][:: -1 if a == 0 else 1],
        }
        for axis, (a, label) in axes.items()
    }
    x, y, z = np.divide(region.size_m, max(region.size_m))
    scene |= {"aspectmode": "manual", "aspectratio": {"x": x, "y": z, "z": y}}
    scene |= {"camera": {"eye": {"x": -0.95, "y": -1.85, "z": 0.85}, "center": {"z": -0.08}}}
    legend = {"orientation": "h", "y": 1.0}
    return go.Figure(traces, {"title": title, "scene": scene, "height": 500, "legend": legend})


def shape_figure(
    region: Region, visible: np.ndarray, complete: np.ndarray, title: str = "Reconstruction"
) -> go.Figure:
    parts = (("measured", visible, MEASURED), ("inferred", complete & ~visible, INFERRED))
    traces = [
        mesh_trace(voxel_faces(grid) * region.voxel_m + region.low_m, name, colour)
        for name, grid, colour in parts
        if grid.any()
    ]
    return scene_figure(region, title, traces)


def _views(region: Region, arrays: Mapping[str, np.ndarray]) -> list[go.Figure]:
    x_m, y_m, z_m = region.axes_m
    views = (
        ("Confidence, seen from the surface", arrays["confidence"].max(axis=2), y_m, "y (m)"),
        ("Echo strength, seen from above", arrays["strength"].max(axis=1), z_m, "z (m)"),
    )
    return [
        go.Figure(
            go.Heatmap(x=x_m, y=up_m, z=values.T, zmin=0, zmax=1, colorscale="Blues"),
            {
                "title": title,
                "xaxis": {"title": "x (m)", "autorange": "reversed", "constrain": "domain"},
                "yaxis": {"title": label, "scaleanchor": "x", "constrain": "domain"},
            },
        )
        for title, values, up_m, label in views
    ]


def shape_facts(summary: Mapping[str, Any]) -> dict[str, str]:
    across, up, depth = (summary[f"resolution_{a}_m"] for a in ("across", "up", "depth"))
    views = summary.get("views", 1)
    counts = views, summary["patterns"] // views, summary["frequencies"]
    explained, expected = summary["explained"], summary.get("expected_iou")
    return {
        **({"Expected IoU": f"{expected:.2f}"} if expected else {}),
        "Self-check": "none" if explained is None else f"{explained:.0%} explained",
        "Measured voxels": str(summary["visible_voxels"]),
        "Inferred voxels": str(summary["complete_voxels"] - summary["visible_voxels"]),
        "Views × patterns × frequencies": " × ".join(map(str, counts)),
        "Resolution, x y z (cm)": f"{100 * across:.0f} × {100 * up:.0f} × {100 * depth:.0f}",
    }


def sections(run: Run) -> list[Section]:
    setup, result, opening = run.summaries.get(SETUP, {}), run.result("shape"), ""
    if result is not None:
        summary, arrays = result
    else:
        try:
            measurement = run_measurement(run)[0]
            # Reading a run runs no code that it names.
            method = "auto" if is_reference(setup["method"]) else setup["method"]
            shape = reconstruct(measurement, method, setup["model"])
        except InputError as error:
            reason = str(error).removeprefix(f"{run.path}: ")
            return [Section("Shape", f"No shape yet: {reason}", verdict=verdicts.shape(run))]
        summary, arrays, opening = shape.summary, shape.arrays, "From the points measured so far. "
    text = (
        f"{opening}The cable delay, {setup['cable_delay_s'] * 1e9:.2f} ns, "
        f"is from {setup['cable_delay_from']}."
    )
    if "located" in setup:
        text += " The beam scan " + (
            "chose this region." if setup["located"] else "saw nothing stand out."
        )
    facts, verdict = shape_facts(summary), verdicts.shape(run, summary)
    if not summary["trusted"]:
        return [Section("No shape", text, facts, verdict=verdict)]
    region, visible = region_of(summary), arrays["visible"]
    figures = [shape_figure(region, visible, visible, "What echoed")]
    if summary["model"] != "none":
        whole = arrays["complete"]
        figures.append(shape_figure(region, visible, whole, "With the hidden part inferred"))
        text += " Blue voxels echoed. Orange ones were not measured: a trained network infers them."
    shape_section = Section("Shape", text, facts, figures + _views(region, arrays), verdict=verdict)
    return [shape_section, *_targets(summary.get("targets", []))]


def _targets(targets: list[dict[str, Any]]) -> list[Section]:
    facts = {
        f"Target {number}, {target['strength_db']:.0f} dB": (
            "{:.2f} × {:.2f} × {:.2f} m at [{:.2f}, {:.2f}, {:.2f}]"
        ).format(*target["size_m"], *target["position_m"])
        for number, target in enumerate(targets, 1)
    }
    text = "Each separate part: its echo beside the strongest, its size, and its centroid."
    return [Section("Targets", text, facts)] if targets else []
