"""A TCP server that answers a query with one number, or sends a line with one now and then."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, StringConstraints

from hil.devices import Context
from hil.drivers.scalar.base import Meter, ScalarSettings
from hil.drivers.serial.link import SerialLink
from hil.drivers.wire import Wire
from hil.files.settings import validate

QUIET_S, BACKLOG_S = 0.002, 0.25  # a backlog has no such gap, and is read within that time


def _address(text: str) -> str:
    if re.fullmatch(r"memory://\w+", text):
        return text
    if not (match := re.fullmatch(r"(?:tcp://|socket://)?([^\s/*@]+:\d{1,5})", text.strip())):
        raise ValueError('give the host and port to connect to, as in "127.0.0.1:7600"')
    return f"socket://{match[1]}"


class SocketSettings(ScalarSettings):
    address: Annotated[str, AfterValidator(_address)]
    query: Annotated[str, StringConstraints(pattern=r"^[^\n]{0,500}$")] | None = None


class SocketMeter(Meter):
    def __init__(self, settings: SocketSettings, context: Context) -> None:
        super().__init__(settings, settings.address, context)
        hint = "Check its server, and the query key."
        self.wire = Wire(SerialLink(settings.address), settings.address, context, hint)
        self._described["query"] = self._query = settings.query

    def open(self) -> None:
        self.wire.open()

    def close(self) -> None:
        super().close()
        self.wire.close()

    def _reading(self, fresh_s: float) -> float:
        self.clock.sleep(fresh_s - self.clock.now())
        if self._query is None:
            self.wire.drain(QUIET_S, BACKLOG_S)
            self._line("the wait for a reading")  # its start may have gone with the backlog
            return self._parse(self._line("the wait for a reading"))
        if unasked := self.wire.drain().strip():
            raise self.fault(f"it sent {unasked[:40]!r} unasked. If it streams, remove query.")
        self.wire.write(self._query.encode() + b"\n")
        return self._parse(self._line(self._query))

    def _line(self, what: str) -> str:
        return self.wire.read_until(b"\n", self.timeout_s, what).decode(errors="replace")


def create_receiver(table: dict[str, Any], context: Context) -> SocketMeter:
    return SocketMeter(validate(SocketSettings, table, context.place), context)
