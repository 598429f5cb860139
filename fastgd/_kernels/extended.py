"""The squared-loss gradient in twice the working precision, for the last digits of a fit.

Each number is a pair: its rounded value, and the error of that rounding. Sums of products follow
algorithm Dot2 of Ogita, Rump and Oishi, "Accurate sum and dot product" (2005).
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
def _two_sum(a: Pack, b: Pack) -> tuple[Pack, Pack]:
    """`a + b` as a pair, exactly.

    Knuth, "The Art of Computer Programming", volume 2, section 4.2.2.
    """
    rounded = a + b
    part_from_b = rounded - a
    part_from_a = rounded - part_from_b
    return rounded, (a - part_from_a) + (b - part_from_b)


@subroutine
def _add_product(value: Pack, error: Pack, a: Pack, b: Pack) -> tuple[Pack, Pack]:
    """The pair `value, error` with `a * b` added."""
    rounded, sum_error = _two_sum(value, a * b)
    new_error = sum_error + product_error(a, b)
    return rounded, error + new_error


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
    """Add rows `start..stop` to the d + 2 sums of a gradient pass.

    Each row of `sums` holds a vector of values and then a vector of errors. Residuals come from
    the data as given, and only the gradient is taken about `centre`. Besides a line for each
    column, `tile` needs one for the intercept, and its last two for the derivatives.
    """
    d = samples.d
    zero = splat(0.0, ONE)
    one = splat(1.0, ONE)
    tile_rows = tile.shape[1]
    derivatives = line(tile, len(tile) - 2)
    derivative_errors = line(tile, len(tile) - 1)
    cost_sums = line(sums, d + 1)
    for top in range(start, stop, tile_rows):
        height = min(tile_rows, stop - top)
        fill_tile(X, d, top, height, tile)

        # Each row's residual, and the derivative of its weighted loss.
        cost = load(cost_sums, 0, None)
        for i in range(0, height, LANES):
            left = height - i
            y = load(samples.y, top + i, left)
            residual, error = _two_sum(zero + weights[d], zero - y)
            for j in range(d):
                x = load(line(tile, j), i, None)
                residual, error = _add_product(residual, error, x, zero + weights[j])
            residual, error = _two_sum(residual, error)  # after cancellation, the error can lead
            weight = keep(one, left) * load(samples.sample_weight, top + i, left)
            derivative, error = _add_product(zero, error * weight, residual, weight)
            cost = fma(derivative, residual, cost)
            store(derivatives, i, derivative)
            store(derivative_errors, i, error)
            store(line(tile, d), i, one)  # the intercept's column
        store(cost_sums, 0, cost)

        # Each column's products with the derivatives.
        for j in range(d + 1):
            column = line(tile, j)
            column_sums = line(sums, j)
            value = load(column_sums, 0, None)
            error = load(column_sums, LANES, None)
            for i in range(0, height, LANES):
                x, x_error = _two_sum(load(column, i, None), zero - centre[j])
                derivative = load(derivatives, i, None)
                derivative_error = load(derivative_errors, i, None)
                # The product of the two errors is below the pair's precision.
                error = fma(x_error, derivative, error)
                error = fma(x, derivative_error, error)
                value, error = _add_product(value, error, x, derivative)
            store(column_sums, 0, value)
            store(column_sums, LANES, error)
