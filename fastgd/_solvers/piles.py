"""Targets most of which are piled up on one value, as rainfall is on zero.

A constant fits most rows exactly. Mostly the other rows are then the signal, and not outliers.
"""

import functools

import numpy as np

from fastgd._data import Data
from fastgd._data.data import Block
from fastgd._solvers.residual_sizes import FINEST, ResidualSizes, distinct

Vote = tuple[float, float]  # a value, and by how much weight it leads all others together

# Chance gives a chi-square of about the rank. This is above it by five standard deviations.
_CHANCE_PER_RANK, _CHANCE_MARGIN = 2, 20


def distance_from_pile(data: Data, coef: np.ndarray, intercept: float, rank: int) -> float:
    """The median distance of the other targets. Zero if there is no pile, or they are outliers.

    They are not if the pile is at the least target, or if the fit with these weights tells which
    rows leave it.
    """
    pile, _ = data.map_reduce(_vote, _merge_votes)
    sums = data.map_reduce(functools.partial(_sums, pile, coef, intercept), np.add)
    share, is_below, lift, lift_on_pile, square = sums / data.statistics().weight
    if not 1 / 2 < share < 1:
        return 0.0
    covariance = lift_on_pile - share * lift
    variances = share * (1 - share) * (square - lift**2)
    is_told = data.n * covariance**2 > (_CHANCE_PER_RANK * rank + _CHANCE_MARGIN) * variances
    if is_below and not is_told:
        return 0.0
    others = data.select(np.zeros(1, np.int64), functools.partial(_off_pile, pile))
    unit = float(data.statistics().variance[-1] ** 0.5 / (1 - share))
    while True:
        median = ResidualSizes(others, np.zeros(1), pile, unit, 0).median()
        if not median < FINEST * unit:
            return median
        unit = median  # fill values have inflated the variance


def _vote(block: Block) -> Vote:
    """With `_merge_votes`, this finds the value that holds a majority (Boyer and Moore, 1991)."""
    values, weight = distinct(block.y, block.weight)
    if not len(values):
        return 0.0, 0.0
    lead = 2 * weight.max() - weight.sum()
    return values[weight.argmax()], max(lead, 0.0)


def _merge_votes(a: Vote, b: Vote) -> Vote:
    (value_a, lead_a), (value_b, lead_b) = a, b
    if value_a == value_b:
        return value_a, lead_a + lead_b
    return value_a if lead_a > lead_b else value_b, abs(lead_a - lead_b)


def _sums(pile: float, coef: np.ndarray, intercept: float, block: Block) -> np.ndarray:
    """`lift` is how far the fit puts a row from the pile."""
    lift = np.abs(block._replace(y=np.full(len(block.y), pile)).residuals(coef, intercept))
    is_on_pile = block.y == pile
    terms = is_on_pile, block.y < pile, lift, lift * is_on_pile, lift**2
    return np.einsum("ki,i->k", np.array(terms), block.weight)


def _off_pile(pile: float, block: Block) -> np.ndarray:
    return block.weight * (block.y != pile)
