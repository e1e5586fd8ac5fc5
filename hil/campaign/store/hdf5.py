"""Write a run file from its journal, a block at a time."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hil.campaign.store import records
from hil.campaign.store.journal import JournalReader
from hil.errors import InputError
from hil.files.jsontext import from_json, to_json

FORMAT = "ris-hil run"
FORMAT_VERSION = 1
_BLOCK_BYTES = 4_000_000
_BLOCK_ENTRIES = 2000
_TEXT_ATTRIBUTES = ("software", "started", "job", "phase")


def write_run_file(journal: JournalReader, path: Path) -> None:
    point_count = sum(kind == records.POINT for kind, _ in journal)
    if next(iter(journal), [None])[0] != records.HEADER:
        raise InputError(f"{journal.path}: the start of the journal is damaged.")
    with h5py.File(path, "w") as file:
        writer = _Writer(file, point_count)
        for kind, payload in journal:
            writer.add(kind, payload)
        writer.flush()


class _Writer:
    def __init__(self, file: h5py.File, point_count: int) -> None:
        self.file = file
        self.point_count = point_count
        self.written = 0
        self.points = bytearray()
        self.entries: dict[str, list[bytes]] = defaultdict(list)
        self.end: dict[str, Any] | None = None
        self.handlers: dict[bytes, Callable[[bytes], None]] = {
            records.HEADER: self._header,
            records.POINT: self._point,
            records.EVENT: lambda payload: self._entry("events", payload),
            records.NOTE: self._note,
            records.RESULT: self._result,
            records.IMAGE: self._image,
            records.INPUT: self._input,
        }

    def add(self, kind: bytes, payload: bytes) -> None:
        self.end = from_json(payload) if kind == records.END else None
        if kind in self.handlers:
            self.handlers[kind](payload)

    def _header(self, payload: bytes) -> None:
        file, header = self.file, from_json(payload)
        frequencies_hz = np.array(header.pop("frequencies_hz"), float)
        self.dtype = records.point_dtype(header["shape"], len(frequencies_hz))
        file.attrs.update(format=FORMAT, format_version=FORMAT_VERSION)
        file.attrs.update({name: header[name] for name in _TEXT_ATTRIBUTES})
        about = file.create_group("about")
        about["bench"], about["campaign"] = header.pop("bench"), header.pop("campaign")
        about["header"] = to_json(header).decode()
        rows, columns = header["shape"]
        self._scale("point", np.arange(self.point_count, dtype="u4"))
        self._scale("row", np.arange(rows))
        self._scale("column", np.arange(columns))
        axis = self._trace_axis(frequencies_hz, header["sample_rate_hz"])
        for name, dimensions, units, meaning in [
            ("states", ("row", "column"), "", "state of each element, seen from the front"),
            ("response", (axis,), header["unit"], "complex amplitude, phase exp(-jkd)"),
            ("time_s", (), "s", "start of the sweep, counted from the attribute 'started'"),
            ("angle_deg", (), "degree", "turntable angle as read back"),
            ("power_dbm", (), "dBm", "source level as read back"),
            ("tag", (), "", "the point's part in its job"),
        ]:
            field = self.dtype[name]
            dataset = file.create_dataset(name, (self.point_count, *field.shape), field.base)
            dataset.attrs.update({"long_name": meaning} | ({"units": units} if units else {}))
            for index, dimension in enumerate(("point", *dimensions)):
                dataset.dims[index].attach_scale(file[dimension])

    def _trace_axis(self, frequencies_hz: np.ndarray, sample_rate_hz: float | None) -> str:
        frequencies = self.file.create_dataset("frequencies", data=frequencies_hz)
        frequencies.attrs["units"] = "Hz"
        if not sample_rate_hz:
            frequencies.make_scale("frequencies")
            return "frequencies"
        # IQ samples share one frequency, so their axis is time.
        samples = self._scale("sample", np.arange(len(frequencies_hz)) / sample_rate_hz)
        samples.attrs["units"] = "s"
        frequencies.dims[0].attach_scale(samples)
        return "sample"

    def _scale(self, name: str, values: np.ndarray) -> h5py.Dataset:
        dataset = self.file.create_dataset(name, data=values)
        dataset.make_scale(name)
        return dataset

    def _point(self, payload: bytes) -> None:
        self.points += payload
        if len(self.points) > _BLOCK_BYTES:
            self._flush_points()

    def _flush_points(self) -> None:
        block, self.points = np.frombuffer(self.points, self.dtype), bytearray()
        for name in self.dtype.names or ():
            self.file[name][self.written : self.written + len(block)] = block[name]
        self.written += len(block)

    def _note(self, payload: bytes) -> None:
        note = from_json(payload)
        self._entry(f"notes/{note['kind']}", to_json(note["body"]))

    def _entry(self, name: str, text: bytes) -> None:
        self.entries[name].append(text)
        if len(self.entries[name]) >= _BLOCK_ENTRIES:
            self._flush_entries(name)

    def _flush_entries(self, name: str) -> None:
        texts, about = self.entries.pop(name), self.file["about"]
        if name not in about:
            about.create_dataset(name, (0,), h5py.string_dtype(), maxshape=(None,))
        about[name].resize((len(about[name]) + len(texts),))
        about[name][-len(texts) :] = texts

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

    def flush(self) -> None:
        if self.points:
            self._flush_points()
        for name in list(self.entries):
            self._flush_entries(name)
        self.file.attrs.update(self.end or {"status": "unfinished", "cause": ""})
