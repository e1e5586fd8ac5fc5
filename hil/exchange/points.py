"""What an export holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hil.campaign.pairing.proof import RESULT as PAIRING
from hil.campaign.schema import Field
from hil.campaign.store.runfile import Run, as_text
from hil.errors import InputError
from hil.files.jsontext import to_json
from hil.files.pattern_codec import Codec
from hil.files.plugins import installed_plugin

_BLOCK_BYTES = 8_000_000
_MAX_NAME = 63  # MATLAB's


@dataclass(frozen=True)
class Points:
    run: Run
    arrays: dict[str, Any]  # NumPy arrays, or datasets still on disk

    @classmethod
    def of(cls, run: Run) -> "Points":
        job = installed_plugin("jobs", run.job)
        if job and not run.has_gaps and (combined := job.measurement(run)) is not None:
            return cls(run, dict(combined))
        arrays = {name: run.file[name] for name in run.names}
        arrays |= {"frequencies": run.frequencies, "elements": run.model.positions_m}
        if len(run.models) > 1:
            arrays |= {f"elements_{name}": model.positions_m for name, model in run.models.items()}
        antennas = {name: np.array(at) for name, at in run.header["geometry"].items() if at}
        return cls(run, arrays | antennas)

    def __len__(self) -> int:
        return len(self.arrays["response"])

    def with_results(self) -> dict[str, Any]:
        """The arrays, the job's summaries as JSON in `results`, and its `results_NAME_ARRAY`."""
        if not (summaries := self.run.summaries):
            return self.arrays
        results = {"results": np.array(to_json(summaries).decode())}
        for result in summaries:
            for key, array in self.run.need_result(result).arrays.items():
                name = stem = re.sub(r"\W", "_", f"results_{result}_{key}", flags=re.A)[:_MAX_NAME]
                if name in results:
                    name = f"{stem[:-8]}_{len(results)}"
                results[name] = readable(np.asarray(array))
        return self.arrays | results

    def results_json(self) -> bytes | None:
        """For formats that have no place for a job's summaries. A plain sweep has none."""
        if not (summaries := self.run.summaries).keys() - {PAIRING}:
            return None
        return to_json({"run": self.run.path.name, "job": self.run.job, "results": summaries})

    @cached_property
    def fields(self) -> list[Field]:
        return [field for field in self.run.fields if field.name in self.arrays]

    @cached_property
    def traces(self) -> list[Field]:
        return [field for field in self.fields if field.role == "reading" and field.dimensions]

    def need_traces(self, kind: str) -> list[Field]:
        if not self.traces:
            raise InputError(
                f"{self.run.path}: {kind} holds traces, and this run has none. Use CSV."
            )
        return self.traces

    def frequencies(self, trace: Field) -> np.ndarray:
        name = "frequencies" if trace.name == "response" else f"frequencies_{trace.of}"
        return self.arrays[name][:]

    @cached_property
    def columns(self) -> dict[str, Field]:
        """What fits in one cell of a table, by heading: patterns in hex first, then numbers."""
        surfaces = [field for field in self.fields if field.role == "states"]
        columns = {name.replace("states", "pattern", 1): f for f in surfaces for name in f.names}
        return columns | {n: f for f in self.fields if not f.dimensions for n in f.names}

    def rows(self, traces: Sequence[Field] = ()) -> Iterator[tuple[tuple[Any, ...], ...]]:
        """For each point, the values of `columns`, and its trace of each of `traces`."""
        widest = min(block_rows(self.arrays[field.name]) for field in self.fields)
        size = widest // (8 * len(self.fields)) + 1
        for start in range(0, len(self), size):
            span = slice(start, start + size)
            cells = {
                f: self._cells(f, self.arrays[f.name][span]) for f in set(self.columns.values())
            }
            rows = zip(*(cells[field] for field in self.columns.values()), strict=True)
            values = [self.arrays[field.name][span] for field in traces]
            yield from ((row, tuple(v[index] for v in values)) for index, row in enumerate(rows))

    def _cells(self, field: Field, block: np.ndarray) -> list[Any]:
        if field.role == "states":
            return Codec(field.shape, self.run.models[field.of].state_count).to_hex(block)
        if block.dtype.kind == "f" and field.role != "reading":
            block = block.astype(float).round(6)
        return readable(block).tolist()


def block_rows(array: Any) -> int:
    return max(1, _BLOCK_BYTES // max(1, array.nbytes // max(1, len(array))))


def readable(block: np.ndarray) -> np.ndarray:
    """Text is stored as UTF-8 bytes, and given as text of the same width."""
    return as_text(block).astype(f"U{block.itemsize}") if block.dtype.kind == "S" else block


def blocks(array: Any) -> Iterator[tuple[int, np.ndarray]]:
    size = block_rows(array) // (8 if array.dtype.kind == "S" else 1) + 1
    for start in range(0, max(len(array), 1), size):
        yield start, readable(array[start : start + size])
