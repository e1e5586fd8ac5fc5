"""A completion network in an ONNX file, run by onnxruntime."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.jsontext import from_json
from hil.files.onnx_models import open_session
from hil.files.text import check_readable

FORMAT = "ris-hil completion 1"
KINDS = ("one-pass", "diffusion")
SHIPPED = Path(__file__).parent / "models"
MAX_BYTES = 1_000_000_000


class Model:
    """`kind` is one of KINDS; `cells` and `fold` describe its cube (see `frame`)."""

    def __init__(self, path: Path) -> None:
        advice = "Give a file that `hil sense train` wrote."
        self._session = open_session(path, advice=advice)  # a pass is too short to share out
        notes = self._session.get_modelmeta().custom_metadata_map
        if notes.get("format") != FORMAT:
            found = f"its format is {notes['format']!r}" if "format" in notes else "it names none"
            raise InputError(
                f"{path}: completion needs the format {FORMAT!r}, but {found}. {advice}"
            )
        self.kind, self.cells, self.fold = notes["kind"], int(notes["cells"]), int(notes["fold"])
        self.solver = from_json(notes["card"]).get("solver", "both")

    def run(self, **inputs: np.ndarray) -> np.ndarray:
        """The chance that each point is occupied, [sample, x, y, z, channel]."""
        feed = {name: np.ascontiguousarray(value, np.float32) for name, value in inputs.items()}
        return self._session.run(None, feed)[0]


def load_model(model: str | Path, wideband: bool = False) -> Model:
    """A shipped model by its kind, or a user's by its path. Each file is loaded once."""
    solver = "wideband" if wideband else "voxel"
    shipped = {"one-pass": f"one-pass-{solver}.onnx", "diffusion": "diffusion.onnx"}
    path = SHIPPED / shipped[str(model)] if model in KINDS else Path(model)
    if not path.exists():
        raise InputError(
            f"No completion model at {path}. Give {' or '.join(KINDS)}, "
            "or a file that `hil sense train` wrote."
        )
    check_readable(path, MAX_BYTES)
    loaded = _load(path.resolve(), path.stat().st_mtime_ns)
    if loaded.solver not in (solver, "both"):
        raise InputError(
            f"{path} was trained on the {loaded.solver} solver's answers, but these are the "
            f"{solver} solver's. Train with --solver {solver} or both."
        )
    return loaded


@lru_cache(maxsize=4)
def _load(path: Path, _changed_ns: int) -> Model:
    return Model(path)
