"""A job is a campaign file's table. Its entry point in the group `hil.jobs` names the table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchTables
from hil.bench.plugins import plugins
from hil.campaign.session import Session
from hil.files.settings import MAX_TOML_BYTES, Place, Settings, parse_toml, suggest, validate
from hil.files.text import read_text

if TYPE_CHECKING:
    from hil.campaign.store.runfile import Run


@dataclass(frozen=True)
class Stepping:
    """How a plan uses the board's table."""

    entries: int
    uploads: float  # of each entry, for each point that is kept
    passes: float  # likewise


@dataclass(frozen=True)
class Plan:
    run: Callable[[Session], None]
    points: int | None  # None where the job runs until it is stopped
    other_time_s: float = 0.0  # beyond measuring: turning, computing, waiting for frames
    other_bytes: int = 0
    stepping: Stepping | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # shown by --dry-run


class Job(Settings):
    def prepare(self, bench: Bench, place: Place) -> Plan:
        """Read every input and refuse whatever cannot work. The bench is open, with RF off."""
        raise NotImplementedError

    @staticmethod
    def measurement(run: "Run") -> dict[str, np.ndarray] | None:
        """What `hil export` writes in place of the raw points, for a job that combines them."""
        return None


@dataclass(frozen=True)
class Campaign:
    name: str  # of the job's table
    job: Job
    place: Place

    @classmethod
    def parse(cls, place: Place) -> "Campaign":
        tables, jobs = parse_toml(place), plugins("jobs")
        for name in tables.keys() - jobs.keys():
            if name in BenchTables.model_fields:
                raise place.within(name).error("this belongs in the bench file, given by --bench.")
            raise place.within(name).error(f"unknown job. {suggest(name, jobs)}")
        if len(tables) != 1:
            raise place.error(
                f"a campaign has exactly one of the tables {', '.join(sorted(jobs))}."
            )
        ((name, table),) = tables.items()
        return cls(name, validate(jobs[name].load(), table, place.within(name)), place.within(name))

    @classmethod
    def load(cls, path: Path) -> "Campaign":
        return cls.parse(Place(path, read_text(path, MAX_TOML_BYTES)))
