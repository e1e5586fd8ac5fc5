"""Both jobs on the simulator, through the real drivers."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hil.files.output import check_new, copy_folder
from hil.ui import demo_beam, demo_sense, demo_video
from hil.ui.report.page import render


def run_demo(out: Path, overwrite: bool = False) -> dict[str, Any]:
    check_new(out / "report.html", overwrite)
    # Elsewhere first, so that no file of the user's is replaced half-way through.
    with tempfile.TemporaryDirectory() as scratch:
        folder, sections = Path(scratch), []
        for name, job in (
            ("camera-guided beam selection", demo_beam),
            ("it on real video, if HIL_DATA has the PETS clip", demo_video),
            ("3D sensing", demo_sense),
        ):
            print(f"Running {name}...", file=sys.stderr)
            sections += job.run(folder)
        subtitle = "Simulated: the real drivers, talking to emulated devices."
        (folder / "report.html").write_text(render("ris-hil demo", subtitle, sections), "utf-8")
        files = copy_folder(folder, out, overwrite)
    return {"runs": [f for f in files if f.endswith(".h5")], "report": str(out / "report.html")}
