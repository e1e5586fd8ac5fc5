"""Studies of the simulator and the tuning jobs."""

from pathlib import Path
from typing import Annotated

import typer

from hil.errors import InputError
from hil.ui.commands.common import AsJson, Overwrite, show
from hil.ui.commands.compare import compare

Rooms = Annotated[int, typer.Option(min=1, max=10_000, help="How many seeded rooms.")]
Seed = Annotated[int, typer.Option(min=0, max=10**9, help="That of the first room.")]
Workers = Annotated[int | None, typer.Option(min=1, max=256, help="Default: one a core.")]

commands = typer.Typer()
commands.command()(compare)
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
def calibrate(rooms: Rooms = 30, seed: Seed = 0, as_json: AsJson = False) -> None:
    """Calibrate surfaces with known faults, and count what is found."""
    from hil.studies.tuning.calibrate import score_calibrations

    show(score_calibrations(range(seed, seed + rooms)), as_json)


@study.command()
def orders(
    benches: Rooms = 500, seed: Seed = 0, workers: Workers = None, as_json: AsJson = False
) -> None:
    """Count the orders of elements that calibration changes wrongly, and those that it mends."""
    from hil.studies.tuning.orders import score_orders

    show(score_orders(range(seed, seed + benches), workers), as_json)


@study.command()
def neighbours(
    data: Annotated[Path, typer.Argument(help="power.npz of the Poznan measurements.")],
    as_json: AsJson = False,
) -> None:
    """Fit the neighbour term to a real board, and score it on other runs and patterns."""
    from hil.studies.tuning.poznan import score_neighbours

    show(score_neighbours(data), as_json)


@study.command()
def optimise(
    rooms: Rooms = 100,
    seed: Seed = 0,
    only: Annotated[str, typer.Option(help="Only the cases whose name starts with this.")] = "",
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Score the optimiser and the labs' searches against each room's true optimum."""
    from hil.studies.tuning.optimise import CASES, score_cases

    if not (names := [name for name in CASES if name.startswith(only)]):
        raise InputError(f"--only: no case starts with {only!r}. Choose from: {'; '.join(CASES)}.")
    scores = score_cases(range(seed, seed + rooms), names, workers)
    if as_json:
        return show(scores, as_json)
    header = ["case", *(key.replace("_", " ") for key in scores[names[0]])]
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for name, row in scores.items():
        print(f"| {name} | {' | '.join(f'{round(value, 2):g}' for value in row.values())} |")
    return None
