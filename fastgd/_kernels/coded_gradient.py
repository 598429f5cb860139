"""The fused kernel on categories: a level's weight is looked up by its code, and so is its sum."""

from typing import Any

import numpy as np

from fastgd._kernels.jit import subroutine
from fastgd._kernels.layouts import Coded, Samples
from fastgd._kernels.losses import Loss, accumulate
from fastgd._kernels.simd import (
    LANES,
    ONE,
    fma,
    keep,
    line,
    load,
    prefetch,
    scratch,
    splat,
    store,
    total,
)
from fastgd._kernels.tiles import ROOM, band_column

_BAND_ROWS = 128  # a few dozen columns of them stay in the first cache


@subroutine
def _level_column(first: int, code: int, d: int) -> np.uint64:
    """A level without a column takes the place of the loss: its weight is 0, and its sum lost."""
    return np.uint64(first + code - 1 if code else d + 1)


@subroutine
def add_coded_bands(
    X: Coded,
    samples: Samples,
    loss: Loss,
    weights: np.ndarray,
    intercept: float,
    start: int,
    stop: int,
    sums: Any,
) -> tuple[float, float]:
    """A band of rows, with its residuals in the first cache, crosses the columns twice.

    Returns the sums of the derivatives and of twice the loss.
    """
    y, sample_weight, _, _, _, d = samples
    count, room, by_row = len(X.places), scratch(ROOM), scratch(_BAND_ROWS)
    zero = derivatives = losses = splat(0.0, ONE)
    for top in range(start, stop, _BAND_ROWS):
        height = min(_BAND_ROWS, stop - top)
        for i in range(0, height, LANES):
            store(by_row, i, intercept - load(y, top + i, height - i))
        for k in range(len(X.firsts)):
            codes, first = line(X.codes, k), X.firsts[k]
            for i in range(height):
                by_row[i] += weights[_level_column(first, codes[top + i], d)]
        for j in range(count):
            column, at, coming, coming_at = band_column(X.numbers, j, count, top, height, room)
            centre, coef = X.centre[j], weights[X.places[j]]
            for i in range(0, height, LANES):
                prefetch(coming, coming_at + i // 2)
                x = load(column, at + i, height - i) - centre
                store(by_row, i, fma(x, coef, load(by_row, i, None)))

        for i in range(0, height, LANES):
            residual = keep(load(by_row, i, None), height - i)
            weight = load(sample_weight, top + i, height - i)
            derivative, losses = accumulate(loss, residual, weight, losses)
            derivatives += derivative
            store(by_row, i, derivative)

        for j in range(count):
            column, at, coming, coming_at = band_column(X.numbers, j, count, top, height, room)
            centre, products = X.centre[j], zero
            for i in range(0, height, LANES):
                prefetch(coming, coming_at + (height + i) // 2)
                x = load(column, at + i, height - i) - centre
                products = fma(x, load(by_row, i, None), products)
            sums[X.places[j]] += total(products)
        for k in range(len(X.firsts)):
            codes, first = line(X.codes, k), X.firsts[k]
            for i in range(height):
                sums[_level_column(first, codes[top + i], d)] += by_row[i]
    return total(derivatives), total(losses)
