"""How large a fit's residuals are, from one pass that takes no room for each row."""

import functools
from typing import NamedTuple

import numpy as np

from fastgd._data import Data
from fastgd._data.data import Block

# Sizes fall into bins by their leading bits, 32 to an octave, from 2**-44 to 2**4 units.
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023  # of a float64
_BIN_BITS, _OCTAVES_BELOW, _OCTAVES_ABOVE = 5, 44, 4
_SHIFT = _FRACTION_BITS - _BIN_BITS
_FIRST_BIN = (_EXPONENT_BIAS - _OCTAVES_BELOW) * 2**_BIN_BITS
_BINS = (_OCTAVES_BELOW + _OCTAVES_ABOVE) * 2**_BIN_BITS
FINEST = 2.0 ** (1 - _OCTAVES_BELOW)  # in units: a smaller median may be far smaller
_BLOCK_CELLS, _GROWTH = 2**20, 4  # a block is large beside its closest rows, which must be sorted
_TIE = 1e-12  # half of the weight, to within this share, is not yet more than half


class DistinctRows(NamedTuple):
    """Some distinct rows, smallest residual first. Copies of a row add to its weight."""

    size: np.ndarray
    mark: np.ndarray  # equal for equal rows, and otherwise only by a rare chance
    weight: np.ndarray

    def smallest(self, count: int) -> "DistinctRows":
        order = np.lexsort([self.mark, self.size])
        size, mark = self.size[order], self.mark[order]
        is_new = np.ones(len(order), bool)
        is_new[1:] = (size[1:] != size[:-1]) | (mark[1:] != mark[:-1])
        weight = np.bincount(np.cumsum(is_new) - 1, self.weight[order])
        return DistinctRows(size[is_new][:count], mark[is_new][:count], weight[:count])


class ResidualSizes:
    """A histogram, which gives medians within 3% and ignores the order of rows and chunks.

    `closest` holds the `count` distinct rows that are fitted best, or all if there are fewer.
    """

    def __init__(
        self, data: Data, coef: np.ndarray, intercept: float, unit: float, count: int
    ) -> None:
        statistics = data.statistics()
        spread = np.sqrt(np.where(statistics.variance > 0, statistics.variance, np.inf))
        mixture = np.sin(np.arange(1.0, data.d + 1)) / spread[:-1]  # no whole multiples cancel
        of_block = functools.partial(_sizes_in_block, coef, intercept, unit, mixture, count)
        rows = max(data.rows_holding(_BLOCK_CELLS), _GROWTH * count)
        self._weight, self.closest = data.map_reduce(
            of_block, functools.partial(_merge, count), rows
        )
        self._unit = unit

    def median(self, leaving_out: int = 0) -> float:
        """Of all rows but so many of the closest."""
        sizes, _, weight = (each[:leaving_out] for each in self.closest)
        middle = middle_of((self._weight - _histogram(sizes, weight)).clip(0))
        upper_edge = np.int64((_FIRST_BIN + middle + 1) << _SHIFT).view(float)
        return self._unit * float(upper_edge)


def distinct(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that have weight, each once, and their total weights."""
    values, which = np.unique(values[weight > 0], return_inverse=True)
    return values, np.bincount(which, weight[weight > 0])


def middle_of(weight: np.ndarray) -> int:
    """Where half of the weight is passed."""
    below = np.cumsum(weight)
    return min(int(np.searchsorted(below, below[-1] / 2 * (1 + _TIE))), len(below) - 1)


def _histogram(sizes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    bins = (sizes.view(np.int64) >> _SHIFT) - _FIRST_BIN
    return np.bincount(bins.clip(0, _BINS - 1), weight, _BINS)


def _sizes_in_block(
    coef: np.ndarray, intercept: float, unit: float, mixture: np.ndarray, count: int, block: Block
) -> tuple[np.ndarray, DistinctRows]:
    sizes = np.abs(block.residuals(coef, intercept) / unit)
    wanted = count
    while True:  # more than once only if rows repeat, or have no weight
        limit = np.partition(sizes, wanted)[wanted] if wanted < len(sizes) else np.inf
        near = np.flatnonzero((sizes <= limit) & (block.weight > 0))
        part = block.take(near)
        closest = DistinctRows(sizes[near], part.residuals(mixture, 0.0), part.weight).smallest(
            count
        )
        if len(closest.size) == count or limit == np.inf:
            return _histogram(sizes, block.weight), closest
        wanted *= _GROWTH


def _merge(
    count: int, a: tuple[np.ndarray, DistinctRows], b: tuple[np.ndarray, DistinctRows]
) -> tuple[np.ndarray, DistinctRows]:
    both = DistinctRows(*map(np.append, a[1], b[1]))
    return a[0] + b[0], both.smallest(count)
