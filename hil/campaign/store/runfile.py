"""Read a run: finished, interrupted or still going."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import h5py
import numpy as np

from hil.campaign.store.hdf5 import FORMAT, FORMAT_VERSION, write_run_file
from hil.campaign.store.journal import JournalReader, journal_path, run_path
from hil.campaign.store.records import SURFACE
from hil.errors import InputError
from hil.files.jsontext import from_json
from hil.rf.surface import StateTable, SurfaceModel


class Result(NamedTuple):
    summary: dict[str, Any]
    arrays: dict[str, np.ndarray]


class Run:
    """Arrays have the same names here as in the run file and its exports.

    `states` (K, rows, columns) and `response` (K, F) stay on disk: slice them to read.
    """

    def __init__(self, path: Path, file: h5py.File, cleanup: ExitStack) -> None:
        self.path, self.file = path, file
        self.header: dict[str, Any] = from_json(file["about/header"][()])
        self.bench_text: str = file["about/bench"].asstr()[()]
        self.campaign_text: str = file["about/campaign"].asstr()[()]
        self.job: str = self.header["job"]
        self.status: str = file.attrs["status"]  # "finished", "stopped", "failed" or "unfinished"
        self.cause: str = file.attrs["cause"]
        self.states: h5py.Dataset = file["states"]
        self.response: h5py.Dataset = file["response"]
        self._cleanup = cleanup.pop_all()

    def __len__(self) -> int:
        return len(self.states)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def frequencies(self) -> np.ndarray:
        """In hertz."""
        return self.file["frequencies"][:]

    @cached_property
    def time_s(self) -> np.ndarray:
        return self.file["time_s"][:]

    @cached_property
    def angle_deg(self) -> np.ndarray:
        return self.file["angle_deg"][:]

    @cached_property
    def power_dbm(self) -> np.ndarray:
        return self.file["power_dbm"][:]

    @cached_property
    def tag(self) -> np.ndarray:
        return np.char.decode(self.file["tag"][:], "utf-8")

    @cached_property
    def model(self) -> SurfaceModel:
        """The surface as the job knew it, calibration included."""
        arrays, surface = self.need_result(SURFACE).arrays, self.header["surface"]
        states = StateTable(arrays["state_frequencies"], arrays["state_reflections"])
        rows, columns = self.header["shape"]
        return SurfaceModel(
            surface["name"],
            (rows, columns),
            arrays["elements"],
            tuple(surface["pitch_m"]),
            states,
            surface["frequency_hz"],
            arrays.get("groups"),
            arrays.get("boards"),
            surface["diodes_on"] and tuple(surface["diodes_on"]),
            surface["max_diodes_on"],
        )

    @property
    def events(self) -> list[dict[str, Any]]:
        return list(self._entries("about/events"))

    def notes(self, kind: str) -> Iterator[dict[str, Any]]:
        return self._entries(f"about/notes/{kind}")

    def _entries(self, name: str) -> Iterator[dict[str, Any]]:
        texts = self.file.get(name, ())
        for start in range(0, len(texts), 10_000):
            yield from map(from_json, texts[start : start + 10_000])

    @property
    def summaries(self) -> dict[str, dict[str, Any]]:
        """Each result's summary, by name."""
        results = self.file.get("results", {})
        return {n: from_json(g.attrs["summary"]) for n, g in results.items() if n != SURFACE}

    def result(self, name: str) -> Result | None:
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
        import cv2

        return np.asarray(cv2.imdecode(self.file["images"][name][:], cv2.IMREAD_COLOR))


def open_run(path: str | os.PathLike[str]) -> Run:
    """Open a run for reading. While its journal exists, that is read, as it is now."""
    path = readable = run_path(path)
    with ExitStack() as cleanup:
        with suppress(FileNotFoundError):  # no journal, or the run finished just now
            journal = JournalReader(journal_path(path))
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "run.h5"
            write_run_file(journal, scratch)
            readable = scratch
        if not readable.is_file():
            raise InputError(f"{path}: no such file.")
        try:
            file = cleanup.enter_context(h5py.File(readable, "r"))
            if file.attrs.get("format") != FORMAT:
                raise InputError(f"{path}: this HDF5 file is not a ris-hil run.")
            if file.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: a newer release wrote this. Upgrade ris-hil.")
            return Run(path, file, cleanup)
        except (OSError, KeyError, ValueError) as error:
            raise InputError(f"{path}: this is not a run file, or it is damaged: {error}") from None
