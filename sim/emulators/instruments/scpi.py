"""The SCPI language: long and short forms, optional nodes, chained commands, the error queue."""

import math
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hil.sim.emulators.base import Reply, Rig

MAX_ERRORS = 100
MAX_MESSAGE_BYTES = 1 << 20
NOT_MEASURED = 9.91e37
_MESSAGES = {
    -104: "Data type error",
    -113: "Undefined header",
    -211: "Trigger ignored",
    -213: "Init ignored",
    -221: "Settings conflict",
    -222: "Data out of range",
    -224: "Illegal parameter value",
    -230: "Data corrupt or stale",
}
_UNITS = {"": 1, "HZ": 1, "KHZ": 1e3, "MHZ": 1e6, "GHZ": 1e9, "S": 1, "MS": 1e-3, "US": 1e-6}
_UNITS |= {"DBM": 1, "DB": 1}

# Takes the argument text; a query returns its reply, or None to stay silent.
Handler = Callable[[str], str | bytes | None]


class ScpiError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


def _regex(form: str) -> str:
    """From a manual's notation: "[SENSe#:]BANDwidth|BWIDth[:RESolution]", # being a number."""

    def mnemonic(match: re.Match[str]) -> str:
        words = [re.sub(r"([a-z]+)", r"(?:\1)?", word).upper() for word in match[0].split("|")]
        return f"(?:{'|'.join(words)})"

    escaped = form.replace("*", r"\*").replace("?", r"\?")
    expanded = re.sub(r"[A-Za-z0-9|]+", mnemonic, escaped)
    return expanded.replace("[", "(?:").replace("]", ")?").replace("#", r"\d*")


def parse_number(text: str) -> float:
    match = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:E[-+]?\d+)?)\s*([A-Z]*)", text.upper())
    if not match or match[2] not in _UNITS or not math.isfinite(float(match[1])):
        raise ScpiError(-104)
    return float(match[1]) * _UNITS[match[2]]


def parse_choice(text: str, choices: str) -> str:
    """The short form of whichever of "LINear|LOGarithmic" was meant."""
    for choice in choices.split("|"):
        if re.fullmatch(_regex(choice), text.upper().replace(" ", "")):
            return re.sub("[a-z]", "", choice)
    raise ScpiError(-224)


def parse_switch(text: str) -> bool:
    return parse_choice(text, "ON|1|TRUE|OFF|0|FALSE") in ("ON", "1", "TRUE")


def unquote(text: str) -> str:
    text = text.strip()
    if len(text) < 2 or text[0] not in "'\"" or text[-1] != text[0]:
        raise ScpiError(-104)
    return text[1:-1]


