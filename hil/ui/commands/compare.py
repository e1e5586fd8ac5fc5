"""Compare searches."""

from pathlib import Path
from typing import Annotated

import typer

from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show


def compare(
    campaign: Annotated[Path, typer.Argument(help="A campaign file with an optimise table.")],
    out: Annotated[Path, typer.Option(help="Folder for the runs, report.html and scores.csv.")],
    bench: BenchOption = Path("bench.toml"),
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "--methods",
            help="A method, or several with commas. Default: the campaign's, then ours.",
        ),
    ] = None,
    rounds: Annotated[
        int, typer.Option("--rounds", "--rooms", min=2, max=10_000, help="Runs of each method.")
    ] = 10,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run several searches on the same seeded rooms, or in turn on a real bench, and plot them."""
    from hil.campaign.job import Campaign
    from hil.files.output import check_new, new_file
    from hil.studies.tuning.compare import compare as run
    from hil.ui.report.compare import page, table

    outputs = {out / "report.html": page, out / "scores.csv": table}
    for path in outputs:
        check_new(path, overwrite)
    own = getattr(Campaign.load(campaign).job, "method", "model")
    names = [name.strip() for given in method or [] for name in given.split(",")]
    comparison = run(
        campaign, bench, names or [*dict.fromkeys([own, "model", "elements"])], out, rounds
    )
    for path, write in outputs.items():
        with new_file(path, overwrite) as scratch:
            scratch.write_text(write(comparison), encoding="utf-8")
    show(comparison.summary() | {"report": str(out / "report.html")}, as_json)
