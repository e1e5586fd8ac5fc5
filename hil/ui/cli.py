"""The `hil` command."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from hil.errors import HilError, Stopped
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


def main() -> None:
    try:
        build()(prog_name="hil")
    except Stopped as error:
        print(error, file=sys.stderr)
        sys.exit(INTERRUPTED)
    except (HilError, OSError) as error:
        print(f"Error: {redact(str(error))}", file=sys.stderr)
        sys.exit(1)
