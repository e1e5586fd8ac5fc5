"""The beam loop on real video: PETS 2009 S2.L1, with simulated radios on its walkers."""

from pathlib import Path
from typing import Any, Literal

from hil.errors import InputError
from hil.studies.beam.trial import ANALYSER, BOARD, LoopTrial

Site = Literal["beside", "away", "wall"]
FOLDER = "pets2009"
FRAMES, CALIBRATION_FRAMES, RATE_HZ = 795, 350, 10.0
# The keys with which a run ends at the clip's last frame, however many it passes over.
REST: dict[str, Any] = {
    "frames": FRAMES - CALIBRATION_FRAMES,
    "duration": (FRAMES - CALIBRATION_FRAMES - 0.5) / RATE_HZ,
}
# The surface's position, the way it faces, the base station, and the codebook's elevations.
# "beside" is at the camera. "away" is 26 m from it, at 2.5 m, and looks across its view.
# "wall" is under the camera, at 2.2 m, where people block one another often.
_SITES = {
    "beside": ([-28.94, 7.07, 19.53], [0.779, 0, -0.559], [11, 11, 15], [-22, -7]),
    "away": ([-20, 2.5, -5], [1, 0, 1], [19, 6.5, 6], [-12, 3]),
    "wall": ([-28.94, 2.2, 19.53], [0.779, 0, -0.559], [11, 11, 15], [-12, 3]),
}
_WALL = {"through": [[-34.7, -11.5], [-2.2, 11.8]]}  # along the view, 1 m past the leftmost track
WALL_VARIANTS: dict[str, dict[str, Any]] = {
    "anticipating": {"anticipate": True},
    "direct_path_alone": {"second_path": False},
}
_WALL_LOOKS = 10  # at the board in each frame, since outages are short
_SWEEPS, _CALIBRATION_S, _CALIBRATION_USERS = 24, 31.2, 3


class WalkersTrial(LoopTrial):
    def __init__(
        self,
        folder: Path,
        data: Path,
        site: Site,
        seed: int,
        overwrite: bool = False,
        prefix: str = "beam",
    ) -> None:
        position, facing, tx, elevation = _SITES[site]
        scene: dict[str, Any] = {"kind": "video"}
        if site == "wall":
            scene["wall"], self.looks = _WALL, _WALL_LOOKS
        for key, name in (("clip", "s2l1.avi"), ("tracks", "tracks.csv")):
            if not (path := data / FOLDER / name).is_file():
                raise InputError(f"{path} does not exist. Name the folder that holds {FOLDER}/.")
            scene[key] = str(path.resolve())
        bench = {
            "surface": BOARD | {"position": position, "facing": facing},
            "receiver": ANALYSER | {"points": 256},
            "geometry": {"tx": tx},
            "camera": {},
            "simulation": {"seed": seed, "scene": scene},
        }
        job = {"codebook": {"elevation": elevation, "elevations": 4}}
        super().__init__(folder, bench, job, CALIBRATION_FRAMES / RATE_HZ, overwrite, prefix)

    def calibrate_on_first_frames(self, sweeps: int = _SWEEPS) -> dict[str, Any]:
        """Several people carry radios, since one crosses little of the view in 35 s."""
        users = {"users": _CALIBRATION_USERS}
        changes = {"receiver": {"points": 256 * _CALIBRATION_USERS}, "simulation": {"scene": users}}
        return self.calibrate(sweeps, changes, interval=_CALIBRATION_S / sweeps, **users)
