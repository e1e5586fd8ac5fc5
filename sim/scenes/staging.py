"""Set a scene up for a bench, and refuse a bench that it could only pretend to serve."""

import numpy as np

from hil.bench.file import BenchFile
from hil.bench.layout import Table
from hil.files.plugins import find_plugin
from hil.files.settings import fold_keys
from hil.rf.surface import SurfaceModel
from hil.sim.scenes.base import Scene, Stage


def create_scene(
    table: Table, file: BenchFile, models: dict[str, SurfaceModel], seed: int
) -> Scene:
    place, layout, table = file.place.within("simulation", "scene"), file.layout, fold_keys(table)
    kind, first, tx_m = str(table.pop("kind", "link")), next(iter(models)), file.tables.geometry.tx
    antennas_m = {"tx": [tx_m] if tx_m else []}
    antennas_m |= {name: file.antennas_m(name) for name in layout.names("receiver") or ["receiver"]}
    geometry = file.geometry_in(layout.poses[first])
    stage = Stage(
        models[first], geometry, seed, place, models, layout.poses, antennas_m, layout.mounts
    )
    scene = find_plugin("scenes", kind, place.within("kind"))(table, stage)
    if not isinstance(scene, Scene):
        raise place.within("kind").error("this must return a hil.sim.scenes.base.Scene.")
    if type(scene).between is Scene.between and (beyond := _beyond_one_link(scene, file, first)):
        raise place.error(f'the scene "{kind}" cannot simulate {beyond}. The link scene can.')
    return scene


def _beyond_one_link(scene: Scene, file: BenchFile, surface: str) -> str | None:
    """Receivers that give no position share the one receiving antenna."""
    layout = file.layout
    if len(layout.poses) > 1:
        return "several surfaces"
    if any(file.antennas_m(name) for name in layout.names("receiver")[1:]):
        return "receivers in several places"
    for entry in layout.with_role("receiver"):
        for parameter in np.ravel(entry.table.get("parameter", [])):
            if str(parameter).upper() not in ("S21", "S12"):
                return str(parameter)
    if len(layout.mounts) > 1:
        return "several axes"
    for entry in layout.with_role("positioner"):
        mount, turned = layout.mounts[entry.name], scene.turns
        upright = mount.pivot_m is not None and np.allclose(
            mount.direction, layout.poses[surface].rotation[:, 1]
        )
        usual = (surface if turned == "surface" else turned,)
        if turned is None or not upright or (entry.keys.carries and mount.carries != usual):
            return f"an axis, but for a turntable under the {turned}" if turned else "a positioner"
    return None
