"""Write a torch module as ONNX."""

import io
import warnings
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch


def export_onnx(
    module: torch.nn.Module,
    example: torch.Tensor,
    path: Path,
    input_name: str,
    output_names: list[str],
    metadata: Mapping[str, str],
    free_axes: Mapping[int, str] | None = None,
) -> None:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracer remarks on every fixed shape
        torch.onnx.export(
            module.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=[input_name],
            output_names=output_names,
            dynamic_axes={input_name: dict(free_axes or {})},
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.save(model, path)
