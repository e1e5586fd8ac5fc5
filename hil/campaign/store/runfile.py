"""Read a run: finished, interrupted or still going."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import h5py
import msgspec
import numpy as np

from hil.campaign.schema import Field, Header, Schema, upgraded
from hil.campaign.store.hdf5 import FORMAT, FORMAT_VERSION, HELD
from hil.campaign.store.journal import run_path
from hil.campaign.store.records import is_surface, surface_result
from hil.errors import InputError
from hil.files.jsontext import from_json
from hil.files.sealed import HDF5_ERRORS, check_seal
from hil.files.versions import check_version
from hil.rf.surface import SurfaceModel, model_from_arrays

if TYPE_CHECKING:
    import xarray


class NotARun(InputError):
    """Somebody else's HDF5 file."""


class Result(NamedTuple):
    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Run:
    """A recorded run, as `hil.open_run` gives it. Close it, or use it in a `with` block.

    Each array has the same name as in the run file and its exports: `run.time_s`, or
    `run["time_s"]`. `names` lists them. Patterns and readings, such as `states` (K, rows, columns)
    and `response` (K, F), stay on disk until they are sliced; the others are NumPy arrays.

    Attributes:
        status: "finished", "stopped", "failed" or "unfinished". `cause` says why it failed.
        header: The devices, their settings, the job's settings and the list of fields.
        warnings: What was wrong with the run's files, and what was done about it.
        unchecked_points: The last points of a running or killed campaign that are left out,
            because no check of the instruments' settings has followed them.
        has_gaps: Points are missing between its rows. Only with `open_run(salvage=True)`.
    """

    def __init__(
        self, path: Path, source: Path | None = None, cleanup: ExitStack | None = None
    ) -> None:
        """Opens the run file alone, or `source` in its place. `open_run` reads the journal too."""
        self.path = path
        self.unchecked_points, self.has_gaps = 0, False
        self._arrays: dict[str, np.ndarray] = {}
        if not (source or path).is_file():
            raise InputError(f"{path}: no such file.")
        sealed = source is not None or check_seal(path)
        with cleanup or ExitStack() as cleanup:
            try:
                self._read(cleanup.enter_context(h5py.File(source or path, "r")))
                if not sealed:
                    self._try_every_part()
            except HDF5_ERRORS as error:
                raise InputError(
                    f"{path}: this is not a run file, or it is damaged: {error}"
                ) from None
            self._cleanup = cleanup.pop_all()
        self.warnings: list[str] = []
        if not sealed and self.file.attrs["format_version"] > 1:
            self.warnings.append(f"Another program has saved {path}, so it has lost its checksum.")

    def _read(self, file: h5py.File) -> None:
        if file.attrs.get("format") != FORMAT:
            raise NotARun(f"{self.path}: this HDF5 file is not a ris-hil run.")
        check_version(self.path, file.attrs["format_version"], FORMAT_VERSION)
        self.file = file
        self.frequencies: np.ndarray = file["frequencies"][:]  # Hz, of the first reading
        header = upgraded(
            from_json(file["about/header"][()]) | {"frequencies_hz": self.frequencies}
        )
        self.schema = Schema(header)
        del header["frequencies_hz"]
        self.header: dict[str, Any] = header
        self.bench_text: str = file["about/bench"].asstr()[()]
        self.campaign_text: str = file["about/campaign"].asstr()[()]
        self.job: str = header["job"]
        self.status: str = file.attrs["status"]
        self.cause: str = file.attrs["cause"]
        self.states: h5py.Dataset = file["states"]
        self.response: h5py.Dataset = file["response"]

    def _try_every_part(self) -> None:
        """With no checksum, meet whatever damage can be met now, where the error can name it."""

        def read(name: str, part: h5py.HLObject) -> None:
            dict(part.attrs)
            if isinstance(part, h5py.Dataset) and part.ndim:
                part[-1:]

        self.file.visititems(read)
        msgspec.convert(self.header, Header)
        for field in self.fields:
            if (stored := self.file[field.name]).shape != (len(self), *field.shape):
                raise ValueError(f"{field.name} has the shape {stored.shape}")
        _ = self.events, self.summaries, self.models

    def __len__(self) -> int:
        return len(self.states)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    @property
    def fields(self) -> list[Field]:
        """What each point holds: every field's `name`, `type`, `dimensions` and `unit`."""
        return self.schema.fields

    @cached_property
    def names(self) -> list[str]:
        """Of the arrays: the points' fields, the readings' frequencies and any held patterns."""
        names = [name for field in self.fields for name in field.names]
        more = ["frequencies", *(f"frequencies_{field.of}" for field in self.schema.readings)]
        more += [f"{HELD}_{name}" for field in self.schema.held_fields for name in field.names]
        return names + [name for name in more if name in self.file]

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(f"{self.path} has no array {name}, only {', '.join(self.names)}.")
        if name not in self._arrays:
            if (dataset := self.file[name]).ndim > 1:
                return dataset
            values = dataset[:]
            self._arrays[name] = as_text(values) if values.dtype.kind == "S" else values
        return self._arrays[name]

    def __getattr__(self, name: str) -> Any:
        if name != "names" and "schema" in vars(self) and name in self.names:
            return self[name]
        raise AttributeError(f"This run has no {name}.")

    def to_xarray(self, tag: str = "point") -> "xarray.Dataset":
        """The points as a labelled grid, in memory.

        Its dimensions are those of `pass_number`, each axis by its name, `power_dbm`, `repeat` and
        `beam` that take several values. A cell that was not measured holds NaN.

        Args:
            tag: Which points to take. "reference" gives a sweep's references.
        """
        from hil.campaign.store.grid import labelled_grid

        return labelled_grid(self, tag)

    @cached_property
    def models(self) -> dict[str, SurfaceModel]:
        """Each surface as the job knew it, calibration included, by name."""
        return {
            name: model_from_arrays(described, self.need_result(surface_result(index, name)).arrays)
            for index, (name, described) in enumerate(self.header["surfaces"].items())
        }

    @property
    def model(self) -> SurfaceModel:
        """The first surface."""
        return next(iter(self.models.values()))

    @property
    def events(self) -> list[dict[str, Any]]:
        """Faults, pauses, prompts and the like. Each has a `kind`, `text`, `point` and `time_s`."""
        return list(self._entries("about/events"))

    def notes(self, kind: str) -> Iterator[dict[str, Any]]:
        """The bodies that were given to `session.note` with this `kind`, in order."""
        return self._entries(f"about/notes/{kind}")

    def held_at_notes(self, kind: str) -> np.ndarray:
        """For each note of this `kind`, the row of `held_states` that was on the board, or -1."""
        if (rows := self.file.get(f"about/held_at_notes/{kind}")) is not None:
            return rows[:]
        return np.full(len(self.file.get(f"about/notes/{kind}", ())), -1)

    def _entries(self, name: str) -> Iterator[dict[str, Any]]:
        texts = self.file.get(name, ())
        for start in range(0, len(texts), 10_000):
            yield from map(from_json, texts[start : start + 10_000])

    @property
    def summaries(self) -> dict[str, dict[str, Any]]:
        """Each result's summary, by name."""
        results = self.file.get("results", {})
        return {n: from_json(g.attrs["summary"]) for n, g in results.items() if not is_surface(n)}

    def result(self, name: str) -> Result | None:
        """The summary and arrays that the job saved under `name`, if it did."""
        group = self.file.get(f"results/{name}")
        if group is None:
            return None
        return Result(from_json(group.attrs["summary"]), {k: v[()] for k, v in group.items()})

    def need_result(self, name: str) -> Result:
        if (result := self.result(name)) is None:
            raise InputError(f"{self.path}: this {self.status} {self.job} run holds no {name}.")
        return result

    @property
    def image_names(self) -> list[str]:
        return list(self.file.get("images", ()))

    def image(self, name: str) -> np.ndarray:
        """The picture of that `name`, as (height, width, 3) BGR."""
        import cv2

        return np.asarray(cv2.imdecode(self.file["images"][name][:], cv2.IMREAD_COLOR))


def open_run(path: str | os.PathLike[str], *, salvage: bool = False) -> Run:
    """Open a run for reading, from the fuller of its run file and its journal as they are now.

    Args:
        path: The run file, or its journal.
        salvage: Also give the good points that lie behind damage in the journal. The points lost
            in between are left out, so a row's number no longer tells its place in the campaign.

    Raises:
        InputError: There is no such run, it is damaged, or a newer release wrote it.
    """
    from hil.campaign.store.fullest import open_fullest  # which opens run files as `Run`s

    path, run = run_path(path), None
    with suppress(FileNotFoundError):  # the run finished, and deleted its journal, just now
        run = open_fullest(path, salvage)
    run = Run(path) if run is None else run
    for warning in run.warnings:
        logging.getLogger("hil").warning(warning)
    return run


def as_text(values: np.ndarray) -> np.ndarray:
    """Text is stored as UTF-8 bytes. It has few distinct values, so each is decoded once."""
    distinct, which = np.unique(values, return_inverse=True)
    return np.asarray(np.array([text.decode(errors="replace") for text in distinct], str)[which])
