"""The `hil` command."""

import inspect
import io
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from hil.errors import HilError, InputError, Stopped
from hil.files.secrets import redact
from hil.ui.help_page import HeadedGroup

# Modules of hil.ui.commands, in the order of the help text. Each has a Typer named `commands`.
GROUPS = (
    "start",
    "runs",
    "by_hand",
    "files",
    "characterise",
    "profile",
    "beam",
    "detector",
    "sense",
    "field",
    "study",
)
INTERRUPTED = 130
LogWire = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Record each device's bytes, with their times.")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("ris-hil", version("ris-hil"))
        raise typer.Exit


def _logging(path: Path | None, overwrite: bool = False) -> AbstractContextManager[None]:
    if path is None:
        return nullcontext()
    from hil.drivers.wire_log import logging_wire

    return logging_wire(path, overwrite)


def _with_log_wire(callback: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(callback)
    def command(log_wire: Path | None = None, **options: Any) -> Any:
        with _logging(log_wire, options.get("overwrite", False)):
            return callback(**options)

    own = inspect.signature(callback)
    added = inspect.Parameter(
        "log_wire", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=LogWire
    )
    vars(command)["__signature__"] = own.replace(parameters=[*own.parameters.values(), added])
    command.__annotations__ = callback.__annotations__ | {"log_wire": LogWire}
    return command


def _finish(group: typer.Typer) -> None:
    """Give every command --log-wire, and every group the same form of help."""
    group.info.cls = HeadedGroup
    for command in group.registered_commands:
        if command.callback and "log_wire" not in command.callback.__annotations__:
            command.callback = _with_log_wire(command.callback)
    for inner in group.registered_groups:
        _finish(inner.typer_instance or typer.Typer())


def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
    log_wire: LogWire = None,
) -> None:
    """Those that come before a command."""
    context.with_resource(_logging(log_wire))


def build() -> typer.Typer:
    app = typer.Typer(
        help="Testbed controller for reconfigurable intelligent surfaces.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_options)
    for name in GROUPS:
        app.add_typer(import_module(f"hil.ui.commands.{name}").commands)
    _finish(app)
    return app


def _spare_the_inputs(arguments: list[str]) -> None:
    """--overwrite is for old results. No command reads and writes the same file."""
    names = [argument.partition("=")[2] or argument for argument in arguments]
    files = [os.path.realpath(name) for name in names if os.path.isfile(name)]
    if "--overwrite" in arguments and len(set(files)) < len(files):
        raise InputError(f"{max(files, key=files.count)} is named twice. Choose another output.")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would get a code page
    try:
        _spare_the_inputs(sys.argv[1:])
        build()(prog_name="hil")
    except Stopped as error:
        print(error, file=sys.stderr)
        sys.exit(INTERRUPTED)
    except MemoryError as error:
        print(f"Error: this needs more memory than there is. {error}", file=sys.stderr)
        sys.exit(1)
    except (HilError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(1)
