"""The cost and its gradient, from the sums of a gradient pass and the penalties.

Arrays of weights hold the coefficients in the user's units, then the intercept at the centre,
and then zeros up to a whole vector.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.gradient import gradient_pass, twice_loss
from fastgd._kernels.jit import kernel, shared_kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.simd import (
    LANES,
    ONE,
    Pack,
    absolute,
    clip,
    fma,
    load,
    splat,
    store,
    total,
    where_above,
)


class CostTerms(NamedTuple):
    """An `Objective` as kernels read it. The arrays have an entry for each weight."""

    gradient_factor: np.ndarray  # turns sums into means; zero for a weight that must stay put
    loss_factor: float  # turns the sum `twice_loss` into the mean loss
    l2: np.ndarray
    l1: np.ndarray
    centre: np.ndarray  # this and the next three are those of `Coordinates`
    offset: np.ndarray
    inverse_scale: np.ndarray
    inverse_spread: np.ndarray
    d: int
    has_penalty: bool
    has_l1: bool
    is_standardized: bool


# These three take a vector of weights: neighbours in one run, or the same weight in several runs.


@subroutine
def smooth_gradient(sums: Pack, factor: Pack, l2: Pack, weight: Pack) -> Pack:
    """Of all but L1. `factor` turns the sums of a pass into means."""
    return fma(sums, factor, l2 * weight)


@subroutine
def add_twice_penalty(has_l1: bool, l2: Pack, l1: Pack, weight: Pack, total: Pack) -> Pack:
    total = fma(l2 * weight, weight, total)
    return fma(l1 + l1, absolute(weight), total) if has_l1 else total


@subroutine
def least_subgradient(has_l1: bool, l1: Pack, weight: Pack, gradient: Pack) -> Pack:
    if not has_l1:
        return gradient
    pull = l1 * weight / absolute(weight)
    absorbed = clip(-1.0 * gradient, l1)  # at zero the penalty absorbs what it can
    return gradient + where_above(weight, 0.0, pull, absorbed)


@shared_kernel
def value_and_gradient(
    terms: CostTerms, weights: np.ndarray, sums: np.ndarray, gradient: np.ndarray
) -> tuple[float, float]:
    """The cost, and the squared norm of its least subgradient in centred, scaled columns.

    `gradient` receives the gradient of all but the L1 penalty.
    """
    d = terms.d
    by_intercept = sums[d] * terms.gradient_factor[d]
    twice_penalty = squared_norm = splat(0.0, ONE)
    for j in range(0, d + 1, LANES):
        weight = load(weights, j, None)
        l2, l1 = load(terms.l2, j, None), load(terms.l1, j, None)
        factor = load(terms.gradient_factor, j, None)
        partial = smooth_gradient(load(sums, j, None), factor, l2, weight)
        store(gradient, j, partial)
        twice_penalty = add_twice_penalty(terms.has_l1, l2, l1, weight, twice_penalty)
        partial = least_subgradient(terms.has_l1, l1, weight, partial)
        centred = fma(load(terms.offset, j, None), -by_intercept, partial)
        scaled = centred * load(terms.inverse_spread, j, None)
        squared_norm = fma(scaled, scaled, squared_norm)
    cost = twice_loss(sums, d) * terms.loss_factor + total(twice_penalty) / 2
    return cost, total(squared_norm)


@kernel
def costs_of_rows(
    source: Source,
    terms: CostTerms,
    table: np.ndarray,
    costs: np.ndarray,
    buffers: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """The cost at the weights in each row of `table`, by a serial pass each."""
    X, samples, loss = source
    weights, sums, gradient = buffers
    for row in range(len(table)):
        for j in range(table.shape[1]):
            weights[j] = table[row, j]
        gradient_pass(X, samples, loss, weights, 0, samples.n, sums)
        costs[row], _ = value_and_gradient(terms, weights, sums, gradient)


@kernel
def uncentre(table: np.ndarray, centre: np.ndarray) -> None:
    """In each row of weights, move the intercept from `centre` to the origin."""
    d = table.shape[1] - 1
    for row in range(len(table)):
        shift = 0.0
        for j in range(d):
            if centre[j] != 0:  # or an infinite coefficient would make it NaN
                shift += table[row, j] * centre[j]
        table[row, d] -= shift
