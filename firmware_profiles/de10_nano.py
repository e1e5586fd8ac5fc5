"""The pattern is one 32-bit number, sent in decimal and answered in binary."""

import numpy as np

SHIFTS = np.arange(30, -1, -2).reshape(4, 4)
REQUEST = rb"\+[ \d]\d+@"


def encode(pattern: np.ndarray) -> tuple[bytes, bytes]:
    number = int((pattern << SHIFTS).sum())
    return b"+%s%d@" % (b" " * (number < 100), number), number.to_bytes(4, "little")


def decode(request: bytes, held: np.ndarray) -> np.ndarray:
    return int(request[1:-1]) >> SHIFTS & 3
