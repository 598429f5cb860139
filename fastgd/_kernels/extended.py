"""The squared-loss gradient in twice the working precision, for the last digits of a fit.

Each number is a pair: its rounded value, and the error of that rounding.
"""

import numpy as np

from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    fma,
    keep,
    line,
    load,
    product_error,
    splat,
    store,
)
from fastgd._kernels.tiles import fill_tile


@subroutine
def _add(a: Pack, b: Pack) -> Pack:
    rounded = a + b
    share = rounded - a
    return rounded, (a - (rounded - share)) + (b - share)


@subroutine
def _add_product(value: Pack, error: Pack, a: Pack, b: Pack) -> Pack:
    rounded, lost = _add(value, a * b)
    return rounded, error + (lost + product_error(a, b))


@kernel
def extended_gradient(
    X: Layout,
    samples: Samples,
    weights: np.ndarray,
    centre: np.ndarray,
    start: int,
    stop: int,
    tile: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to the d + 2 totals of a fused sweep; each has a vector of values and one of errors.

    Residuals come from the data as given, and only the gradient is taken about `centre`.
    """
    y, sample_weight, d = samples.y, samples.sample_weight, samples.d
    zero = splat(0.0, ONE)
    high, low = line(tile, len(tile) - 2), line(tile, len(tile) - 1)
    for top in range(start, stop, tile.shape[1]):
        height = min(tile.shape[1], stop - top)
        fill_tile(X, d, top, height, tile)
        cost = load(line(sums, d + 1), 0, None)
        for i in range(0, height, LANES):
            value, error = _add(zero + weights[d], zero - load(y, top + i, height - i))
            for j in range(d):
                x = load(line(tile, j), i, None)
                value, error = _add_product(value, error, x, zero + weights[j])
            value, error = _add(value, error)
            weight = keep(zero + 1.0, height - i) * load(sample_weight, top + i, height - i)
            slope, slope_error = _add_product(zero, error * weight, value, weight)
            cost = fma(slope, value, cost)
            store(high, i, slope)
            store(low, i, slope_error)
            store(line(tile, d), i, zero + 1.0)
        store(line(sums, d + 1), 0, cost)
        for j in range(d + 1):
            value, error = load(line(sums, j), 0, None), load(line(sums, j), LANES, None)
            for i in range(0, height, LANES):
                x, x_error = _add(load(line(tile, j), i, None), zero - centre[j])
                slope = load(high, i, None)
                error = fma(x, load(low, i, None), fma(x_error, slope, error))
                value, error = _add_product(value, error, x, slope)
            store(line(sums, j), 0, value)
            store(line(sums, j), LANES, error)
