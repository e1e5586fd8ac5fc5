"""The table that chooses and tunes a detector."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, StrictInt, model_validator

from hil.errors import InputError
from hil.files.settings import InputPath, Place, Settings, fold_keys, read_toml, suggest, validate

Kind = Literal["motion", "onnx", "street", "aruco", "zmq", "remote"]
LayoutName = Literal[
    "auto", "ultralytics", "end-to-end", "yolov5", "yolov3", "yolox", "yolox-decoded",
    "detr", "rt-detr", "obb",
]  # fmt: skip
Side = Annotated[int, Field(ge=32, le=4096)]

_OWN_KEYS = {
    "motion": {"min_area"},
    "onnx": {"model", "layout", "size", "colours", "threads", "overlap"},
    "street": {"threads", "overlap"},
    "aruco": {"dictionary"},
    "zmq": {"address", "keys"},
    "remote": {"remote", "keys"},
}
_NEEDED_KEYS = {"onnx": "model", "zmq": "address", "remote": "remote"}


def kept_if_whole(model: Path, place: Place | None) -> Path:
    """A run resumes from its copy of a model, unless the weights are in a second file.

    torch exports so by default, and the copy would not find them. Such a model is read in place.
    """
    if place and Path(f"{model}.data").is_file():
        for name in [name for name, path in place.inputs.items() if path == model]:
            del place.inputs[name]
    return model


ModelPath = Annotated[InputPath, AfterValidator(lambda p, info: kept_if_whole(p, info.context))]


class DetectorSettings(Settings):
    """Bare text also serves: a kind, an ONNX file, or a "tcp://" address."""

    kind: Kind = "motion"
    score: float | None = Field(None, ge=0, le=1)  # the least that counts; each kind has its own
    classes: list[StrictInt | str] | None = Field(None, min_length=1)  # to keep
    max_boxes: int = Field(64, ge=1, le=1000)

    model: ModelPath | None = None
    layout: LayoutName = "auto"
    size: tuple[Side, Side] | None = None  # width and height, for a model that takes any
    colours: Literal["rgb", "bgr"] | None = None  # where the model differs from its family
    threads: int = Field(1, ge=1, le=256)
    overlap: float = Field(0.7, gt=0, le=1)  # of two boxes with a larger IoU, one is dropped

    min_area: float = Field(0.0005, ge=0, lt=1)  # share of the frame
    dictionary: str = "4x4_50"
    address: str | None = None  # of a program that publishes boxes
    remote: str | None = None  # of `hil serve --detector`
    keys: InputPath | None = None

    @model_validator(mode="before")
    @classmethod
    def _infer_kind(cls, table: Any) -> Any:
        if isinstance(table, str):
            is_file = table.lower() not in get_args(Kind) and "." in table
            table = {"address" if "://" in table else "model" if is_file else "kind": table}
        if not isinstance(table, dict):
            return table
        table = fold_keys(table)
        kind = next((kind for kind, key in _NEEDED_KEYS.items() if table.get(key)), "motion")
        words = {key: str(table[key]).lower() for key in ("kind", "layout") if key in table}
        return {"kind": kind} | table | words

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        for kind, needed in _NEEDED_KEYS.items():
            if self.kind == kind and getattr(self, needed) is None:
                raise ValueError(f'kind = "{kind}" needs "{needed}". Add it')
        for key in sorted(set().union(*_OWN_KEYS.values()) - _OWN_KEYS[self.kind]):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f'"{key}" has no effect with kind = "{self.kind}". Remove it')
        return self


def read_detector_settings(spec: str) -> DetectorSettings:
    """From a command line: bare text, or a TOML file with a `detector` table."""
    if spec.lower().endswith(".toml"):
        table, place = read_toml(Path(spec))
        for key, inner in table.items():
            if isinstance(inner, dict) and "detector" in fold_keys(inner):
                table, place = fold_keys(inner), place.within(key)
        if "detector" not in table:
            raise place.error("it has no [detector] table. Add one.")
        return validate(DetectorSettings, table["detector"], place.within("detector"))
    usable = ("motion", "street", "aruco")
    if "." not in spec and spec.lower() not in usable:
        raise InputError(f'unknown detector "{spec}". {suggest(spec, [*usable, "FILE.onnx"])}')
    return DetectorSettings.model_validate(spec)
