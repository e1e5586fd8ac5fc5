"""A job is a campaign file's table, and the table's name is that of a plug-in in `hil.jobs`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchTables
from hil.campaign.session import Session
from hil.files.plugins import find_plugin, is_reference, plugin_names
from hil.files.settings import FileOrDict, Place, Settings, parse_toml, suggest, validate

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
    """What `Job.prepare` returns: the function that measures, and what to expect of it."""

    run: Callable[[Session], None]
    points: int | None  # None where the job runs until it is stopped
    other_time_s: float = 0.0  # beyond measuring: turning, computing, waiting for frames
    other_bytes: int = 0
    stepping: Stepping | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)  # shown by --dry-run
    survey: Callable[[], Mapping[str, Any]] = dict  # more, that --dry-run measures with RF off


class Job(Settings):
    """The base of every kind of campaign. A subclass's fields are the keys of its table.

    It is a pydantic model, so a field's type and default check what the user wrote. The types in
    `hil.files.units` take text such as "5.5 GHz", and `hil.files.settings.InputPath` a file that
    the run keeps a copy of. A campaign names a subclass by its entry point, or as ["module:Class"].
    """

    def prepare(self, bench: Bench, place: Place) -> Plan:
        """Read every input and refuse whatever cannot work, without measuring.

        Args:
            bench: Open, with RF off.
            place: This table in the campaign. `raise place.within("key").error("why")` refuses
                with the file and line, and `place.resolve(path)` finds a file beside it.

        Returns:
            A `Plan`, whose `run(session)` measures. To resume, it is run again and answered from
            the journal, so it must ask for the same patterns when given the same answers.
        """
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
        tables, jobs = parse_toml(place), plugin_names("jobs")
        for name in tables:
            if name in BenchTables.model_fields:
                raise place.within(name).error("this belongs in the bench file, given by --bench.")
            if name not in jobs and not is_reference(name):
                raise place.within(name).error(f"unknown job. {suggest(name, jobs)}")
        if len(tables) != 1:
            raise place.error(f"a campaign has exactly one of the tables {', '.join(jobs)}.")
        ((name, table),) = tables.items()
        kind = find_plugin("jobs", name, place := place.within(name))
        if not (isinstance(kind, type) and issubclass(kind, Job)):
            raise place.error("a job is a subclass of hil.Job.")
        return cls(name, validate(kind, table, place), place)

    @classmethod
    def load(cls, given: "FileOrDict | Campaign") -> "Campaign":
        return given if isinstance(given, Campaign) else cls.parse(Place.of(given, "campaign"))
