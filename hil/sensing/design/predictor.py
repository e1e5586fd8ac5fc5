"""The sensing paper's error predictor: from L + 1 correlations to the reconstruction error."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.files.arrays import read_arrays

FORMAT_VERSION = 1
WIDTHS = (9, 32, 64, 128, 64, 32, 1)


@dataclass(frozen=True, eq=False)
class ErrorPredictor:
    """Fully connected layers with ReLU between them. The input is the log of each correlation."""

    weights: list[np.ndarray]  # (inputs, outputs)
    biases: list[np.ndarray]

    def error(self, correlations: np.ndarray) -> np.ndarray:
        return self._layers(correlations)[-1][..., 0]

    def slope(self, correlations: np.ndarray) -> np.ndarray:
        """Of the error, with respect to each correlation."""
        slope = self.weights[-1][:, 0]
        hidden = self._layers(correlations)[:-1]
        for weight, values in zip(self.weights[-2::-1], hidden[::-1], strict=True):
            slope = weight @ (slope * (values > 0))
        return slope / correlations

    def _layers(self, correlations: np.ndarray) -> list[np.ndarray]:
        values, layers = np.log(correlations), []
        for weight, bias in zip(self.weights, self.biases, strict=True):
            layers.append(values @ weight + bias)
            values = np.maximum(layers[-1], 0)
        return layers

    def flat(self) -> np.ndarray:
        layers = zip(self.weights, self.biases, strict=True)
        return np.concatenate([np.vstack(layer).ravel() for layer in layers], dtype=np.float32)

    @classmethod
    def from_flat(cls, values: np.ndarray) -> "ErrorPredictor":
        shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(WIDTHS)]
        parts = np.split(values, np.cumsum(np.prod(shapes, axis=1))[:-1])
        layers = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
        return cls([layer[:-1] for layer in layers], [layer[-1] for layer in layers])

    def save(self, path: Path) -> None:
        np.savez(path, predictor=self.flat(), format_version=FORMAT_VERSION)

    @classmethod
    def load(cls, path: Path) -> "ErrorPredictor":
        arrays = read_arrays(path)
        values = arrays.get("predictor", np.zeros(0))
        if (
            not np.array_equal(arrays.get("format_version", 0), FORMAT_VERSION)
            or values.shape != (sum((a + 1) * b for a, b in pairwise(WIDTHS)),)
            or values.dtype != np.float32
            or not np.isfinite(values).all()
        ):
            raise InputError(
                f"{path} is not an error predictor of format {FORMAT_VERSION}. "
                "`hil sense paper` trains one, and writes it as predictor.npz."
            )
        return cls.from_flat(values)
