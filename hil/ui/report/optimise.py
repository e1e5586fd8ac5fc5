"""The report of an [optimise] run."""

import numpy as np

from hil.campaign.store.runfile import Run
from hil.files.pattern_codec import Codec
from hil.ui.report.page import Section
from hil.ui.report.plots import LEVEL_UNITS, figure, pattern_map


def sections(run: Run) -> list[Section]:
    if (result := run.result("optimise")) is None:
        return [Section("Optimisation", "The search has not finished. `hil resume` carries it on.")]
    summary, arrays = result
    unit, null = LEVEL_UNITS.get(run.header["unit"], "dB"), summary["goal"] == "null"
    band = " to ".join(f"{hz / 1e9:.6g}" for hz in summary["frequencies_hz"])
    text = f"The link was {'nulled' if null else 'maximised'} at {band} GHz"
    if summary["method"] != "model":
        text += f", by trying {summary['method']} one at a time."
    elif summary["rich_scattering"]:
        text += ". Echoes or noise outweigh any few wavefronts, so a larger budget may gain more."
    else:
        text += f". Wavefronts ({summary['wavefronts']}) explain {summary['explained']:.1%} of it."
    facts = {
        "Final check": f"{summary['level_db']:.1f} {unit}",
        f"Against {summary['start']}": f"{summary['change_db']:+.1f} dB",
        "Measurements": f"{summary['measurements']} of {run.header['settings']['budget']}",
    }
    levels_db = 10 * np.log10(np.maximum(arrays["powers"], 1e-30))
    best_db = (np.minimum if null else np.maximum).accumulate(levels_db)
    progress = figure("The search", "Measurement", f"Level ({unit})")
    progress.add_scatter(x0=1, y=levels_db, mode="markers", marker_size=5, name="measured")
    progress.add_scatter(x0=1, y=best_db, line_shape="hv", mode="lines", name="best so far")
    model = run.model
    left = pattern_map("Left on the board, from the front", arrays["pattern"], model.state_count)
    (written,) = Codec(model.shape, model.state_count).to_hex(arrays["pattern"][None])
    listings = {"The pattern, as a row of a pattern file": written}
    return [Section("Optimisation", text, facts, [progress, left], listings=listings)]
