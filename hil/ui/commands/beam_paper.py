"""The command that repeats the beam paper's study."""

from pathlib import Path
from typing import Annotated

import typer

from hil.ui.commands.common import AsJson, Overwrite, show


def paper(
    out: Annotated[Path, typer.Option(help="A folder for the report, results and networks.")],
    scenes: Annotated[int, typer.Option(min=20, max=200_000, help="For each camera.")] = 10_000,
    epochs: Annotated[int, typer.Option(min=1, max=10_000, help="The paper trains for 550.")] = 80,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """The beam paper on the simulated street: Table I, learning curves and rate against probes."""
    from hil.files.output import check_new, new_file
    from hil.studies.vision.paper import reproduce_paper, table_one
    from hil.ui.report.vision_paper import HEADER, page, table_rows

    report = out / "report.html"
    check_new(report, overwrite)
    out.mkdir(parents=True, exist_ok=True)
    results = reproduce_paper(out, scenes, epochs, seed, overwrite)
    with new_file(report, overwrite) as scratch:
        scratch.write_text(page(results), encoding="utf-8")
    if not as_json:
        for camera, method, *cells in [HEADER, *table_rows(results)]:
            print(
                f"{camera:9}{method:23}",
                *(
                    cell.rjust(max(6, len(title)))
                    for cell, title in zip(cells, HEADER[2:], strict=True)
                ),
            )
    show({"report": report} | ({"table": table_one(results)} if as_json else {}), as_json)
