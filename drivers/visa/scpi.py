"""The SCPI conversation: one query at a time, every reply checked, errors read from the queue."""

import re
from collections.abc import Callable

import numpy as np

from hil.devices import Context
from hil.drivers.visa.link import visa_link
from hil.drivers.wire import Wire
from hil.errors import DeviceError, DeviceFault

NOT_A_NUMBER = 1e30  # SCPI writes NaN as 9.91e37 and infinity as 9.9e37
MAX_QUEUED_ERRORS = 200
PROBE_S = 0.1  # after this, ask whether an optional query was understood
CATCH_UP_S = 1.0  # by which it may delay RF off
# Errors that explain a missing reply: all but none, an ignored trigger, and an interrupted query.
_REFUSAL = re.compile(r"(?!\+?0|-21[13]|-410)")
_ERROR = re.compile(r'([-+]?\d+)\s*,\s*(["\']?[A-Za-z].*|"")')


def transfer_s(numbers: int) -> float:
    """The longest that so many should take, over GPIB or from an instrument that formats ASCII."""
    return numbers * 2e-4


class Scpi:
    def __init__(self, resource: str, timeout_s: float, context: Context) -> None:
        hint = "Check that it is the right instrument and port, and that no other program holds it."
        self.wire = Wire(visa_link(resource, timeout_s), resource, context, hint)
        self.timeout_s = timeout_s
        self.fault = self.wire.fault
        # False from a query until its whole reply is read: a late one would answer the next query.
        self.in_step = False
        self._started: tuple[str, float] | None = None  # a query whose reply is left for later
        self._block_ending = b"\n"
        self._unsupported: set[str] = set()
        self._confirmed: dict[str, str] = {}

    def open(self) -> None:
        self.wire.open()
        self.in_step, self._started = True, None

    def close(self) -> None:
        self.in_step, self._started = False, None
        self.wire.close()

    def catch_up(self) -> None:
        """After Ctrl-C has cut an exchange short, skip all that comes before a known reply."""
        self._abandon()
        if not self.in_step:
            self.write("*IDN?")
            self.wire.read_until(self._confirmed["*IDN?"].encode(), CATCH_UP_S, "*IDN?")
            self._raw_line("*IDN?")
            self.in_step = True

    def refusal(self, cause: str) -> DeviceError:
        return DeviceError(f"{self.wire.label}: {cause}")

    def write(self, command: str) -> None:
        if self._started:
            self._abandon()
        self.wire.write(command.encode() + b"\n")

    def start(self, query: str, longer_s: float) -> None:
        """Send a query now. The next call that asks the same only reads its reply."""
        self._abandon()
        self._ask(query)
        self._started = query, longer_s

    @property
    def started(self) -> bool:
        return self._started is not None

    def _abandon(self) -> None:
        """Wait out a started sweep. Started data are left, and the link is then out of step."""
        if self._started and self._started[0].endswith("*OPC?"):
            self.complete(*self._started)
        self._started = None

    def query(self, query: str, longer_s: float = 0.0) -> str:
        self._ask(query)
        reply = self._line(query, longer_s)
        self.in_step = True
        return reply

    def text(self, query: str) -> str:
        """Asked twice when new, since nothing else tells damaged text from sound."""
        return self._same_again(query, self.query(query))

    def number(self, query: str, longer_s: float = 0.0) -> float:
        return self.parse_number(query, self.query(query, longer_s))

    def parse_number(self, query: str, reply: str) -> float:
        return float(self.parse_numbers(query, reply, 1)[0])

    def parse_numbers(self, query: str, reply: str, count: int | None) -> np.ndarray:
        try:
            values = np.array(reply.split(","), float)
        except ValueError:
            raise self.unexpected(query, reply) from None
        return self._valid(query, values, count)

    def switch(self, query: str) -> bool:
        return self.parse_switch(query, self.query(query))

    def parse_switch(self, query: str, reply: str) -> bool:
        word = reply.upper().removeprefix("+")
        if word not in ("1", "ON", "TRUE", "0", "OFF", "FALSE"):
            raise self.unexpected(query, reply)
        return word in ("1", "ON", "TRUE")

    def complete(self, command: str, longer_s: float = 0.0) -> None:
        """Send a message that ends in *OPC?, and wait for it."""
        if (reply := self.query(command, longer_s)) not in ("1", "+1"):
            raise self.unexpected(command, reply)

    def set(self, *commands: str) -> None:
        """Send settings, each of which the instrument must accept."""
        if not self.attempt(*commands):
            return
        for command in commands:  # to find out which, if the error was not an older one
            if errors := self.attempt(command):
                raise self.refusal(
                    f"the instrument refused {command} with {'; '.join(errors[:3])}. "
                    "Check the profile, and the settings against the instrument's range."
                )

    def attempt(self, *commands: str) -> list[str]:
        """Send settings that not every model has. Returns the errors that they caused."""
        for command in commands:
            self.write(command)
        return self.errors() if commands else []

    def optional(self, query: str) -> str | None:
        """None if this model lacks the query, which shows as silence and, mostly, an error."""
        for _ in range(0 if query in self._unsupported else 3):  # a reply may have gone astray
            reply, queued = self._probe(query)
            if reply is not None:
                return self._same_again(query, reply)
            if any(map(_REFUSAL.match, queued)):
                break
            if queued:
                return self.text(query)  # it is slow, and the probe interrupted it
        self._unsupported.add(query)
        return None

    def _probe(self, query: str) -> tuple[str | None, list[str]]:
        """The reply, or else the errors queued, without waiting out the timeout."""
        self._ask(query)
        try:
            reply = self._line(query, PROBE_S - self.timeout_s)
        except DeviceFault:
            self.write("SYST:ERR?")
            reply = self._line(query)
            if _ERROR.fullmatch(reply):
                self.in_step = True
                return None, self._rest_of_errors(reply)
            self._line("SYST:ERR?")
        self.in_step = True
        return reply, []

    def held(self, read: Callable[[], np.ndarray]) -> np.ndarray | None:
        """`read()`, or None if the instrument has no valid data to give. Link damage is a fault."""
        try:
            return read()
        except DeviceFault:
            if not self.in_step:
                # Silence with an error queued means no data. Anything else is a reply gone astray.
                self.in_step = True
                if not any(map(_REFUSAL.match, self.errors())):
                    self.in_step = False
                    raise
        return None

    def errors(self) -> list[str]:
        """Empty the error queue."""
        return self._rest_of_errors(self.query("SYST:ERR?"))

    def check(self, doing: str) -> None:
        self._raise_errors(self.errors(), doing)

    def numbers(
        self, query: str, dtype: str, count: int | None, longer_s: float = 0.0
    ) -> np.ndarray:
        """A binary block or an ASCII list, valid and complete, with nothing in the error queue."""
        longer_s += transfer_s(count or 0)
        self._ask(query)
        first = self.wire.read_exact(1, self.timeout_s + longer_s, query)
        if first != b"#":
            reply = self._decode(query, first + self._raw_line(query, longer_s))
            self.in_step = True
            self.check(query)
            return self.parse_numbers(query, reply, count)
        payload, ending = self._block(query, longer_s)
        if ending != self._block_ending:
            # An instrument's habit, or else the block lost or gained a byte.
            self._ask(query)
            first = self.wire.read_exact(1, self.timeout_s + longer_s, query)
            if first != b"#" or self._block(query, longer_s)[0] != payload:
                raise self.unexpected(query, "a block that differs when read again")
            self._block_ending = ending
        if len(payload) % np.dtype(dtype).itemsize:
            raise self.unexpected(query, f"a block of {len(payload)} bytes")
        return self._valid(query, np.frombuffer(payload, dtype), count)

    def unexpected(self, query: str, reply: str | bytes) -> DeviceFault:
        self.in_step = False
        return self.fault(f"unexpected reply to {query}: {reply[:60]!r}. {self.wire.hint}")

    def _block(self, query: str, longer_s: float) -> tuple[bytes, bytes]:
        """The payload after "#", read by count as it may hold LF, and the line ending after it."""
        size = 1
        for _ in ("the number of digits", "the number of bytes"):
            digits = self.wire.read_exact(size, self.timeout_s, query)
            if not digits.isdigit():
                raise self.unexpected(query, b"#" + digits)
            size = int(digits)
        payload = self.wire.read_exact(size, self.timeout_s + longer_s, query)
        # The next reply shows whether an LF followed, so none has to be waited for.
        self.write("SYST:ERR?")
        line = self._raw_line(query)
        ending = line if line in (b"\n", b"\r\n") else b""
        if ending:
            line = self._raw_line("SYST:ERR?")
        self.in_step = True
        first_error = self._decode(query, line) if line[:1] in b"+-0123456789" else repr(line)
        self._raise_errors(self._rest_of_errors(first_error), query)
        return payload, ending

    def _valid(self, query: str, values: np.ndarray, count: int | None) -> np.ndarray:
        if count is not None and len(values) != count:
            raise self.fault(
                f"{query} gave {len(values)} numbers where {count} were due. "
                "Was the instrument preset, or changed at its front panel?"
            )
        if not len(values) or not np.abs(values).max() < NOT_A_NUMBER:
            raise self.fault(f"{query} gave values that were never measured (9.91e37).")
        return values

    def _rest_of_errors(self, reply: str) -> list[str]:
        errors: list[str] = []
        while len(errors) < MAX_QUEUED_ERRORS:
            if not (error := _ERROR.fullmatch(reply)) and reply not in ("0", "+0"):
                raise self.unexpected("SYST:ERR?", reply)
            if not error or int(error[1]) == 0:
                return errors
            errors.append(reply)
            reply = self.query("SYST:ERR?")
        raise self.fault(f"its error queue never empties: {errors[-1]}.")

    def _raise_errors(self, errors: list[str], doing: str) -> None:
        if errors:
            raise self.fault(f"the instrument reported {'; '.join(errors[:3])} at {doing}.")

    def _same_again(self, query: str, reply: str) -> str:
        if self._confirmed.get(query) != reply and self.query(query) != reply:
            raise self.unexpected(query, reply)
        self._confirmed[query] = reply
        return reply

    def _ask(self, query: str) -> None:
        if self._started:
            if self._started[0] == query:
                self._started = None
                return
            self._abandon()
        if not self.in_step:
            raise self.fault("an earlier exchange was cut short, so the link must be reopened.")
        self.in_step = False
        self.write(query)

    def _raw_line(self, what: str, longer_s: float = 0.0) -> bytes:
        return self.wire.read_until(b"\n", self.timeout_s + longer_s, what)

    def _line(self, what: str, longer_s: float = 0.0) -> str:
        return self._decode(what, self._raw_line(what, longer_s))

    def _decode(self, query: str, line: bytes) -> str:
        if not line.isascii():
            raise self.unexpected(query, line)
        return line.decode().strip()
