"""Export a run, in the format that the output's suffix names."""

import os
from pathlib import Path
from typing import Any

from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.exchange import sigmf_file, touchstone_export
from hil.exchange.csv_file import write_csv
from hil.exchange.numpy_matlab import write_mat, write_npz
from hil.exchange.points import Points
from hil.files.output import new_file

_ONE_FILE = {".npz": write_npz, ".mat": write_mat, ".csv": write_csv}
_SIGMF_PAIR = (".sigmf-meta", ".sigmf-data")
_TOUCHSTONE = (".s1p", ".s2p", ".s3p", ".s4p")
SUFFIXES = (*_ONE_FILE, *_TOUCHSTONE, ".sigmf", *_SIGMF_PAIR)


def export(
    run: str | os.PathLike[str], out: str | os.PathLike[str], *, overwrite: bool = False
) -> dict[str, Any]:
    """Write a run in another tool's format, and return a summary. The run may be unfinished.

    Args:
        run: The run file.
        out: Its suffix picks the format: .npz, .mat, .csv, .s1p to .s4p, .sigmf or .sigmf-meta.
        overwrite: Replace what is there.
    """
    out = Path(out)
    suffix = out.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{out}: the suffix picks the format. Choose from: {', '.join(SUFFIXES)}.")
    with open_run(run, salvage=True) as opened:
        if not opened.header["readings"] and suffix not in (".npz", ".mat"):
            raise InputError(f"{run}: the bench had no receiver. Its patterns go in .npz or .mat.")
        points = Points.of(opened)
        written = points.traces if suffix in _ONE_FILE else points.traces[:1]
        if suffix in _SIGMF_PAIR:
            meta, data = (out.with_suffix(ending) for ending in _SIGMF_PAIR)
            with new_file(meta, overwrite) as new_meta, new_file(data, overwrite) as new_data:
                sigmf_file.write_pair(points, new_meta, new_data)
        elif suffix in _TOUCHSTONE:
            written = list(touchstone_export.placed_traces(points, suffix).values())
            out = touchstone_export.write_folder(points, out, overwrite)
        elif suffix == ".csv" and (results := points.results_json()):
            beside = out.with_suffix(".results.json")
            with new_file(out, overwrite) as table, new_file(beside, overwrite) as summaries:
                write_csv(points, table)
                summaries.write_bytes(results)
        else:
            with new_file(out, overwrite) as scratch:
                if suffix == ".sigmf":
                    sigmf_file.write_archive(points, scratch, out.stem)
                else:
                    _ONE_FILE[suffix](points, scratch)
        summary = {"out": str(out), "points": len(points), "status": opened.status}
        if others := [trace.own_name for trace in points.traces if trace not in written]:
            summary["readings_left_out"] = others
        if opened.unchecked_points:
            summary["unchecked_points_left_out"] = opened.unchecked_points
        return summary | ({"warnings": opened.warnings} if opened.warnings else {})
