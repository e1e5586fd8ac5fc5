"""Write a trained network as an ONNX file that `hil.completion.model` reads."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from hil.completion.frame import FIELDS, VIEW_NUMBERS
from hil.completion.model import FORMAT
from hil.files.jsontext import to_json
from hil.files.onnx_models import to_onnx
from hil.studies.completion.networks import NETWORKS, Denoiser, OnePass


class _Chances(nn.Module):
    def __init__(self, network: OnePass | Denoiser) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)[..., : self.network.fold**3].sigmoid()


def export(network: OnePass | Denoiser, path: Path, card: dict[str, Any]) -> None:
    """`card` says how it was trained, and travels in the file's metadata."""
    cube, points = (network.cells,) * 3, network.fold**3
    inputs = {
        "fields": torch.zeros(1, *cube, FIELDS * points),
        "view": torch.zeros(1, VIEW_NUMBERS),
    }
    sampled = {}
    if isinstance(network, Denoiser):
        inputs |= {"noisy": torch.zeros(2, *cube, points), "step": torch.zeros(2)}
        sampled = {name: {0: "samples"} for name in ("noisy", "step", "occupied")}
    kind = next(name for name, maker in NETWORKS.items() if isinstance(network, maker))
    notes = {"format": FORMAT, "kind": kind, "cells": network.cells, "fold": network.fold}
    notes["card"] = to_json(card).decode()
    chances = _Chances(copy.deepcopy(network)).cpu()
    write_halved(to_onnx(chances, inputs, ["occupied"], notes, sampled), path)


def write_halved(model: onnx.ModelProto, path: Path) -> None:
    """Store the large weights in 16 bits. They are widened again when the file is loaded."""
    graph = model.graph
    for weight in graph.initializer:
        values, name = numpy_helper.to_array(weight), weight.name
        if values.dtype == np.float32 and values.size > 1000:
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, widen)
    path.write_bytes(model.SerializeToString())