class ScpiEmulator:
    no_error = '+0,"No error"'
    separator = b";"  # between the replies to chained queries
    block_end = b"\n"
    block_digits = 1  # the fewest in a block's byte count
    clamps_silently = False

    def __init__(self, name: str, rig: Rig, identity: str) -> None:
        self.name, self.world, self.faults = name, rig.world, rig.faults
        self.state: dict[str, Any] = {}
        self.errors: list[int] = []
        self.now_s = rig.world.began_s  # when the command in hand is carried out
        self.defaults: dict[str, Any] = {}
        self._handlers: list[tuple[str, Handler]] = []
        self.header = ""  # of the command in hand
        self._unfinished = b""
        self._completion_asked = False
        self._parse = lru_cache(maxsize=256)(self._parse_message)
        self.constant("*IDN?", identity)
        self.on("*OPC?", lambda _: "1" if self.wait() else None)
        self.on("*WAI", self._hold_commands)
        self.on("*RST", lambda _: self.reset())
        self.on("*OPC", self._await_completion)
        self.on("*CLS", self._clear_status)
        self.on("*ESR?", self._event_status)

    def on(self, form: str, handler: Handler) -> None:
        self._handlers.append((form, handler))

    def constant(self, form: str, reply: str) -> None:
        self.on(form, lambda _: reply)

    def error_queue(self) -> None:
        self.on("SYSTem:ERRor[:NEXT]?", self._next_error)

    def remember(self, key: str, default: Any) -> None:
        """State that a reset restores."""
        self.state[key] = self.defaults[key] = default

    def setting(
        self,
        form: str,
        key: str,
        default: Any,
        parse: Callable[[str], Any],
        show: Callable[..., str],
    ) -> None:
        self.remember(key, default)
        self.on(form, lambda text: self.change(key, parse(text)))
        self.on(form + "?", lambda _: show(self.state[key]))

    def number(
        self,
        form: str,
        key: str,
        default: float,
        limits: tuple[float, float],
        rounded: Callable[[float], float] = float,
    ) -> None:
        """A value out of range is clamped, and queues an error."""

        def parse(text: str) -> float:
            named = {"MIN": limits[0], "MAX": limits[1]}.get(text[:3].upper())
            value = parse_number(text) if named is None else named
            if not limits[0] <= value <= limits[1] and not self.clamps_silently:
                self.queue_error(-222)
            return rounded(min(max(value, limits[0]), limits[1]))

        show = "{:+d}" if isinstance(default, int) else "{:+.11E}"
        self.setting(form, key, default, parse, show.format)

    def level(self, form: str, default_dbm: float, limits_dbm: tuple[float, float]) -> None:
        self.number(form, "power", default_dbm, limits_dbm, partial(round, ndigits=2))

    def choice(self, form: str, key: str, choices: str) -> None:
        """The first choice is the default."""
        default = parse_choice(choices.partition("|")[0], choices)
        self.setting(form, key, default, partial(parse_choice, choices=choices), str)

    def switch(self, form: str, key: str, default: bool) -> None:
        self.setting(form, key, default, parse_switch, "{:d}".format)

    def change(self, key: str, value: Any) -> None:
        self.state[key] = value

    def reset(self) -> None:
        for key, value in self.defaults.items():
            self.change(key, value)

    def done_at_s(self) -> float:
        """When the operation in hand ends; infinity if it awaits something."""
        return self.now_s

    def wait(self) -> bool:
        if (done_s := self.done_at_s()) < math.inf:
            self.now_s = max(self.now_s, done_s)
        return done_s < math.inf

    def queue_error(self, code: int) -> None:
        if len(self.errors) < MAX_ERRORS:
            self.errors.append(code)

    def array(self, values: np.ndarray, dtype: str | None) -> bytes:
        """A binary block, or ASCII where there is no `dtype`."""
        if dtype is None:
            return ",".join(map("{:+.11E}".format, values.tolist())).encode()
        payload = values.astype(dtype).tobytes()
        size = str(len(payload)).zfill(self.block_digits)
        return f"#{len(size)}{size}".encode() + payload

    def connect(self, now_s: float) -> list[Reply]:
        self._unfinished, self.now_s = b"", now_s
        return []

    def receive(self, data: bytes, now_s: float) -> list[Reply]:
        *messages, rest = (self._unfinished + data).split(b"\n")
        self._unfinished = rest[-MAX_MESSAGE_BYTES:]
        self.now_s = max(self.now_s, now_s)
        replies = []
        for message in messages:
            if answers := self._carry_out(message):
                end = self.block_end if answers[-1].startswith(b"#") else b"\n"
                replies.append(Reply(self.now_s, self.separator.join(answers) + end))
        return replies

    def _carry_out(self, message: bytes) -> list[bytes]:
        answers = []
        for handler, header, argument in self._parse(message):
            self.header = header
            try:
                if handler is None:
                    raise ScpiError(-113)
                answer = handler(argument)
            except ScpiError as error:
                self.queue_error(error.code)
                break
            if answer is not None:
                answers.append(answer if isinstance(answer, bytes) else answer.encode())
        return answers

    def _parse_message(self, message: bytes) -> list[tuple[Handler | None, str, str]]:
        commands, branch = [], ""
        for part in re.findall(r"""(?:[^;'"]|'[^']*'|"[^"]*")+""", message.decode("latin-1")):
            if not part.strip():
                continue
            header, *argument = part.split(maxsplit=1)
            if not header.startswith("*"):
                # After a bare ";" a header goes on from the previous one's branch.
                header = header[1:] if header.startswith(":") else branch + header
                branch = header[: header.rfind(":") + 1]
            commands.append((self._find(header.upper()), header.upper(), "".join(argument).strip()))
        return commands

    def _find(self, header: str) -> Handler | None:
        # The latest first, so that a dialect can replace a common command.
        for form, handler in reversed(self._handlers):
            if form.endswith("?") == header.endswith("?") and _compiled(form).fullmatch(header):
                return handler
        return None

    def _hold_commands(self, _: str) -> None:
        self.wait()

    def _next_error(self, _: str) -> str:
        if not self.errors:
            return self.no_error
        code = self.errors.pop(0)
        return f'{code},"{_MESSAGES[code]}"'

    def _await_completion(self, _: str) -> None:
        self._completion_asked = True

    def _clear_status(self, _: str) -> None:
        self.errors.clear()
        self._completion_asked = False

    def _event_status(self, _: str) -> str:
        bits = {32 if code > -200 else 16 for code in self.errors}
        if self._completion_asked and self.done_at_s() <= self.now_s:
            bits.add(1)
            self._completion_asked = False
        self.errors.clear()
        return str(sum(bits))


@lru_cache(maxsize=1024)
def _compiled(form: str) -> re.Pattern[str]:
    return re.compile(_regex(form))
