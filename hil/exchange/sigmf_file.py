"""Export to SigMF: the traces end to end as complex samples, with an annotation for each point."""

import hashlib
import tarfile
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from hil.exchange.points import Points, blocks
from hil.files.jsontext import to_json


def write_pair(points: Points, meta_path: Path, data_path: Path) -> None:
    trace, digest = points.need_traces("SigMF")[0], hashlib.sha512()
    with data_path.open("wb") as data:
        for _, block in blocks(points.arrays[trace.name]):
            samples = block.astype("<c8").tobytes()
            digest.update(samples)
            data.write(samples)
    header, frequencies_hz = points.run.header, points.frequencies(trace)
    rate_hz = points.run.schema.described[trace.of]["sample_rate_hz"]
    about = {
        "core:datatype": "cf32_le",
        "core:version": "1.2.0",
        "core:sha512": digest.hexdigest(),
        "core:recorder": header["software"],
        "core:description": f"{points.run.job} run; one annotation for each surface pattern",
        "core:extensions": [{"name": "ris", "version": "1.0.0", "optional": True}],
        "ris:shape": header["shape"],
    }
    about |= {"core:sample_rate": rate_hz} if rate_hz else {"ris:frequencies": frequencies_hz}
    if summaries := points.run.summaries:
        about["ris:results"] = summaries
    # A capture claims unbroken time, so samples in time need one for each point.
    starts_s = points.arrays["time_s"][:].tolist() if rate_hz else [0.0]
    started, centre_hz = datetime.fromisoformat(header["started"]), frequencies_hz.mean()
    captures = (
        {
            "core:sample_start": index * len(frequencies_hz),
            "core:frequency": centre_hz,
            "core:datetime": f"{started + timedelta(seconds=start_s):%Y-%m-%dT%H:%M:%S.%fZ}",
        }
        for index, start_s in enumerate(starts_s)
    )
    with meta_path.open("wb") as meta:
        meta.write(to_json({"global": about})[:-1])
        lists = {"captures": captures, "annotations": _annotations(points, len(frequencies_hz))}
        for name, entries in lists.items():
            meta.write(b',"%s":[' % name.encode())
            meta.writelines(b",\n"[n == 0 :] + to_json(entry) for n, entry in enumerate(entries))
            meta.write(b"\n]")
        meta.write(b"}\n")


def _annotations(points: Points, samples: int) -> Iterator[dict[str, Any]]:
    names = [f"ris:{name}" for name in points.columns][1:]
    for index, ((pattern, *cells), _) in enumerate(points.rows()):
        known = {n: v for n, v in zip(names, cells, strict=True) if v != "" and v == v}  # not NaN
        place = {"core:sample_start": index * samples, "core:sample_count": samples}
        yield place | {"core:label": pattern} | known


def write_archive(points: Points, path: Path, name: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        folder = Path(scratch)
        write_pair(points, folder / f"{name}.sigmf-meta", folder / f"{name}.sigmf-data")
        with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
            archive.add(folder, name)
