import numpy as np
import pytest
import trimesh

from hil.errors import InputError
from hil.files.shapes import Shape, read_shape, read_shape_set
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
