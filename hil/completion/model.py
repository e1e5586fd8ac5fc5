"""A completion network in an ONNX file, run by onnxruntime."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.jsontext import from_json
from hil.files.onnx_models import open_session
from hil.files.text import check_readable

FORMAT, IMAGE_FORMAT = "ris-hil completion 1", "ris-hil completion 2"
KINDS = ("one-pass", "diffusion")
SHIPPED = Path(__file__).parent / "models"
# Each name's files: for the voxel solver, and for the wideband one, which has no diffusion model.
NAMED = {
    "one-pass": ("one-pass-voxel.onnx", "one-pass-wideband.onnx"),
    "diffusion": ("diffusion.onnx", "one-pass-wideband.onnx"),
}
MAX_BYTES = 1_000_000_000


class CompletionModel:
    """`kind` is "image" (see `images`), or one of KINDS with a cube's `cells` and `fold`."""

    def __init__(self, path: Path) -> None:
        advice = "Give a file that `hil sense train` wrote."
        self.path = path
        self._session = open_session(path, advice=advice)  # a pass is too short to share out
        notes = self._session.get_modelmeta().custom_metadata_map
        if notes.get("format") not in (FORMAT, IMAGE_FORMAT):
            found = f"its format is {notes['format']!r}" if "format" in notes else "it names none"
            raise InputError(
                f"{path}: completion needs the format {FORMAT!r} or {IMAGE_FORMAT!r}, but "
                f"{found}. {advice}"
            )
        self.kind, self.cells, self.fold = notes["kind"], int(notes["cells"]), int(notes["fold"])
        card = from_json(notes["card"])
        self.solver, self.calibration = card.get("solver", "both"), card.get("calibration", {})

    def run(self, **inputs: np.ndarray) -> np.ndarray:
        """Chances [sample, x, y, z, channel] of being occupied; from images, log odds [x, y, z]."""
        feed = {name: np.ascontiguousarray(value, np.float32) for name, value in inputs.items()}
        return self._session.run(None, feed)[0]


def load_model(model: str | Path, wideband: bool | None = False) -> CompletionModel:
    """A shipped model by its name, or a user's by its path. Each file is loaded once.

    It must suit the `wideband` solver or the voxel solver, unless that is None.
    """
    solver = "wideband" if wideband else "voxel"
    path = SHIPPED / NAMED[str(model)][bool(wideband)] if model in NAMED else Path(model)
    if not path.exists():
        raise InputError(
            f"No completion model at {path}. Give {', '.join(NAMED)}, "
            "or a file that `hil sense train` wrote."
        )
    check_readable(path, MAX_BYTES)
    loaded = _load(path.resolve(), path.stat().st_mtime_ns)
    if wideband is not None and loaded.solver not in (solver, "both"):
        raise InputError(
            f"{path} was trained on the {loaded.solver} solver's answers, but these are the "
            f"{solver} solver's. Train with --solver {solver}."
        )
    return loaded


@lru_cache(maxsize=4)
def _load(path: Path, _changed_ns: int) -> CompletionModel:
    return CompletionModel(path)
