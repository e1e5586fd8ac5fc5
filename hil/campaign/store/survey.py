"""One reading of a journal, which finds how much of it can be relied on."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hil.campaign.schema import upgraded
from hil.campaign.store import records
from hil.campaign.store.journal import JournalReader
from hil.errors import InputError
from hil.files.jsontext import from_json


class Extent(NamedTuple):
    """A first part of a journal."""

    size: int  # bytes
    counts: Counter[bytes]  # of its records, by kind

    @property
    def points(self) -> int:
        return self.counts[records.POINT]


class Survey:
    """`vouched` ends where points begin that no check has vouched for. `sound` ends at the first
    damage too, so that each of its points has its true number."""

    def __init__(self, path: Path) -> None:
        reader, counts = JournalReader(path), Counter[bytes]()
        self.path, self.size = path, reader.size
        self.revision = 0  # how often points that had counted were taken back
        self.longest_point = 0  # bytes
        self.scene_undone = False  # points were taken back past a prompt, and none has followed
        self._header = doubt = intact = None
        kind, payload, end, points = b"", b"", 0, 0
        for kind, payload in reader:
            if reader.damage and intact is None:
                intact = Extent(end, counts + Counter({records.POINT: points}))
            end = reader.end
            if kind == records.POINT:
                points += 1
                if len(payload) > self.longest_point:
                    self.longest_point = len(payload)
                continue
            if kind == records.DOUBT:
                doubt = Extent(reader.position, counts + Counter({records.POINT: points}))
            elif kind == records.VOUCHED:
                doubt = None
            elif kind == records.REVISION:
                self.revision = int(payload)
            elif kind == records.EVENT:
                if (event := from_json(payload)["kind"]) in ("prompt", records.UNDONE):
                    self.scene_undone = event == records.UNDONE
            elif kind == records.HEADER and not reader.damage:
                self._header = payload
            counts[kind] += 1
        self.whole = Extent(end, counts + Counter({records.POINT: points}))
        self.vouched = doubt or self.whole
        self.sound = intact if intact and intact.size < self.vouched.size else self.vouched
        self.damage = reader.damage
        ended = kind == records.END and not self.damage
        self.end: dict[str, str] = from_json(payload) if ended else records.UNFINISHED

    @property
    def has_header(self) -> bool:
        return self._header is not None

    def header(self) -> dict[str, Any]:
        if self._header is None:
            JournalReader(self.path).check_start()
            raise InputError(f"{self.path}: the start of the journal is damaged.")
        return upgraded(from_json(self._header))

    def records(self, extent: Extent) -> Iterator[tuple[bytes, bytes]]:
        """Those of the extent, and every event."""
        reader = JournalReader(self.path, self.whole.size)
        for record in reader:
            if reader.position < extent.size or record[0] == records.EVENT:
                yield record

    def name_damage(self) -> str:
        first, more = self.damage[0], len(self.damage) - 1
        places = f" and in {more} more place{'s' * (more > 1)}" if more else ""
        return f"{self.path} is damaged from byte {first.start} to {first.stop}{places}."
