"""Options and output that every command shares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

BenchOption = Annotated[Path, typer.Option("--bench", help="The bench file.")]
RunArgument = Annotated[Path, typer.Argument(help="The run file.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def show(summary: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        from hil.files.jsontext import to_json

        print(to_json(summary).decode())
    else:
        _show_lines(summary, "")


def _show_lines(summary: Mapping[str, Any], indent: str) -> None:
    for key, value in summary.items():
        label = f"{indent}{str(key).replace('_', ' ')}:"
        if value is None:
            continue
        if isinstance(value, list) and value and all(str(v).endswith(".") for v in value):
            print(label, *value, sep=f"\n{indent}  ")
        elif isinstance(value, list) and value and all(isinstance(v, Mapping) for v in value):
            print(label)
            for each in value:  # one line for each, of what is not nested further
                plain = {k: v for k, v in each.items() if not isinstance(v, Mapping | None)}
                print(
                    indent + " ",
                    ", ".join(f"{k.replace('_', ' ')} {_text(v)}" for k, v in plain.items()),
                )
        elif not isinstance(value, Mapping):
            print(label, _text(value))
        elif value:
            print(label)
            _show_lines(value, indent + "  ")


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value)) or "none"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
