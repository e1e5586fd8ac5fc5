"""Export to SigMF: the traces end to end as complex samples, with an annotation for each point."""

import hashlib
import math
import tarfile
import tempfile
from pathlib import Path

from hil.exchange.points import Points, blocks
from hil.files.jsontext import to_json


def write_pair(points: Points, meta_path: Path, data_path: Path) -> None:
    digest = hashlib.sha512()
    with data_path.open("wb") as data:
        for _, block in blocks(points.arrays["response"]):
            samples = block.astype("<c8").tobytes()
            digest.update(samples)
            data.write(samples)
    header, frequencies_hz = points.run.header, points.arrays["frequencies"]
    about = {
        "core:datatype": "cf32_le",
        "core:version": "1.2.0",
        "core:sha512": digest.hexdigest(),
        "core:recorder": header["software"],
        "core:description": f"{points.run.job} run; one annotation for each surface pattern",
        "core:extensions": [{"name": "ris", "version": "1.0.0", "optional": True}],
        "ris:shape": header["shape"],
    }
    if header["sample_rate_hz"]:
        about["core:sample_rate"] = header["sample_rate_hz"]
    else:
        about["ris:frequencies"] = frequencies_hz
    capture = {
        "core:sample_start": 0,
        "core:frequency": frequencies_hz.mean(),
        "core:datetime": header["started"].replace("+00:00", "Z"),
    }
    names = points.per_point
    with meta_path.open("wb") as meta:
        meta.write(to_json({"global": about, "captures": [capture]})[:-1] + b',"annotations":[')
        for index, row in enumerate(points.rows()):
            known = [name for name in names if name == "tag" or not math.isnan(row[name])]
            annotation = {
                "core:sample_start": index * len(frequencies_hz),
                "core:sample_count": len(frequencies_hz),
                "core:label": row["pattern"],
            } | {f"ris:{name}": row[name] for name in known}
            meta.write(b",\n"[index == 0 :] + to_json(annotation))
        meta.write(b"\n]}\n")


def write_archive(points: Points, path: Path, name: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        folder = Path(scratch)
        write_pair(points, folder / f"{name}.sigmf-meta", folder / f"{name}.sigmf-data")
        with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
            archive.add(folder, name)
