"""Studies of the simulator and the tuning jobs."""

from pathlib import Path
from typing import Annotated

import typer

from hil.errors import InputError
from hil.ui.commands.common import AsJson, Overwrite, show

Rooms = Annotated[int, typer.Option(min=1, max=10_000, help="How many seeded rooms.")]

commands = typer.Typer()
study = typer.Typer(help="Score the simulator and the tuning jobs.", no_args_is_help=True)
commands.add_typer(study, name="study")


@study.command()
def chamber(
    data: Annotated[Path, typer.Argument(help="The folder with the Bochum chamber's CSV files.")],
    out: Annotated[Path, typer.Option(help="Folder for bench files, runs and report.html.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Repeat measured element-by-element searches on the simulator, and compare the levels."""
    from hil.files.output import check_new, new_file
    from hil.studies.tuning.chamber import compare_with_chamber, summarise
    from hil.ui.report.chamber import page

    check_new(out / "report.html", overwrite)
    comparison = compare_with_chamber(data, out, overwrite)
    with new_file(out / "report.html", overwrite) as scratch:
        scratch.write_text(page(comparison), encoding="utf-8")
    show(summarise(comparison) | (comparison if as_json else {}), as_json)


@study.command()
def calibrate(rooms: Rooms = 30, as_json: AsJson = False) -> None:
    """Calibrate surfaces with known faults, and count what is found."""
    from hil.studies.tuning.calibrate import score_calibrations

    show(score_calibrations(rooms), as_json)


@study.command()
def optimise(
    rooms: Rooms = 100,
    only: Annotated[str, typer.Option(help="Only the cases whose name starts with this.")] = "",
    workers: Annotated[
        int | None, typer.Option(min=1, max=256, help="Default: one a core.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score the optimiser and the labs' searches against each room's true optimum."""
    from hil.studies.tuning.optimise import CASES, score_cases

    if not (names := [name for name in CASES if name.startswith(only)]):
        raise InputError(f"--only: no case starts with {only!r}. Choose from: {'; '.join(CASES)}.")
    scores = score_cases(rooms, names, workers)
    if as_json:
        return show(scores, as_json)
    header = ["case", *(key.replace("_", " ") for key in scores[names[0]])]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, row in scores.items():
        print(f"| {name} | {' | '.join(f'{round(value, 2):g}' for value in row.values())} |")
    return None
