"""Plain descent on sparse batches, touching only the columns that a batch stores.

After Bottou, "Stochastic gradient descent tricks" (2012).
"""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.cost import CostTerms
from fastgd._kernels.entries import entry_at, entry_range, prefetch_rows
from fastgd._kernels.gradient import LOOKAHEAD, add_sparse_rows
from fastgd._kernels.jit import subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.step import Average, Descent

# A scale is multiplied out beyond this or its inverse, long before anything overflows.
LARGEST_SCALE = 1e50
LARGEST_SCALE_IF_AVERAGED = 1e4  # the sum of the iterates cancels by as much


class LazySum(NamedTuple):
    """The coefficients of the iterates after step `after` add up to `rest + factor[0] * scaled`.

    Their intercepts add up to the last entry of `rest`.
    """

    after: int
    rest: np.ndarray
    factor: np.ndarray


class LazyWeights(NamedTuple):
    """The coefficients are `scale[0] * scaled`, so the ridge shrinks them all in one product.

    The intercept, last in `scaled`, is not scaled.
    """

    scaled: np.ndarray
    scale: np.ndarray
    largest_scale: float
    sum: LazySum | None  # for an average


@subroutine
def take_lazy_step(
    source: Source,
    lazy: LazyWeights,
    terms: CostTerms,
    sums: np.ndarray,
    start: int,
    stop: int,
    rate: float,
    step: int,
) -> None:
    """`sums` must be zero in every column, and are left so."""
    X, samples, loss = source
    scaled, scale = lazy.scaled, lazy.scale
    order, d = samples.order, terms.d
    add_sparse_rows(X, samples, loss, scaled, scale[0], scaled[d], start, stop, sums)

    scale[0] *= 1 - rate * terms.l2[0]
    if not 1 / lazy.largest_scale < abs(scale[0]) < lazy.largest_scale:
        _rescale(lazy, lazy.sum, d)
    step_size = rate * samples.n / (stop - start)
    scaled[d] -= step_size * terms.gradient_factor[d] * sums[d]
    step_size *= terms.gradient_factor[0] / scale[0]
    for position in range(start, stop):
        soon, later = order[position + LOOKAHEAD // 2], order[position + LOOKAHEAD]
        prefetch_rows(X, np.int64(soon), np.int64(later))
        row = np.int64(order[position])
        first, last = entry_range(X, row)
        for entry in range(first, last):
            column, _ = entry_at(X, row, entry)
            _lower(scaled, lazy.sum, column, step_size * sums[column])
            sums[column] = 0.0
    _add_iterate(lazy, lazy.sum, d, step)


@subroutine
def _lower(scaled: np.ndarray, total: LazySum | None, column: int, fall: float) -> None:
    scaled[column] -= fall
    if total is not None:  # earlier iterates stay as they were
        total.rest[column] += total.factor[0] * fall


@subroutine
def _add_iterate(lazy: LazyWeights, total: LazySum | None, d: int, step: int) -> None:
    if total is not None and step >= total.after:
        total.factor[0] += lazy.scale[0]
        total.rest[d] += lazy.scaled[d]


@subroutine
def _rescale(lazy: LazyWeights, total: LazySum | None, d: int) -> None:
    """The same weights and sum, at a scale of 1."""
    if total is not None:
        for j in range(d):
            total.rest[j] += total.factor[0] * lazy.scaled[j]
        total.factor[0] = 0.0
    for j in range(d):
        lazy.scaled[j] *= lazy.scale[0]
    lazy.scale[0] = 1.0


@subroutine
def multiply_out(lazy: LazyWeights | None, descent: Descent, step: int) -> None:
    """Bring the weights of `descent`, and their mean, up to date."""
    if lazy is not None:
        weights, d = descent.weights, descent.terms.d
        for j in range(d):
            weights[j] = lazy.scaled[j] * lazy.scale[0]
        weights[d] = lazy.scaled[d]
        _write_mean(lazy, descent.average, weights, d, step)


@subroutine
def _write_mean(
    lazy: LazyWeights, average: Average | None, weights: np.ndarray, d: int, step: int
) -> None:
    if average is not None:
        total: Any = lazy.sum  # it is there whenever `average` is
        count = step - average.after
        for j in range(d + 1):
            if count < 1:
                average.mean[j] = weights[j]
            else:
                scaled_part = total.factor[0] * lazy.scaled[j] if j < d else 0.0
                average.mean[j] = (total.rest[j] + scaled_part) / count
