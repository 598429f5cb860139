"""The hardware's limit: reading the data once, on all cores, and doing next to nothing with it."""

import numba
import numpy as np

from fastgd._kernels.simd import FOUR, LANES, line, load, numbers, prefetch, splat, total, totals


@numba.njit(parallel=True)
def _read(streams):
    sums = np.zeros(len(streams) // 4)
    for block in numba.prange(len(sums)):
        four, running = line(streams, numbers(None, 4 * block, 1, None, FOUR)), splat(0.0, FOUR)
        for i in range(0, streams.shape[1], LANES):
            prefetch(four, i + 256)
            running += load(four, i, streams.shape[1] - i)
        sums[block] = total(totals(running))
    return sums.sum()


def read_once(*arrays):
    flat = [array.ravel(order="K") for array in arrays]
    streams = [cells[: len(cells) // 64 * 64].reshape(64, -1) for cells in flat]
    rest = sum(cells[len(cells) // 64 * 64 :].sum(dtype=float) for cells in flat)
    return lambda: rest + sum(map(_read, streams))
