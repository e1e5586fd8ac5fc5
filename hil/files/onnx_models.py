"""ONNX files: onnxruntime runs every model, and torch only exports them."""

import io
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from hil.errors import InputError
from hil.files.text import check_readable

if TYPE_CHECKING:
    import onnx
    import onnxruntime
    import torch

MAX_MODEL_BYTES = 2_000_000_000


def open_session(path: Path, threads: int = 1, advice: str = "") -> "onnxruntime.InferenceSession":
    """`advice` ends the error for a file that cannot be loaded."""
    import onnxruntime

    check_readable(path, MAX_MODEL_BYTES)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Spinning between calls would take a core from the measurement.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise InputError(
            f"{path} is not a readable ONNX model ({reason_of(error)}). {advice}".strip()
        ) from None


def reason_of(error: Exception) -> str:
    """The telling part of one of onnxruntime's errors."""
    return str(error).strip().rpartition(" : ")[2].partition("\n")[0][:200].rstrip(".")


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("onnx")):
        raise InputError('Training needs torch. Install it with: pip install "ris-hil[train]"')


def to_onnx(
    module: "torch.nn.Module",
    examples: Mapping[str, "torch.Tensor"],
    outputs: list[str],
    metadata: Mapping[str, object] = {},
    free_axes: Mapping[str, Mapping[int, str]] = {},
) -> "onnx.ModelProto":
    """`examples` are the inputs by name; `free_axes` names their axes that take any size."""
    import onnx
    import torch

    traced = io.BytesIO()
    # The tracing exporter is deprecated, and remarks on every fixed shape. But it needs no further
    # package, and takes a second.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            traced,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=outputs,
            dynamic_axes={name: dict(axes) for name, axes in free_axes.items()},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(traced.getvalue())
    onnx.helper.set_model_props(model, {name: str(value) for name, value in metadata.items()})
    return model
