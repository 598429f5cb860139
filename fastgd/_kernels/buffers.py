"""Arrays that kernels can read and write a whole vector at a time."""

import ctypes

import numpy as np

from fastgd._kernels.simd import LANES

_VECTOR_BYTES = 8 * LANES


def padded(length: int) -> int:
    """`length`, rounded up to whole vectors."""
    return -(-length // LANES) * LANES


def aligned_zeros(rows: int, length: int, dtype: type = np.float64) -> np.ndarray:
    """Padded rows that start on a vector boundary, so that no load straddles two cache lines."""
    width = padded(length)
    size = rows * width
    room: np.ndarray = np.zeros(size + 2 * LANES, dtype)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))  # `room.ctypes` is slower
    skip = -address % _VECTOR_BYTES // room.itemsize
    return room[skip : skip + size].reshape(rows, width)
