"""A program that prints one number. It is run for each reading, with no shell."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from hil.devices import Context
from hil.drivers.scalar.background import BackgroundMeter
from hil.drivers.scalar.base import MAX_TEXT_BYTES, ScalarSettings
from hil.errors import DeviceError
from hil.files.secrets import redact
from hil.files.settings import validate

MAX_OUTPUT_BYTES = 1 << 20
POLL_S = 0.01


def _words(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError('no shell splits it, so list its words, as in ["python", "rsrp.py"]')
    return [str(word) for word in given] if isinstance(given, list | tuple) else given


class CommandSettings(ScalarSettings):
    command: Annotated[
        list[Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]],
        Field(min_length=1),
        BeforeValidator(_words),
    ]


class CommandMeter(BackgroundMeter):
    def __init__(self, settings: CommandSettings, context: Context) -> None:
        words = redact(" ".join(settings.command))
        super().__init__(settings, words[:60], context)
        self._described["command"] = words
        self._command, self._place = list(settings.command), context.place
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()

    def open(self) -> None:
        program = self._command[0]
        # "python" is found even where the virtual environment has not been activated.
        search = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
        beside = shutil.which(self._place.resolve(program).absolute())
        if not (found := beside or shutil.which(program, path=search)):
            raise DeviceError(
                f'{self.label}: there is no program "{program}" beside the bench file or on the '
                'PATH. A script needs its interpreter, as in ["python", "rsrp.py"].'
            )
        self._command[0] = os.path.abspath(found)
        super().open()

    def close(self) -> None:
        with self._starting:
            super().close()
            if self._process is not None:
                _kill(self._process)

    def _take(self) -> float:
        # Files, since a helper that the program leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = self._start(output, errors)
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
                if max(os.fstat(f.fileno()).st_size for f in (output, errors)) > MAX_OUTPUT_BYTES:
                    _kill(process)
                    raise self.fault("it keeps printing, where it should print one number and end.")
            if process.returncode:
                said = _last_words(errors).strip().rpartition("\n")[2][-200:]
                raise self.fault(f"it ended with status {process.returncode}. {redact(said)}")
            output.seek(0)
            return self._parse(output.read().decode("utf-8-sig", "replace"))

    def _start(self, output: IO[bytes], errors: IO[bytes]) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._requests is None:
                raise self.fault("it is not open.")
            try:
                self._process = subprocess.Popen(
                    self._command,
                    cwd=self._place.path.parent,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    # A group of its own, so that a hung one's children can be ended with it.
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except OSError as error:
                raise DeviceError(f"{self.label}: it cannot be run ({error}).") from None
            return self._process


def _last_words(file: IO[bytes]) -> str:
    file.seek(max(os.fstat(file.fileno()).st_size - MAX_TEXT_BYTES, 0))
    return file.read().decode(errors="replace")


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with suppress(OSError):
            if sys.platform == "win32":
                subprocess.run(
                    ["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True
                )
            else:
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def create_receiver(table: dict[str, Any], context: Context) -> CommandMeter:
    return CommandMeter(validate(CommandSettings, table, context.place), context)
