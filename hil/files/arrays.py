"""Named numeric arrays from NumPy and MATLAB files."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from hil.errors import InputError
from hil.files.text import check_readable

MAX_ARRAY_BYTES = 4_000_000_000
SUFFIXES = (".npy", ".npz", ".mat")


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Every numeric array in the file, by its name in lower case. A .npy file's is "array"."""
    check_readable(path, MAX_ARRAY_BYTES)
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: expected a file ending in {', '.join(SUFFIXES)}.")
    try:
        found = _read_mat(path) if suffix == ".mat" else _read_numpy(path)
    except (ValueError, OSError, EOFError, IndexError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: cannot be read as a {suffix} file: {error}") from None
    return {
        name.lower(): array
        for name, array in found.items()
        if isinstance(array, np.ndarray) and array.dtype.kind in "buifc"
    }


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{path}: unpacks to {size / 1e9:.1f} GB, past the limit of {MAX_ARRAY_BYTES / 1e9:g}."
        )


def _read_numpy(path: Path) -> dict[str, np.ndarray]:
    loaded = np.load(path, mmap_mode="r")
    if isinstance(loaded, np.ndarray):
        return {"array": loaded}
    with loaded:
        _check_unpacked(path, sum(member.file_size for member in loaded.zip.infolist()))
        return {name: _member(loaded, name) for name in loaded}


def _member(archive: Any, name: str) -> Any:
    try:
        return archive[name]
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        return None  # a dict or a list saved beside the arrays, which is never unpickled


def _mat_bytes(shape: tuple[int, ...], kind: str) -> int:
    is_number = kind in ("double", "single") or "int" in kind
    return math.prod(shape) * (np.dtype(kind).itemsize if is_number else 1)


def _read_mat(path: Path) -> dict[str, np.ndarray]:
    import h5py
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import MatReadError

    if not h5py.is_hdf5(path):
        try:
            _check_unpacked(path, sum(_mat_bytes(shape, kind) for _, shape, kind in whosmat(path)))
            return loadmat(path)
        except (MatReadError, TypeError) as error:
            raise ValueError(error) from None
    # Saved with -v7.3: the axes are reversed, and a complex number is a pair of fields.
    with h5py.File(path, "r") as file:
        datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
        _check_unpacked(path, sum(dataset.nbytes for dataset in datasets.values()))
        arrays = {name: dataset[()].T for name, dataset in datasets.items()}
    return {
        name: array["real"] + 1j * array["imag"] if array.dtype.names == ("real", "imag") else array
        for name, array in arrays.items()
    }
