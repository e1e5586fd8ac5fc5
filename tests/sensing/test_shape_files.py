import struct

import numpy as np
import pytest
import trimesh

from hil.errors import InputError
from hil.files.shapes import Shape, area_vectors, read_shape, read_shape_set
from hil.rf.voxels import Region
from hil.sensing.reconstruct import write_mesh
from hil.sim.scenes.room.objects import Body
from hil.studies.sensing.scores import iou

CUBE = Region((0, 0, 0), (1, 1, 1), (16, 16, 16))


def coarse(shape, heading_deg=0):
    return Body.inside(shape, CUBE, heading_deg).occupancy(CUBE)


@pytest.mark.parametrize(
    ("first", "second", "least"),
    [
        ("bathtub_0002.off", "bathtub_0002_joined_header.off", 1),
        ("toilet_0345.off", "toilet_0345.obj", 0.99),
        ("toilet_0345.off", "toilet_off_256.binvox", 0.8),
        ("toilet_0345.off", "toilet_obj_30.binvox", 0.65),
        ("fuze.ply", "fuze_ascii.ply", 0.99),
    ],
)
def test_one_object_in_two_formats(data, first, second, least):
    shapes = [read_shape(data / "shapes" / "raw" / name) for name in (first, second)]
    assert iou(*map(coarse, shapes)) >= least
    assert iou(*map(coarse, shapes)) > iou(coarse(shapes[0]), coarse(shapes[1], 90))


@pytest.mark.parametrize(
    ("name", "triangles"),
    [("teapot.stl", 894), ("two_objects_mixed_case_names.stl", 24), ("whitespace.off", 12)],
)
def test_every_face_is_read(data, name, triangles):
    assert len(read_shape(data / "shapes" / "raw" / name).triangles) == triangles


def test_a_set_is_turned_upright_and_picked_by_name(data):
    path = data / "shapes" / "test.npz"
    people = [shape for shape in read_shape_set(path) if shape.category == "person"]
    assert len(people) == 15
    assert np.mean([np.ptp(np.argwhere(p.solid), axis=0) for p in people], axis=0).argmax() == 1
    assert np.array_equal(read_shape(path, people[3].name).solid, people[3].solid)
    with pytest.raises(InputError, match="category: airplane, bathtub"):
        read_shape(path, "boat")


@pytest.mark.parametrize("suffix", [".off", ".obj", ".stl", ".ply", ".binvox", ".npy", ".npz"])
@pytest.mark.parametrize("contents", [b"", b"OFF\n3 1 0\n0 0 0\n", bytes(range(256)) * 3])
def test_damaged_files_name_themselves(tmp_path, suffix, contents):
    path = tmp_path / f"broken{suffix}"
    path.write_bytes(contents)
    with pytest.raises(InputError, match="broken"):
        read_shape(path)


@pytest.mark.parametrize(("x", "corner"), [("1e200", "2"), ("1", "9" * 30)])
def test_an_impossible_vertex_or_corner_is_refused(tmp_path, x, corner):
    (path := tmp_path / "far.off").write_text(f"OFF\n3 1 0\n0 0 0\n{x} 0 0\n0 1 0\n3 0 1 {corner}")
    with pytest.raises(InputError, match=r"far\.off"):
        read_shape(path)


def test_a_written_mesh_is_closed_and_in_metres(tmp_path):
    region, occupied = Region((1, 0, 3), (2, 1.5, 1), (4, 3, 2)), np.zeros((4, 3, 2), bool)
    occupied[1:, 0, 0] = occupied[3, :, 0] = True
    write_mesh(tmp_path / "shape.stl", region, occupied)
    mesh = trimesh.load_mesh(tmp_path / "shape.stl")
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(5 * 0.5**3)
    np.testing.assert_allclose(mesh.bounds, [[0.5, -0.75, 2.5], [2, 0.75, 3]])


def test_a_body_shades_what_lies_behind_it():
    body = Body(Shape(np.ones((8, 8, 8), bool)), np.array([0, 0, 2.0]), 1.0, heading_deg=45)
    behind = np.array([[0, 0, 4.0], [1.3, 0, 4], [1.5, 0, 4], [0, 1.7, 4], [0, 0, 1]])
    assert body.clear(behind, np.zeros((1, 3)))[:, 0].tolist() == [False, False, True, True, True]


RADII = np.linalg.norm(np.indices((20, 20, 20)) - 9.5, axis=0)


@pytest.mark.parametrize(
    "grid", [RADII - 6, (6 - RADII) / 20, (RADII - 6).clip(-1, 1), np.where(RADII < 6, 1, -1)]
)
def test_signed_distances_of_either_sign_give_the_inside(tmp_path, grid):
    np.save(tmp_path / "ball.npy", grid)
    np.testing.assert_array_equal(read_shape(tmp_path / "ball.npy").solid, RADII < 6)


@pytest.mark.parametrize("grid", [abs(RADII - 6), np.indices(RADII.shape)[0] - 9.5, RADII * np.nan])
def test_a_grid_with_no_sure_inside_is_refused(tmp_path, grid):
    np.save(tmp_path / "field.npy", grid)
    with pytest.raises(InputError, match=r"true and false|NaN"):
        read_shape(tmp_path / "field.npy")


def prism_files():
    """A U, 3 by 2 with a notch of 1 by 1, drawn 1 deep. Its two ends are concave octagons."""
    outline = [(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)]
    points = [(x, y, z) for z in (0, 1) for x, y in outline]
    faces = [[n, (n + 1) % 8, (n + 1) % 8 + 8, n + 8] for n in range(8)]
    faces += [list(range(7, -1, -1)), list(range(8, 16))]

    def lines(rows, before="", after=""):
        return "".join(f"{before}{' '.join(map(str, row))}{after}\n" for row in rows)

    counted = [[len(face), *face] for face in faces]
    ply = (
        "ply\nformat {} 1.0\ncomment made here\nelement vertex 16\n"
        + lines("xyz", "property float ")
        + "element face 10\nproperty list uchar int vertex_indices\nend_header\n"
    )
    packed = b"".join(struct.pack(f">B{len(face)}i", len(face), *face) for face in faces)
    backwards = [[f"{n - 16}//1" for n in face] for face in faces]
    return {
        "plain.off": f"OFF\n16 10 0\n{lines(points)}{lines(counted)}".encode(),
        "colours.off": f"# U\nCOFF 16 10\n{lines(points, after=' 9 9 9 1')}\n"
        f"{lines(counted, after=' 0.5 0.5 0.5')}".encode("utf-16"),
        "backwards.obj": f"o U\n{lines(points, 'v ')}l 1 2\n{lines(backwards, 'f ')}".encode(),
        "text.ply": (ply.format("ascii") + lines(points) + lines(counted)).encode(),
        "big.ply": ply.format("binary_big_endian").encode()
        + np.array(points, ">f4").tobytes()
        + packed,
    }


@pytest.mark.parametrize(("name", "contents"), prism_files().items(), ids=prism_files())
def test_faces_of_any_size_keep_their_notch(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents)
    shape = read_shape(tmp_path / name, up="y")
    assert np.linalg.norm(area_vectors(3 * shape.triangles), axis=1).sum() == pytest.approx(22)
    assert shape.solid[32, 20, 32] and not shape.solid[32, 45].any()
    (tmp_path / name).write_bytes(contents[:-40] if "obj" not in name else contents + b"f 1 2 99")
    with pytest.raises(InputError, match=r"cut short|does not have"):
        read_shape(tmp_path / name)
