"""Compare searches, or beam predictors."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show


def compare(
    campaign: Annotated[
        Path, typer.Argument(help="A campaign file with an optimise or a beam table.")
    ],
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
    """Run several searches or beam predictors under the same conditions, and plot them."""
    from hil.campaign.job import Campaign
    from hil.files.output import check_new, new_file

    outputs = out / "report.html", out / "scores.csv"
    for path in outputs:
        check_new(path, overwrite)
    job = Campaign.load(campaign).job
    names = [name.strip() for given in method or [] for name in given.split(",")]
    comparison: Any
    if predictor := getattr(job, "predictor", None):
        from hil.studies.vision.compare_predictors import compare_predictors
        from hil.ui.report import compare_predictors as report

        names = names or [*dict.fromkeys([predictor, "regression"])]
        comparison = compare_predictors(campaign, bench, names, out, rounds, overwrite)
        texts = report.page(comparison), report.table(comparison)
    else:
        from hil.studies.tuning.compare import compare as run
        from hil.ui.report.compare import page, table

        names = names or [*dict.fromkeys([getattr(job, "method", "model"), "model", "elements"])]
        comparison = run(campaign, bench, names, out, rounds)
        texts = page(comparison), table(comparison)
    for path, text in zip(outputs, texts, strict=True):
        with new_file(path, overwrite) as scratch:
            scratch.write_text(text, encoding="utf-8")
    show(comparison.summary() | {"report": str(outputs[0])}, as_json)
