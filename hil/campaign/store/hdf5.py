"""Write a run file from its journal, a block at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hil.campaign.schema import TEXT, Field, Schema
from hil.campaign.store import records
from hil.campaign.store.journal import START, frame
from hil.campaign.store.survey import Extent, Survey
from hil.errors import HilError
from hil.files.jsontext import from_json, to_json
from hil.files.sealed import new_sealed

FORMAT = "ris-hil run"
FORMAT_VERSION = 2
HELD = "held"  # the dimension of held patterns, and the start of their arrays' names
# The journal, with each stretch of points replaced by one record that gives their number.
SKELETON = "about/journal"
_BLOCK_BYTES = 4_000_000
_BLOCK_ENTRIES = 2000
_SKELETON_CHUNK = 1 << 15  # bytes; HDF5 takes 7 kB of memory for each chunk in a write
_TEXT_ATTRIBUTES = ("software", "started", "job", "phase")


def write_run_file(journal: Survey, extent: Extent, path: Path, resumable: bool = False) -> None:
    """`resumable` also keeps what is needed to make the journal again, byte for byte."""
    header = journal.header()
    with new_sealed(path) as (file, outlet):
        writer = _Writer(file, header, journal, extent)
        skeleton = _Skeleton(file, journal.path) if resumable else None
        for kind, payload in journal.records(extent):
            if handle := writer.handlers.get(kind):
                handle(payload)
            if skeleton:
                skeleton.add(kind, payload)
            if outlet.failure:
                return
        if not writer.flush():
            raise HilError(f"{journal.path}: points were taken back while it was read. Try again.")
        if skeleton:
            skeleton.flush()
            file[SKELETON].attrs["journal_bytes"] = extent.size
        file.attrs.update(journal.end, revision=journal.revision)


def _append(file: h5py.File, name: str, values: Any, dtype: Any, chunk: int = 1024) -> None:
    if name not in file:
        file.create_dataset(name, (0,), dtype, maxshape=(None,), chunks=(chunk,))
    dataset = file[name]
    dataset.resize((len(dataset) + len(values),))
    dataset[-len(values) :] = values


def _scale(file: h5py.File, name: str, values: np.ndarray, unit: str = "") -> None:
    dataset = file.create_dataset(name, data=values)
    dataset.make_scale(name)
    if unit:
        dataset.attrs["units"] = unit


class _Skeleton:
    def __init__(self, file: h5py.File, journal: Path) -> None:
        with journal.open("rb") as source:
            self._file, self._bytes, self._points = file, bytearray(source.read(len(START))), 0

    def add(self, kind: bytes, payload: bytes) -> None:
        if kind == records.POINT:
            self._points += 1
            return
        self._end_points()
        self._bytes += frame(kind, payload)
        if len(self._bytes) > _BLOCK_BYTES:
            self.flush()

    def _end_points(self) -> None:
        if self._points:
            self._bytes += frame(records.POINT, b"%d" % self._points)
            self._points = 0

    def flush(self) -> None:
        self._end_points()
        if self._bytes:
            block, self._bytes = np.frombuffer(self._bytes, np.uint8), bytearray()
            _append(self._file, SKELETON, block, np.uint8, _SKELETON_CHUNK)


class _Table:
    """An array for each field, along one dimension. Rows come as their bytes in the journal."""

    def __init__(
        self, file: h5py.File, dimension: str, fields: Sequence[Field], dtype: np.dtype, count: int
    ) -> None:
        self._dtype, self._rows = dtype, bytearray()
        self._size, self._count, self._written = dtype.itemsize, count, 0
        self._datasets = {}
        _scale(file, dimension, np.arange(count, dtype="u4"))
        for field in fields:
            name, *others = (
                [f"{HELD}_{n}" for n in field.names] if dimension == HELD else field.names
            )
            kind = dtype[field.name].base
            dataset = file.create_dataset(name, (count, *field.shape), kind)
            dataset.attrs["long_name"] = field.meaning
            if field.unit:
                dataset.attrs["units"] = field.unit
            if kind.kind == "S":
                dataset.attrs["_Encoding"] = "utf-8"  # so that xarray gives text
            for index, along in enumerate((dimension, *field.dimensions)):
                dataset.dims[index].attach_scale(file[along])
            for other in others:
                file[other] = dataset
            self._datasets[field.name] = dataset

    def __len__(self) -> int:
        return self._written + len(self._rows) // self._size

    def add(self, row: bytes) -> None:
        self._rows += row.ljust(self._size, b"\0")
        if len(self._rows) > _BLOCK_BYTES:
            self.flush()

    def flush(self) -> bool:
        """Whether it is now full."""
        block, self._rows = np.frombuffer(self._rows, self._dtype), bytearray()
        start, self._written = self._written, self._written + len(block)
        if len(block) and self._written <= self._count:
            for name, dataset in self._datasets.items():
                dataset[start : self._written] = block[name]
        return self._written == self._count


class _Writer:
    def __init__(
        self, file: h5py.File, header: dict[str, Any], journal: Survey, extent: Extent
    ) -> None:
        self.file, schema = file, Schema(header)
        self._describe(header)
        self._scales(schema)
        width = max(journal.longest_point - schema.dtype.itemsize, 1)
        texts = [(field.name, f"S{width}") for field in schema.fields if field.type == TEXT]
        dtype = np.dtype([*schema.dtype.descr, *texts])
        self.points = _Table(file, "point", schema.fields, dtype, extent.points)
        self.held, self.held_at = None, -1  # how many points there were at the latest hold
        if count := extent.counts[records.HELD]:
            self.held = _Table(file, HELD, schema.held_fields, schema.held_dtype, count)
        self.entries: dict[str, list[Any]] = defaultdict(list)
        self.handlers: dict[bytes, Callable[[bytes], None]] = {
            records.POINT: self.points.add,
            records.HELD: self._held,
            records.EVENT: lambda payload: self._entry("about/events", payload),
            records.NOTE: self._note,
            records.RESULT: self._result,
            records.IMAGE: self._image,
            records.INPUT: self._input,
        }

    def _describe(self, header: dict[str, Any]) -> None:
        self.file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        self.file.attrs.update({name: header[name] for name in _TEXT_ATTRIBUTES})
        about = self.file.create_group("about")
        about["bench"], about["campaign"] = header["bench"], header["campaign"]
        apart = ("bench", "campaign", "frequencies_hz")
        about["header"] = to_json({k: v for k, v in header.items() if k not in apart}).decode()

    def _scales(self, schema: Schema) -> None:
        file = self.file
        for field in schema.surfaces:
            for dimension, size in zip(field.dimensions, field.shape, strict=True):
                _scale(file, dimension, np.arange(size))
        for index, field in enumerate(schema.readings):
            reading = schema.described[field.of]
            name = f"frequencies_{field.of}" if index else "frequencies"
            frequencies_hz = np.array(reading["frequencies_hz"], float)
            if rate_hz := reading["sample_rate_hz"]:
                _scale(file, field.dimensions[0], np.arange(len(frequencies_hz)) / rate_hz, "s")
                file.create_dataset(name, data=frequencies_hz).attrs["units"] = "Hz"
                file[name].dims[0].attach_scale(file[field.dimensions[0]])
            elif field.dimensions or not index:
                _scale(file, name, frequencies_hz, "Hz")

    def _held(self, payload: bytes) -> None:
        if self.held is not None:
            self.held.add(payload)
            self.held_at = len(self.points)

    def _note(self, payload: bytes) -> None:
        note = from_json(payload)
        self._entry(f"about/notes/{note['kind']}", to_json(note["body"]))
        if self.held is not None:
            held = len(self.held) - 1 if self.held_at == len(self.points) else -1
            self._entry(f"about/held_at_notes/{note['kind']}", held)

    def _entry(self, name: str, entry: bytes | int) -> None:
        self.entries[name].append(entry)
        if len(self.entries[name]) >= _BLOCK_ENTRIES:
            self._flush_entries(name)

    def _flush_entries(self, name: str) -> None:
        entries = self.entries.pop(name)
        kind = h5py.string_dtype() if isinstance(entries[0], bytes) else np.int64
        _append(self.file, name, entries, kind)

    def _result(self, payload: bytes) -> None:
        label, arrays = records.unpack_arrays(payload)
        results = self.file.require_group("results")
        results.pop(label["name"], None)
        group = results.create_group(label["name"])
        group.attrs["summary"] = to_json(label["summary"]).decode()
        for name, array in arrays.items():
            group[name] = np.char.encode(array) if array.dtype.kind == "U" else array

    def _image(self, payload: bytes) -> None:
        label, jpeg = records.unpack_blob(payload)
        images = self.file.require_group("images")
        images.pop(label["name"], None)
        images[label["name"]] = np.frombuffer(jpeg, np.uint8)

    def _input(self, payload: bytes) -> None:
        label, packed = records.unpack_blob(payload)
        inputs = self.file["about"].require_group("inputs")
        dataset = inputs.create_dataset(str(len(inputs)), data=np.frombuffer(packed, np.uint8))
        dataset.attrs.update(name=label["name"], encoding="zlib")

    def flush(self) -> bool:
        """Whether every row that the survey counted was there."""
        for name in list(self.entries):
            self._flush_entries(name)
        return all(table.flush() for table in (self.points, self.held) if table is not None)
