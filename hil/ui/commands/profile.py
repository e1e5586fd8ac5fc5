"""Board profiles."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.ui.commands.common import AsJson, Overwrite, show

commands = typer.Typer()
profile = typer.Typer(help="List, check and copy board profiles.", no_args_is_help=True)
commands.add_typer(profile, name="profile")

Name = Annotated[str, typer.Argument(help="A shipped profile's name, or a TOML file.")]
Folder = Annotated[Path, typer.Option("--out", help="The folder to write in.")]
PATTERN_HELP = "A pattern file, or ROW,COLUMN[,STATE] to set one element. Counted from 0."


@profile.command("list")
def list_shipped(as_json: AsJson = False) -> None:
    """Name the shipped profiles."""
    from hil.drivers.boards.profile_tools import list_profiles

    show(list_profiles(), as_json)


@profile.command("show")
def show_profile(
    name: Name,
    pattern: Annotated[str | None, typer.Option(help=PATTERN_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Draw a profile's wiring, and print the bytes of a pattern."""
    from hil.drivers.boards.profile_tools import explain_profile

    facts = explain_profile(name, pattern)
    if as_json:
        show(facts, as_json)
    else:
        _draw(
            facts, pattern or ("the first beam" if facts["beams"] else "the top left element alone")
        )


@profile.command()
def copy(
    name: Name, out: Folder = Path(), overwrite: Overwrite = False, as_json: AsJson = False
) -> None:
    """Copy a shipped profile, to change it."""
    from hil.drivers.boards.profile_tools import copy_profile

    show({"written": copy_profile(name, out, overwrite)}, as_json)


@profile.command()
def sketch(name: Name, out: Folder, overwrite: Overwrite = False, as_json: AsJson = False) -> None:
    """Write the reference Arduino sketch for a profile."""
    from hil.drivers.boards.profile_tools import write_sketch

    show({"written": str(write_sketch(name, out, overwrite))}, as_json)


def _draw(facts: dict[str, Any], pattern: str) -> None:
    print(*filter(None, (facts["name"], facts["description"])), sep=": ")
    pitch = " x ".join(f"{1e3 * pitch_m:.4g}" for pitch_m in facts["pitch_m"])
    at = f", at {facts['frequency_hz'] / 1e9:g} GHz" if facts["frequency_hz"] else ""
    print(f"{facts['rows']} rows, {facts['columns']} columns, pitch {pitch} mm{at}")
    print(f"{facts['protocol']} protocol, about {1e3 * facts['switch_time_s']:.3g} ms a pattern")
    for doubt in facts["unconfirmed"]:
        print(f"Unconfirmed: {doubt}")
    if facts["beams"]:
        print(f"\nIt takes only its own {facts['beams']} beams.")
    else:
        layers = ", in each of two polarisations" * (facts["polarisations"] > 1)
        print(f"\n{facts['state_count']} states{layers}")
        print("State           Outputs    Gain dB  Phase deg")
        for state in facts["states"]:
            print("{state:5}  {diodes:>16}  {gain_db:z9.1f}  {phase_deg:z9.0f}".format_map(state))
    if facts["wiring"]:
        print("\nThe order in which elements are sent, seen from the front:")
        width = len(str(max(map(max, facts["wiring"]))))
        for row in facts["wiring"]:
            print(*(f"{place:{width}}" for place in row))
    if facts["library"]:
        print("\nPatterns go to the maker's library, through the codec's Connection.")
        return
    print(f"\nThe bytes for {pattern}:")
    for frame in facts["frames"]:
        for direction, digits in frame.items():
            print(f"{direction:>5}  {_spelt(bytes.fromhex(digits))}")


def _spelt(data: bytes) -> str:
    """As a profile would write it."""
    if all(32 <= byte < 127 or byte in b"\r\n" for byte in data):
        return data.decode().replace("\r", "\\r").replace("\n", "\\n") or "(none)"
    return f"<{data.hex(' ').upper()}>"
