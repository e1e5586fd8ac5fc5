"""The keys of a device's table that are the bench's and not its driver's: its name and place."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from hil.files.settings import InputPath, Place, Settings, fold_keys, suggest, validate
from hil.files.units import Position
from hil.rf.pose import Pose

Table = dict[str, Any]
ROLES = ("source", "receiver", "surface", "positioner", "camera")  # in the order of opening


def _word(name: str) -> str:
    """Names become parts of arrays' names, in MATLAB too."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,31}", name):
        raise ValueError("a name is a letter, then up to 31 letters, digits or _")
    return name


def _not_zero(direction: Position) -> Position:
    if not any(direction):
        raise ValueError("a direction cannot be [0, 0, 0]")
    return direction


def _one_or_more_positions(given: Any) -> Any:
    return given if isinstance(given, list) and given and isinstance(given[0], list) else [given]


Direction = Annotated[tuple[float, float, float], AfterValidator(_not_zero)]


class DeviceKeys(Settings):
    name: Annotated[str, AfterValidator(_word)] | None = None
    emulator: str | None = None  # a plug-in, for a simulated bench


class SurfaceKeys(DeviceKeys):
    facing: Direction | None = None
    calibration: InputPath | None = None


class ReceiverKeys(DeviceKeys):
    # Of its antenna; for a network analyser, of those on ports 2, 3 and 4.
    position: Annotated[
        list[Position], BeforeValidator(_one_or_more_positions), Field(max_length=3)
    ] = []


class AxisKeys(DeviceKeys):
    carries: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    about: Direction | None = None
    along: Direction | None = None


class _Middle(Settings):
    position: Position | None = None


_KEYS: dict[str, type[DeviceKeys]] = {
    "surface": SurfaceKeys,
    "receiver": ReceiverKeys,
    "positioner": AxisKeys,
}


@dataclass(frozen=True)
class Entry:
    """One device's table in a bench file."""

    role: str
    name: str
    whole: str  # the name of the surface that a board is a tile of; otherwise as `name`
    keys: Any  # the bench's own, a `DeviceKeys`
    table: Table  # the rest, for its driver
    place: Place


@dataclass(frozen=True)
class Mount:
    """What an axis moves, and how. Axes that carry the same thing stack, the first outermost."""

    carries: tuple[str, ...]  # surfaces and receivers by name, "tx" and "object"
    direction: np.ndarray  # in the room, with every axis at 0
    pivot_m: np.ndarray | None  # None for a linear axis

    def motion(self, position: float) -> Pose:
        if self.pivot_m is None:
            return Pose(position * self.direction)
        return Pose.turn(self.pivot_m, self.direction, position)


class BenchLayout:
    """A bench file's devices by name, with each surface's pose and each axis's mount."""

    def __init__(self, tables: Mapping[str, Sequence[Table]], place: Place) -> None:
        self.entries = [entry for role in ROLES for entry in _named(role, tables[role], place)]
        self._check_names()
        self.poses = {name: self._stand(name) for name in self.names("surface")}
        self.mounts: dict[str, Mount] = {}
        for entry in self.with_role("positioner"):
            self.mounts[entry.name] = self._mount(entry)

    def with_role(self, role: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.role == role]

    def names(self, role: str) -> list[str]:
        return list(dict.fromkeys(entry.whole for entry in self.with_role(role)))

    def _check_names(self) -> None:
        owners: dict[str, tuple[str, str]] = {}
        for entry in self.entries:
            for name in (entry.name, entry.whole):
                owner = entry.role, entry.whole
                if owners.setdefault(name.lower(), owner) != owner or (
                    entry.keys.name and entry.name != entry.whole and entry.role != "surface"
                ):
                    raise entry.place.within("name").error(
                        f'two devices are named "{entry.keys.name or name}". Give each its own.'
                    )
            if entry.role in ("surface", "receiver") and entry.whole in ("tx", "object"):
                raise entry.place.within("name").error("an axis `carries` this. Choose another.")

    def _stand(self, name: str) -> Pose:
        """A surface that is `facing` has a frame of its own, into which its tiles are put."""
        tiles = [entry for entry in self.with_role("surface") if entry.whole == name]
        if not (normals := [tile.keys.facing for tile in tiles if tile.keys.facing]):
            return Pose()
        if len(set(normals)) > 1:
            raise tiles[-1].place.error(
                "the tiles of one surface face one way. Give another surface a name of its own."
            )
        given = [
            validate(_Middle, {"position": tile.table.get("position")}, tile.place).position
            for tile in tiles
        ]
        middles_m = list(dict.fromkeys(filter(None, given)))
        pose = Pose.facing(np.mean(middles_m or [(0, 0, 0)], axis=0), normals[0])
        for tile, middle_m in zip(tiles, given, strict=True):
            tile.table.pop("position", None)
            if middle_m and len(middles_m) > 1:
                tile.table["position"] = pose.to_surface(middle_m).round(9).tolist()
        return pose

    def _mount(self, entry: Entry) -> Mount:
        keys, surfaces, receivers = entry.keys, self.names("surface"), self.names("receiver")
        linear = str(entry.table.get("unit", "deg")).lower() in ("m", "cm", "mm")
        if "remote" in entry.table:  # only its node knows the unit
            linear = keys.along is not None
        if keys.about if linear else keys.along:
            raise entry.place.error(
                'an axis turns `about` a direction, or with unit = "m" slides `along` one.'
            )
        known = {"tx": "tx", "object": "object"}
        known |= dict(zip(["surface"], surfaces, strict=False))
        known |= dict(zip(["rx"], receivers, strict=False))
        known |= {name: name for name in (*surfaces, *receivers)}
        for name in keys.carries:
            if name not in known:
                raise entry.place.within("carries").error(
                    f'this bench has no "{name}". {suggest(name, known)}'
                )
        usual = "rx" if linear and receivers else "surface"
        carries = tuple(known.get(name, name) for name in keys.carries or [usual])
        # Unless told, it moves in the frame of the surface that it carries, or else of the first.
        pose = next((self.poses[n] for n in (*carries, *surfaces) if n in self.poses), Pose())
        earlier = sum(
            mount.carries == carries and (mount.pivot_m is None) == linear
            for mount in self.mounts.values()
        )
        if linear:
            own = np.eye(3)[{"x": 0, "y": 1, "z": 2}.get(entry.name.lower(), earlier % 3)]
        else:  # pan, then tilt upwards, then roll
            own = np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]])[earlier % 3]
        direction = np.array(keys.about or keys.along or pose.rotation @ own, float)
        return Mount(
            carries, direction / np.linalg.norm(direction), None if linear else pose.origin_m
        )


def _named(role: str, tables: Sequence[Table], top: Place) -> list[Entry]:
    """Named for their role unless they say; those of one name are numbered from 0."""
    model, entries = _KEYS.get(role, DeviceKeys), []
    for index, given in enumerate(tables):
        place = top.within(role) if len(tables) == 1 else top.within(role, index)
        try:
            table = fold_keys(given)
        except ValueError as error:
            raise place.error(str(error)) from None
        own = {key: table.pop(key) for key in model.model_fields if key in table}
        keys = validate(model, own, place)
        entries.append(Entry(role, keys.name or role, keys.name or role, keys, table, place))
    counts, seen = Counter(entry.name for entry in entries), Counter[str]()
    for index, entry in enumerate(entries):
        if counts[entry.name] > 1:
            name = f"{entry.name}{seen[entry.name]}"
            whole = entry.whole if role == "surface" or entry.keys.name else name
            entries[index] = replace(entry, name=name, whole=whole)
            seen[entry.name] += 1
    return entries
