"""Set a pattern, and take a reading, from the shell."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.errors import InputError
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show

commands = typer.Typer()

PatternArgument = Annotated[str | None, typer.Argument(help="One row of a pattern file, as 0x...")]
Azimuth = Annotated[float | None, typer.Option(help="Steer to this angle, in degrees.")]
Elevation = Annotated[float | None, typer.Option(help="Steer to this angle upwards.")]
Focus = Annotated[
    tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="Focus here, in metres.")
]
Patterns = Annotated[Path | None, typer.Option(help="A pattern file, for --beam.")]
Beam = Annotated[int | None, typer.Option(help="The row of --patterns, from 0.")]
Surface = Annotated[str | None, typer.Option(help="Which surface, if there are several.")]
Frequency = Annotated[str | None, typer.Option(help="That a beam is made for.")]


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _command(measures: bool) -> Any:
    def command(
        bench: BenchOption,
        pattern: PatternArgument = None,
        azimuth: Azimuth = None,
        elevation: Elevation = None,
        focus: Focus = None,
        patterns: Patterns = None,
        beam: Beam = None,
        surface: Surface = None,
        frequency: Frequency = None,
        as_json: AsJson = False,
    ) -> None:
        from hil.campaign.outside.by_hand import carry_out

        on, keys, requests = _given(surface=surface), _given(frequency=frequency), []
        if pattern is not None:
            requests.append({"do": "set", "pattern": pattern} | on)
        if angles := _given(azimuth=azimuth, elevation=elevation):
            requests.append({"do": "steer", "azimuth": 0} | angles | on)
        if focus is not None:
            requests.append({"do": "focus", "at": focus} | on)
        if (patterns is None) != (beam is None):
            raise InputError("--patterns and --beam go together: a pattern file, and a row of it.")
        if patterns is not None:
            keys["codebook"] = {"patterns": str(patterns)} | on
            requests.append({"do": "beam", "beam": beam})
        if len(requests) > 1 or not (requests or measures):
            raise InputError("Give one of: a pattern, --azimuth, --focus, or --beam.")
        reply = carry_out(bench, requests + [{"do": "measure"}] * measures, keys)
        reply.pop("point", None)
        show(reply if as_json else _without_traces(reply), as_json)

    return command


def _without_traces(reply: dict[str, Any]) -> dict[str, Any]:
    hidden = ("re", "im", "frequencies", *(["unit"] if "level_db" in reply else []))
    shown = {key: value for key, value in reply.items() if key not in hidden}
    return {k: _without_traces(v) if isinstance(v, dict) else v for k, v in shown.items()}


commands.command("set", help="Put a pattern or a beam on the board.")(_command(False))
commands.command("measure", help="Print one reading, under the pattern last set.")(_command(True))


@commands.command()
def matlab(
    folder: Annotated[Path, typer.Argument(help="Where to put it.")] = Path(),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write RisHil.m, the MATLAB class that drives a [control] campaign."""
    from importlib.resources import files

    from hil.files.output import new_file

    with new_file(out := folder / "RisHil.m", overwrite) as scratch:
        scratch.write_bytes((files("hil.campaign.outside") / out.name).read_bytes())
    show({"written": str(out)}, as_json)
