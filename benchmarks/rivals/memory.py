"""The hardware's limit: reading the data once, on all cores, and doing next to nothing with it.

Fewer or more streams, other distances to prefetch and an XOR of the raw bytes are no faster.
"""

import itertools

import numba
import numpy as np

from fastgd._kernels.simd import FOUR, LANES, line, load, numbers, prefetch, splat, total, totals

_BLOCKS_A_THREAD = 64  # so that a block is small beside the outer cache
_CELLS_AHEAD = 256


@numba.njit(parallel=True)
def _read(streams, blocks):
    """A block is four streams, read side by side. `blocks` has a row of them for each thread."""
    sums = np.zeros(len(blocks))
    for thread in numba.prange(len(blocks)):
        for block in blocks[thread]:
            four, running = line(streams, numbers(None, 4 * block, 1, None, FOUR)), splat(0.0, FOUR)
            for i in range(0, streams.shape[1], LANES):
                prefetch(four, i + _CELLS_AHEAD)
                running += load(four, i, streams.shape[1] - i)
            sums[thread] += total(totals(running))
    return sums.sum()


def read_once(*arrays):
    """Every other call goes backwards, and so begins with what the last one left in the cache."""
    blocks = np.arange(numba.get_num_threads() * _BLOCKS_A_THREAD).reshape(-1, _BLOCKS_A_THREAD)
    count = 4 * blocks.size
    flat = [array.ravel(order="K") for array in arrays]
    streams = [cells[: len(cells) // count * count].reshape(count, -1) for cells in flat]
    rest = sum(cells[len(cells) // count * count :].sum(dtype=float) for cells in flat)
    walks = itertools.cycle([(streams, blocks), (streams[::-1], blocks[:, ::-1].copy())])

    def run():
        parts, order = next(walks)
        return rest + sum(_read(part, order) for part in parts)

    return run
