"""Export to .npz and .mat. NumPy's and SciPy's writers need each array whole in memory."""

import math
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from hil.errors import InputError
from hil.exchange.points import Points, blocks

MAX_MAT_VARIABLE_BYTES = 2**31 - 1000
# MAT-file version 5: (array class, data type) of each NumPy type that a run stores.
_MAT_TYPES = {
    "u1": (9, 2),
    "u2": (11, 4),
    "i4": (12, 5),
    "i8": (14, 12),
    "f4": (7, 7),
    "f8": (6, 9),
}
_MAT_TEXT = (4, 17)
_MAT_MATRIX, _MAT_COMPLEX = 14, 0x800


def write_npz(points: Points, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in points.with_results().items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                if isinstance(array, np.ndarray):
                    np.lib.format.write_array(member, array, allow_pickle=False)
                    continue
                for start, block in blocks(array):
                    if start == 0:
                        header = {"descr": block.dtype.str, "fortran_order": False}
                        np.lib.format.write_array_header_1_0(
                            member, header | {"shape": array.shape}
                        )
                    member.write(block.tobytes())


def write_mat(points: Points, path: Path) -> None:
    from scipy.io import savemat

    arrays = points.with_results()
    for name, array in arrays.items():
        if array.nbytes > MAX_MAT_VARIABLE_BYTES:
            raise InputError(
                f"{points.run.path}: {name} is past the 2 GB that a .mat variable holds. "
                "MATLAB's h5read opens the run file itself."
            )
    in_memory = {name: a for name, a in arrays.items() if isinstance(a, np.ndarray)}
    with path.open("wb+") as file:
        savemat(file, in_memory)
        for name in arrays.keys() - in_memory.keys():
            _append_variable(file, name, arrays[name])


def _element(kind: int, data: bytes) -> bytes:
    return struct.pack("=II", kind, len(data)) + data + bytes(-len(data) % 8)


def _parts(block: np.ndarray) -> list[np.ndarray]:
    if block.dtype.kind == "U":
        codes = block[:, None].view("u4")  # MATLAB pads text with blanks
        return [np.where(codes, codes, ord(" ")).astype("u2")]
    return [block.real, block.imag] if block.dtype.kind == "c" else [block]


def _append_variable(file: BinaryIO, name: str, array: Any) -> None:
    """MATLAB stores the first axis fastest, so each block of points lands in many short runs."""
    count, samples = len(array), _parts(next(blocks(array))[1])
    shape, item = (count, *(samples[0].shape[1:] or (1,))), samples[0].dtype
    array_class, data_type = _MAT_TEXT if array.dtype.kind == "S" else _MAT_TYPES[item.str[1:]]
    part_bytes = math.prod(shape) * item.itemsize
    stride = 8 + part_bytes + -part_bytes % 8
    head = (
        _element(6, struct.pack("=II", array_class | _MAT_COMPLEX * (len(samples) - 1), 0))
        + _element(5, np.array(shape, "i4").tobytes())
        + _element(1, name.encode())
    )
    file.seek(0, 2)
    file.write(struct.pack("=II", _MAT_MATRIX, len(head) + stride * len(samples)) + head)
    first = file.tell()
    file.truncate(first + stride * len(samples))
    for index in range(len(samples)):
        file.seek(first + index * stride)
        file.write(struct.pack("=II", data_type, part_bytes))
    for start, block in blocks(array):
        for index, part in enumerate(_parts(block)):
            for column, values in enumerate(part.T.reshape(math.prod(shape[1:]), len(block))):
                file.seek(first + index * stride + 8 + (column * count + start) * item.itemsize)
                file.write(values.tobytes())
