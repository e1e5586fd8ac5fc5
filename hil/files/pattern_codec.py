"""A pattern as packed bits or one hex number."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Codec:
    """A pattern as one number: the top left element is the most significant.

    With two polarisations, the second layer's codes follow the first's.
    """

    shape: tuple[int, ...]  # of a pattern
    state_count: int

    @cached_property
    def bits(self) -> int:
        return max(1, (self.state_count - 1).bit_length())

    @cached_property
    def elements(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(self.state_count - 1)

    @cached_property
    def digits(self) -> int:
        return -(-self.elements * self.bits // 4)

    @cached_property
    def row_bytes(self) -> int:
        return -(-self.digits // 2)

    def checked(self, values: np.ndarray) -> np.ndarray:
        """One pattern's values, if each is a state; otherwise a ValueError."""
        bad = values != np.clip(values.real, 0, self.state_count - 1).round()
        if bad.any():
            element = int(bad.argmax())
            raise ValueError(
                f"element {element + 1} has state {values.flat[element]:g}, where this surface has "
                f"states 0 to {self.state_count - 1}"
            )
        return values.real

    def pack(self, patterns: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(patterns, self.dtype.newbyteorder(">"))
        flat = flat.reshape(-1, self.elements, 1).view(np.uint8)
        bits = np.unpackbits(flat, axis=2)[..., -self.bits :].reshape(len(flat), -1)
        padded = np.zeros((len(flat), 8 * self.row_bytes), np.uint8)
        padded[:, -bits.shape[1] :] = bits
        return np.packbits(padded, axis=1)

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(packed, axis=1)[:, -self.elements * self.bits :]
        planes = bits.reshape(len(packed), *self.shape, self.bits)
        states: np.ndarray = planes[..., 0].astype(self.dtype)
        for plane in range(1, self.bits):
            states = states << 1 | planes[..., plane]
        return states

    def to_hex(self, patterns: np.ndarray) -> list[str]:
        # With the prefix, a spreadsheet does not take an all-digit pattern for a number.
        return [f"0x{row.tobytes().hex().upper()[-self.digits :]}" for row in self.pack(patterns)]
