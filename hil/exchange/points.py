"""What an export holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hil.campaign.store.runfile import Run
from hil.files.pattern_codec import Codec
from hil.files.plugins import installed_plugin

_BLOCK_BYTES = 8_000_000
PER_POINT = ("time_s", "angle_deg", "power_dbm", "tag")


@dataclass(frozen=True)
class Points:
    run: Run
    arrays: dict[str, Any]  # NumPy arrays, or datasets still on disk

    @classmethod
    def of(cls, run: Run) -> "Points":
        job = installed_plugin("jobs", run.job)
        if job and not run.has_gaps and (combined := job.measurement(run)) is not None:
            return cls(run, dict(combined))
        arrays = {name: run.file[name] for name in ("states", "response", *PER_POINT)}
        arrays |= {"frequencies": run.frequencies, "elements": run.model.positions_m}
        antennas = {name: np.array(at) for name, at in run.header["geometry"].items() if at}
        return cls(run, arrays | antennas)

    def __len__(self) -> int:
        return len(self.arrays["response"])

    @property
    def per_point(self) -> list[str]:
        """Those of `PER_POINT` that it has."""
        return [name for name in PER_POINT if name in self.arrays]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each point's `pattern` in hex, `response`, and `per_point` values."""
        codec = Codec(self.run.model.shape, self.run.model.state_count)
        size = min(block_rows(self.arrays[name]) for name in ("states", "response")) // 8 + 1
        for start in range(0, len(self), size):
            span = slice(start, start + size)
            columns = {name: readable(self.arrays[name][span]).tolist() for name in self.per_point}
            columns["pattern"] = codec.to_hex(self.arrays["states"][span])
            columns["response"] = self.arrays["response"][span]
            for values in zip(*columns.values(), strict=True):
                yield dict(zip(columns, values, strict=True))


def block_rows(array: Any) -> int:
    return max(1, _BLOCK_BYTES // max(1, array.nbytes // max(1, len(array))))


def readable(block: np.ndarray) -> np.ndarray:
    """Tags are stored as UTF-8 bytes, and given as text."""
    if block.dtype.kind != "S":
        return block
    return np.char.decode(block, "utf-8").astype(f"U{block.itemsize}")


def blocks(array: Any) -> Iterator[tuple[int, np.ndarray]]:
    size = block_rows(array) // (8 if array.dtype.kind == "S" else 1) + 1
    for start in range(0, max(len(array), 1), size):
        yield start, readable(array[start : start + size])
