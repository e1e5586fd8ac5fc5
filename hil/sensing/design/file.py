"""From a bench file and a [sense] campaign to a pattern file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hil.bench.bench import load_bench
from hil.errors import InputError
from hil.files.arrays import SUFFIXES
from hil.files.output import check_new, new_file
from hil.files.patterns import write_patterns
from hil.files.settings import Place, fold_keys, read_toml, validate
from hil.rf.scattering import Layout
from hil.rf.voxels import Region
from hil.sensing import limits
from hil.sensing.design import choose_design, design_patterns, echo_gain_db
from hil.sensing.design.predictor import ErrorPredictor
from hil.sensing.sense import Sense
from hil.sensing.solve import choose_method

LOWEST_HZ = 1e6


def design_file(
    campaign: Path,
    bench_path: Path,
    out: Path,
    *,
    count: int | None = None,
    method: str | ErrorPredictor = "auto",
    frequencies_hz: Sequence[float] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """`count` defaults to the campaign's. With `frequencies_hz` given, no device is opened."""
    if out.suffix.lower() in SUFFIXES:
        raise InputError(f"{out}: patterns are written as text. End the name in .csv or .txt.")
    if out.resolve() in (campaign.resolve(), bench_path.resolve()):
        raise InputError(f"{out} is one of the inputs. Choose another name.")
    if low := [hz for hz in frequencies_hz if not hz >= LOWEST_HZ]:
        raise InputError(f'{low[0]:g} Hz is too low for a surface. Give the unit, as in "3 GHz".')
    check_new(out, overwrite)
    job, place = _read_job(campaign, count)
    bench = load_bench(bench_path)
    tx_m, rx_m = (np.array(bench.file.need_position(end, "sensing")) for end in ("tx", "rx"))
    band_hz = np.array(frequencies_hz, float)
    if not len(band_hz):
        # An analyser may keep the sweep that was set on its front panel, so it has to be asked.
        with bench:
            band_hz = bench.receiver.frequencies_hz
    model, wideband = bench.model, choose_method(job.method, band_hz) == "wideband"
    if not wideband:
        band_hz = np.sort(band_hz)[[len(band_hz) // 2]]
    layout = Layout(model.positions_m, tx_m, rx_m, Region(job.roi_center, job.roi_size, (1, 1, 1)))
    assert isinstance(job.patterns, int)
    try:
        limits.check_geometry(layout)
        grid = job.grid or limits.natural_grid(layout, band_hz, wideband)
        layout = replace(layout, region=layout.region.with_grid(grid))
        limits.check_request(layout, band_hz, job.patterns, wideband)
    except InputError as error:
        raise place.error(str(error)) from None
    if method == "auto":
        method = choose_design(model, layout, band_hz, job.patterns)
        if method == "beams" and job.locate:
            method = "correlation"  # few beams would meet the box that the search ends on
    patterns = design_patterns(model, layout, band_hz, job.patterns, method, job.seed)
    with new_file(out, overwrite) as scratch:
        write_patterns(scratch, patterns, model.state_count)
    return {
        "file": str(out),
        "design": method if isinstance(method, str) else "predictor",
        "patterns": len(patterns),
        "frequencies_hz": np.unique([band_hz.min(), band_hz.max()]).tolist(),
        "states": "calibrated" if bench.calibration else "from the profile",
        "echo_gain_db": round(echo_gain_db(model, layout, band_hz, patterns), 1),
    }


def _read_job(campaign: Path, count: int | None) -> tuple[Sense, Place]:
    """The campaign may already name the pattern file that is about to be written."""
    tables, place = read_toml(campaign)
    if not isinstance(tables.get("sense"), dict):
        raise place.error("there is no [sense] table, which gives the region to design for.")
    table, place = fold_keys(tables["sense"]), place.within("sense")
    if isinstance(table.get("patterns"), str):
        del table["patterns"]
    return validate(Sense, table | ({} if count is None else {"patterns": count}), place), place
