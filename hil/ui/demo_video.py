"""The demo's part on real video, which runs where HIL_DATA names a folder with the PETS clip."""

import os
from dataclasses import replace
from pathlib import Path

from hil.campaign.store.runfile import open_run
from hil.studies.beam.trial import COVERED
from hil.studies.beam.walkers import CALIBRATION_FRAMES, FOLDER, WalkersTrial
from hil.ui.report import beam
from hil.ui.report.page import Section

_SEED, _SWEEPS, _FRAMES = 0, 12, 120


def run(folder: Path) -> list[Section]:
    if not (data := os.environ.get("HIL_DATA")) or not Path(data, FOLDER).is_dir():
        return []
    trial = WalkersTrial(folder, Path(data), "beside", _SEED, prefix="video")
    trial.calibrate_on_first_frames(_SWEEPS)
    seeing = trial.run(_FRAMES, "video", image_every=25)
    covered = trial.run(_FRAMES, "video-covered", COVERED)
    with open_run(folder / "video.h5") as recorded:
        (section,) = beam.sections(recorded)
    text = (
        "The pictures are real: PETS 2009, by J. Ferryman and A. Shahrokni, University of Reading. "
        "The radio is simulated, and follows one walker at a time along the tracks that A. Milan "
        f"and colleagues drew. The model was learned from {_SWEEPS} sweeps in the first "
        f"{CALIBRATION_FRAMES} frames. "
    )
    facts = {
        "Share of the best power": f"{seeing.power_share:.1%}",
        **section.facts,
        "Camera covered": f"{covered.power_share:.1%}, {covered.probes_each:.2f} probes",
    }
    title, figures = "Beam selection on real video", section.figures[:1]
    return [replace(section, title=title, text=text + section.text, facts=facts, figures=figures)]
