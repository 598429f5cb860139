"""The rows that a picture is drawn from."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._data.data import Block
from fastgd._prediction import matching_data
from fastgd._result import Result

_SEED_ROWS = 8  # a block's first targets seed its draws: a few, since blocks may start alike


class Sample(NamedTuple):
    rows: Block
    total: int  # of the data's rows

    @property
    def note(self) -> str:
        """For the picture to say. It is empty if these are all the rows."""
        count = len(self.rows.y)
        return f"a sample of {count:,} of the {self.total:,} rows" if count < self.total else ""


def thinned(result: Result, X: Any, y: Any, sample_weight: Any, most: int) -> Sample:
    """About `most` rows at most, the same ones each time."""
    data = matching_data(X, y, sample_weight, result._encoding)
    data.statistics()  # checks the cells, and counts the rows of Dask data
    share = most / data.n

    def thin(block: Block) -> list[Block]:
        # Not every k-th row: that could fall in with a pattern in the data.
        seed = block.y[:_SEED_ROWS].view(np.uint32)
        draws = np.random.default_rng(seed).random(len(block.y))
        return [block.take(np.flatnonzero(draws < share))]

    cells, targets, weights = zip(*data.map_reduce(thin, list.__add__), strict=True)
    if data.is_sparse:
        import scipy.sparse

        table = scipy.sparse.vstack(cells)
    else:
        table = np.vstack(cells).astype(float)
    return Sample(Block(table, np.concatenate(targets), np.concatenate(weights)), data.n)
