"""The losses: what a row adds to the cost, as a function of its residual.

Each is a NamedTuple of its parameters, so that compiled code can take it and be cached.
`_options.LOSSES` gives them their public names.
"""

import math
from typing import NamedTuple

import numpy as np

from fastgd._kernels.jit import compiled_method
from fastgd._kernels.simd import Pack, clip, fma

Weight = Pack  # or None without `sample_weight`: multiplying by that does nothing


class Loss:
    """`multiple * f(residual)`. The function f is convex, and curves by at most 1.

    It and its derivative are 0 at a residual of 0, which is what pads the last vector of rows.
    """

    multiple: float = 1.0  # applied outside the pass, so it costs no time and no compilation
    is_quadratic = False  # f is half the square: rows can be compressed, and theory is exact

    @property
    def largest_derivative(self) -> float:
        """Of f. Tolerances follow it, since outliers inflate the spread of y but no gradient."""
        raise NotImplementedError

    def accumulate(self, residual: Pack, row_weight: Weight, total: Pack) -> tuple[Pack, Pack]:
        """Compiled: `f'(residual) * row_weight`, and `total + 2 * f(residual) * row_weight`."""
        raise NotImplementedError

    def curvature(self, residuals: np.ndarray, damping: float) -> np.ndarray:
        """For each row, the curvature that a quadratic model of f should have there.

        That is `f''` at a `damping` of 0, and at 1 enough for the model to lie above f.
        The default is always enough, but can make an untuned fit slow.
        """
        return np.ones(len(residuals))


class Squared(NamedTuple("Squared", [("multiple", float)]), Loss):
    """`f(r) = r² / 2`"""

    is_quadratic = True
    largest_derivative = math.inf

    def accumulate(self, residual: Pack, row_weight: Weight, total: Pack) -> tuple[Pack, Pack]:
        derivative = residual * row_weight
        return derivative, fma(derivative, residual, total)


class Huber(NamedTuple("Huber", [("delta", float)]), Loss):
    """`f(r) = r² / 2` up to `delta`, and `delta * (|r| - delta / 2)` beyond (Huber, 1964)."""

    @property
    def largest_derivative(self) -> float:
        return self.delta

    def accumulate(self, residual: Pack, row_weight: Weight, total: Pack) -> tuple[Pack, Pack]:
        clipped = clip(residual, self.delta)
        derivative = clipped * row_weight
        return derivative, fma(derivative, residual + residual - clipped, total)

    def curvature(self, residuals: np.ndarray, damping: float) -> np.ndarray:
        """From Newton's method at 0 to iteratively reweighted least squares at 1."""
        sizes = np.maximum(np.abs(residuals), self.delta)
        return np.where(sizes > self.delta, damping * self.delta / sizes, 1.0)


HALF_SQUARED = Squared(1.0)

accumulate = compiled_method("accumulate")
