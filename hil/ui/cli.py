"""The `hil` command."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from hil.errors import HilError, InputError, Stopped
from hil.files.secrets import redact

# Modules of hil.ui.commands, in the order of the help text. Each has a Typer named `commands`.
GROUPS = ("start", "runs", "files", "profile", "beam", "detector", "sense", "field", "study")
INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("ris-hil", version("ris-hil"))
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Those that come before a command."""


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
