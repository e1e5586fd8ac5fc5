"""The triangles of an OFF, OBJ, PLY or STL file, whose faces may be any polygons.

trimesh reads STL. Its other readers refuse faces of mixed sizes, and fill a concave face's notch.
"""

import io
import re
import struct
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from hil.files.text import read_text

SUFFIXES = (".off", ".obj", ".stl", ".ply")
Polygons = tuple[np.ndarray, Sequence[Sequence[int]]]  # (V, 3) vertices, and each face's corners
_PLY_TYPES = {
    name: code
    for code, names in {
        "b": "char int8", "B": "uchar uint8", "h": "short int16", "H": "ushort uint16",
        "i": "int int32", "I": "uint uint32", "f": "float float32", "d": "double float64",
    }.items()
    for name in names.split()
}  # fmt: skip


def read_triangles(path: Path, max_bytes: int) -> np.ndarray:
    """(triangles, 3, 3). A file that makes no sense raises ValueError or LookupError."""
    suffix = path.suffix.lower()
    if suffix == ".stl":
        import trimesh

        mesh = trimesh.load_mesh(io.BytesIO(path.read_bytes()), "stl", process=False)
        return np.asarray(mesh.triangles)
    if suffix == ".ply":
        return triangulate(*_ply(path.read_bytes()))
    text = re.sub(r"\\\r?\n", " ", re.sub(r"#[^\r\n]*", "", read_text(path, max_bytes)))
    rows = filter(None, map(str.split, text.splitlines()))
    return triangulate(*(_off(rows) if suffix == ".off" else _obj(rows)))


def _off(rows: Iterator[list[str]]) -> Polygons:
    """Colours and normals may end any row. The counts may share the first line, or be it."""
    first = re.sub(r"^(ST)?C?N?OFF", "", " ".join(next(rows, [])), flags=re.IGNORECASE).split()
    counts = first or next(rows, [])
    if len(counts) < 2 or not all(word.isdecimal() for word in counts):
        raise ValueError("it does not begin with OFF and the counts of vertices and faces")
    vertices = [row[:3] for row in islice(rows, int(counts[0]))]
    sized = [(int(row[0]), row) for row in islice(rows, int(counts[1]))]
    if len(sized) < int(counts[1]) or any(len(row) <= size for size, row in sized):
        raise ValueError("it is cut short")
    return _points(vertices), [list(map(int, row[1 : 1 + size])) for size, row in sized]


def _obj(rows: Iterator[list[str]]) -> Polygons:
    vertices, faces = [], []
    for kind, *words in rows:
        if kind == "v":
            vertices.append(words[:3])
        elif kind == "f":  # corners count from 1, or back from the latest vertex
            corners = (int(word.partition("/")[0]) for word in words)
            faces.append([n + len(vertices) if n < 0 else n - 1 for n in corners])
    return _points(vertices), faces


def _points(rows: Sequence[Sequence[str | float]]) -> np.ndarray:
    if any(len(row) != 3 for row in rows):
        raise ValueError("a vertex does not have three coordinates")
    return np.array(rows, float).reshape(-1, 3)


def _ply(data: bytes) -> Polygons:
    header = re.match(rb"(?:\xef\xbb\xbf)?ply\s.*?format (\w+)(.*?)end_header *\r?\n", data, re.S)
    if header is None:
        raise ValueError("the PLY header is missing")
    body, place = data[header.end() :], 0
    lines = filter(None, map(bytes.split, body.splitlines())) if header[1] == b"ascii" else None
    order = ">" if header[1] == b"binary_big_endian" else "<"

    def take(kind: str, count: int = 1) -> Sequence[float]:
        nonlocal place
        if lines:
            if len(values := list(map(float, islice(words, count)))) == count:
                return values
        elif place + struct.calcsize(layout := f"{order}{count}{_PLY_TYPES[kind]}") <= len(body):
            start, place = place, place + struct.calcsize(layout)
            return struct.unpack_from(layout, body, start)
        raise ValueError("it is cut short")

    found: dict[str, list] = {}
    for element in re.split(r"\n\s*element\s", header[2].decode("latin-1"))[1:]:
        name, count = element.split()[:2]
        properties = [line.split() for line in re.findall(r"\n\s*property\s(.*)", element)]
        columns = [found.setdefault(f"{name}.{spec[-1]}", []) for spec in properties]
        for _ in range(int(count) if properties else 0):
            words = iter(
                next(lines, ()) if lines else ()
            )  # MeshLab may write more than it declares
            for spec, column in zip(properties, columns, strict=True):
                is_list = spec[0] == "list"
                column.append(take(spec[2], int(take(spec[1])[0])) if is_list else take(spec[0])[0])
    vertices = np.column_stack([found.get(f"vertex.{axis}", []) for axis in "xyz"])
    return vertices, found.get("face.vertex_indices") or found.get("face.vertex_index", [])


def triangulate(vertices: np.ndarray, faces: Sequence[Sequence[int]]) -> np.ndarray:
    """(triangles, 3, 3): a fan over each convex face, and ears clipped from the others."""
    triangles = [np.zeros((0, 3, 3))]
    for size in sorted(set(map(len, faces)) - {0, 1, 2}):
        corners = np.array([face for face in faces if len(face) == size], float)
        if corners.min() < 0 or corners.max() >= len(vertices):
            raise ValueError("a face names a vertex that the file does not have")
        points = vertices[corners.astype(int)]
        if not (abs(points) < 1e30).all():
            raise ValueError("a vertex is not a number")
        edges = np.roll(points, -1, axis=1) - points
        normals = np.cross(points - points[:, :1], edges).sum(axis=1)
        turns = np.einsum("fca,fa->fc", np.cross(np.roll(edges, 1, axis=1), edges), normals)
        concave = (turns < -1e-9 * (normals**2).sum(axis=1, keepdims=True)).any(axis=1) & (size > 3)
        fan = [[0, corner, corner + 1] for corner in range(1, size - 1)]
        triangles.append(points[~concave][:, fan].reshape(-1, 3, 3))
        triangles += map(_clip_ears, points[concave], normals[concave])
    return np.concatenate(triangles)


def _clip_ears(points: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Cut off, one after another, corners that turn outwards and hold no other corner."""
    ears, corner, tried = [], 0, 0
    while len(points) > 3:
        ear = points[(corner + np.arange(-1, 2)) % len(points)]
        edges = np.roll(ear, -1, axis=0) - ear
        sides = np.cross(edges[:, None], points - ear[:, None]) @ normal
        others = (points[:, None] != ear).any(axis=2).all(axis=1)
        is_ear = np.cross(*edges[:2]) @ normal >= 0 and not (sides[:, others] >= 0).all(0).any()
        if is_ear or tried > len(points):  # a face that crosses itself may have no ear
            ears.append(ear)
            points, tried = np.delete(points, corner % len(points), axis=0), 0
        else:
            corner, tried = (corner + 1) % len(points), tried + 1
    return np.array([*ears, points])
