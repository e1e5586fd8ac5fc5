"""Export the pretrained DETR ResNet-50 (Apache-2.0, 167 MB) as an ONNX detector.

pip install "ris-hil[train]" transformers timm
python tools/export_detr.py detr.onnx
"""

import sys
from pathlib import Path

import torch

from hil.files.onnx_models import to_onnx
from hil.files.output import new_file


class LogitsAndBoxes(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixel_values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.model(pixel_values=pixel_values)
        return found.logits, found.pred_boxes


def main(out: Path) -> None:
    # timm imports torchvision, which fails beside a CPU-only torch unless these are declared.
    if torch.version.cuda is None and torch.__version__.endswith("+cpu"):
        for name in ("nms", "qnms"):
            signature = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", signature)
    from transformers import DetrForObjectDetection

    with new_file(out) as scratch:
        model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50", use_kernels=False)
        example, outputs = torch.zeros(1, 3, 256, 320), ["logits", "pred_boxes"]
        free_axes = {"pixel_values": {2: "height", 3: "width"}}
        exported = to_onnx(LogitsAndBoxes(model), {"pixel_values": example}, outputs, {}, free_axes)
        scratch.write_bytes(exported.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
