"""A bench whose real drivers are answered from a wire log, faults and silences included."""

import tempfile
import zipfile
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.bench.slots import slots
from hil.clock import Clock
from hil.drivers.wire_log import WireEvent, read_wire_log
from hil.errors import DeviceError, InputError
from hil.files.settings import FileOrDict, Place
from hil.sim.clock import VirtualClock

BUNDLED_LOG, BUNDLED_BENCH = "wire.jsonl", "bench.toml"
MAX_BUNDLE_BYTES = 1_000_000_000


class ReplayedLink:
    """Answers a request as the device did the next time that it got the same bytes.

    A driver that has been mended may therefore skip or repeat requests, but not invent one.
    """

    def __init__(self, name: str, events: list[WireEvent], clock: Clock) -> None:
        self.name, self._clock = name, clock
        self._exchanges: list[list[WireEvent]] = []  # an open or a write, and the reads after it
        for event in events:
            if event.step in ("open", "write"):
                self._exchanges.append([event])
            elif event.step == "read" and self._exchanges:
                self._exchanges[-1].append(event)
        self.seed = next((event.data for event in events if event.step == "open"), "")
        self._next = 0
        self._reads: deque[WireEvent] = deque()

    def open(self) -> None:
        self._reads.clear()
        self._request("open", self.seed)

    def close(self) -> None:
        """There is nothing to release."""

    def write(self, data: bytes) -> None:
        self._request("write", data.decode("latin-1"))

    def read(self, timeout_s: float, count: int | None = None) -> bytes:
        if not (self._reads and (self._reads[0].data or self._reads[0].error)):
            self._clock.sleep(timeout_s)
        return self._happen(self._reads.popleft()) if self._reads else b""

    def _request(self, step: str, data: str) -> None:
        count = len(self._exchanges)
        for ahead in range(count):
            request, *reads = self._exchanges[at := (self._next + ahead) % count]
            if (request.step, request.data) == (step, data):
                self._next = at + 1
                self._reads = deque([*(read for read in self._reads if read.data), *reads])
                self._happen(request)
                return
        raise DeviceError(f"{self.name}: the wire log has no {step} of {data[:200]!r}.")

    def _happen(self, event: WireEvent) -> bytes:
        self._clock.sleep(event.time_s - self._clock.now())
        if event.error is not None:
            raise OSError(event.error)
        return event.data.encode("latin-1")


class _AtEveryAddress(dict[str, Any]):
    def get(self, address: str, default: Any = None) -> Any:
        return self["link"]


class WireReplay:
    """The stand-in. It leaves out the devices that have nothing in the log, such as cameras."""

    def __init__(self, file: BenchFile, log: Path) -> None:
        self.clock: Clock = VirtualClock()
        self._file = file
        events: dict[str, list[WireEvent]] = defaultdict(list)
        for event in (logged := read_wire_log(log)):
            events[event.device].append(event)
        self.clock.sleep(logged[0].time_s if logged else 0.0)
        if unknown := events.keys() - {entry.name for entry in file.layout.entries}:
            raise file.place.error(f"{log.name} is of another bench: this has no {min(unknown)}.")
        self.links = {name: ReplayedLink(name, own, self.clock) for name, own in events.items()}

    def create_devices(self) -> dict[str, Any]:
        devices = {}
        for slot in slots(self._file, self.clock):
            if link := self.links.get(slot.context.name):
                if slot.role == "camera" or slot.table.keys() & {"remote", "command"}:
                    raise slot.context.place.error("this has no wire, so no log can answer for it.")
                context = replace(slot.context, in_memory=_AtEveryAddress(link=link))
                devices[context.name] = replace(slot, context=context).create()
        return devices

    def operator(self, text: str, action: str) -> None:
        """What the operator did is already in the log."""

    def describe(self) -> dict[str, Any]:
        return {"kind": "wire log"}

    def close(self) -> None:
        """Nothing is open."""


def replayed_bench(log: Path, bench: FileOrDict | None = None) -> Bench:
    """Not yet opened. `log` is a bundle, or a wire log with the `bench` on which it was made.

    A bundle comes from somebody else, so its bench file may name no code.
    """
    with tempfile.TemporaryDirectory() as folder:
        if zipfile.is_zipfile(log):
            with zipfile.ZipFile(log) as bundle:
                if not {BUNDLED_LOG, BUNDLED_BENCH} <= set(bundle.namelist()):
                    raise InputError(f"{log} was not written by `hil doctor --bundle`.")
                if sum(member.file_size for member in bundle.infolist()) > MAX_BUNDLE_BYTES:
                    raise InputError(f"{log} unpacks to over {MAX_BUNDLE_BYTES:,} bytes.")
                bundle.extractall(folder)
            log = Path(folder, BUNDLED_LOG)
            place = replace(Place.of(Path(folder, BUNDLED_BENCH), "bench"), names_code=False)
        elif bench is None:
            raise InputError(f"{log} is no bundle, so give the bench file that it was logged on.")
        file = BenchFile.read(place) if bench is None else BenchFile.load(bench)
        return Bench(file, WireReplay(file, log))
