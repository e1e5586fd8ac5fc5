"""The beam loop on the simulated street: calibrate, then follow the traffic of an hour later."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hil.studies.beam.trial import ANALYSER, BOARD, LoopTrial

BENCH: dict[str, Any] = {"surface": BOARD, "receiver": ANALYSER, "geometry": {"tx": [20, 4, 35]}}
JOB: dict[str, Any] = {"detector": "street", "codebook": {"elevation": [-22, -7], "elevations": 4}}
LATER_S = 3600.0


class StreetTrial(LoopTrial):
    def __init__(
        self,
        folder: Path,
        seed: int,
        cameras: int = 1,
        users: int = 1,
        points: int = 512,  # of the receiver, or 256 for each user if that is more
        overwrite: bool = False,
        job: Mapping[str, Any] = {},
    ) -> None:
        bench = BENCH | {
            "receiver": ANALYSER | {"points": max(points, 256 * users)},
            "camera": [{}] * cameras,
            "simulation": {"seed": seed, "scene": {"kind": "street", "users": users}},
        }
        super().__init__(folder, bench, JOB | {"users": users} | dict(job), LATER_S, overwrite)
