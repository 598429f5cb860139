"""The inverse of a Gram matrix, with one category's levels eliminated first.

A row has one level, so their block is diagonal, and what it leaves of the other columns is a small
Schur complement. That is the regression within groups of Frisch and Waugh (1933) and Lovell (1963).
The d × d matrix is never formed.
"""

import functools

import numpy as np

from fastgd._cost_model import gram_seconds, reading_seconds, thread_pays
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.gram import subtract_gram
from fastgd._kernels.jit import Twins
from fastgd._kernels.matvec import times_vector, vector_times
from fastgd._linalg.factor import Factor, without_noise
from fastgd._linalg.projection import off_span
from fastgd._linalg.vectors import Operator, inner

_NO_PIVOT = 1e-10  # of the constant: so little of it comes from a ridge that rounding outweighs
_LEVELS_AT_ONCE = 512  # whose products stay in the cache
_TILES_TO_REPAY = 10  # tiles follow one another, so waking the threads is spread over several


class Elimination:
    """The first steps of Cholesky's method: for the levels, and then for any constant column.

    Centring would fill the levels' block, so the constant stands in for that, with a zero in each
    right-hand side. It has the place of code 0 in arrays by level.

    Attributes:
        rows: For each of the other `columns`, its entries in those rows of the factor.
        pivot: That of the constant. It is 0 if the levels add up to it, or if there is none.
    """

    def __init__(
        self,
        span: range,
        columns: np.ndarray,
        by_level: np.ndarray,
        level_weights: np.ndarray,
        ridge: float,
        has_constant: bool,
        n_threads: int | None,
    ) -> None:
        """`by_level` is as in `CrossTabs`. It is overwritten."""
        self.levels, self.columns = slice(span.start, span.stop), columns
        self.d, self._n_threads = len(span) + len(columns), n_threads
        weight = level_weights.sum()
        of_baseline, shares = level_weights[0] / weight, level_weights[1:] / weight
        self.scale = np.sqrt(shares + ridge)
        self.inverse_scale = np.divide(1, self.scale, np.zeros(len(span)), where=self.scale > 0)
        self._of_constant = shares * self.inverse_scale**2  # its regression on the levels

        # What they leave of the constant, as sums that cancel no digits.
        left = np.append(1.0, ridge * self.inverse_scale**2)
        pivot = of_baseline + inner(shares, left[1:])
        self.is_constant_dependent = has_constant and not of_baseline and pivot < _NO_PIVOT
        self.pivot = pivot if has_constant and not self.is_constant_dependent else 0.0
        self._inverse_root = self.pivot**-0.5 if self.pivot else 0.0
        self.rows = by_level
        if ridge:
            by_level[:, 0] = self._times(left)
        by_level *= np.append(self._inverse_root, self.inverse_scale) / weight

    def _threads_for(self, seconds: float) -> int:
        return threads.usable_threads(self._n_threads) if thread_pays(seconds) else 1

    def _launch(self, twins: Twins, vector: np.ndarray, length: int) -> np.ndarray:
        seconds, out = reading_seconds(self.rows.size), aligned_zeros(1, max(length, 1))[0]
        if len(self.rows):
            threads.launch(twins, self._threads_for(seconds), seconds, self.rows, vector, out)
        return out[:length]

    def _times(self, by_level: np.ndarray) -> np.ndarray:
        return self._launch(times_vector, by_level, len(self.rows))

    def complement(self, gram: np.ndarray) -> np.ndarray:
        """Of the other columns' `gram`: what is left of it."""
        size, length = self.rows.shape
        lower = aligned_zeros(padded(size), size)
        lower[:size, :size] = gram
        tile = aligned_zeros(padded(size), _LEVELS_AT_ONCE + 1)  # the spare spreads its lines
        seconds = gram_seconds(_LEVELS_AT_ONCE, size)
        shares = self._threads_for(_TILES_TO_REPAY * seconds)
        for first in range(0, length, _LEVELS_AT_ONCE):
            part = self.rows[:, first : first + _LEVELS_AT_ONCE]
            width = padded(part.shape[1])
            tile[:size, : part.shape[1]], tile[:, part.shape[1] : width] = part, 0
            threads.launch(subtract_gram, shares, seconds, tile, width, lower, shares)
        lower = np.tril(lower[:size, :size])
        return lower + np.tril(lower, -1).T

    def forward(self, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Forward substitution: its result by level, and what is left for the other columns."""
        of_levels = gradient[self.levels]
        of_constant = -inner(self._of_constant, of_levels) * self._inverse_root
        half = np.append(of_constant, of_levels * self.inverse_scale)
        return half, gradient[self.columns] - self._times(half)

    def back(self, half: np.ndarray | float, coef: np.ndarray) -> np.ndarray:
        """All coefficients, given those of the other columns. Each may have a row of several."""
        if coef.ndim == 1:
            left = half - self._launch(vector_times, coef, self.rows.shape[1])
        else:
            left = half - coef.T @ self.rows
        of_constant = left[..., :1] * self._inverse_root
        whole = np.zeros((self.d, *coef.shape[1:]))
        whole[self.columns] = coef
        whole[self.levels] = (
            left[..., 1:] * self.inverse_scale - of_constant * self._of_constant
        ).T
        return whole


class SchurFactor:
    """An `Elimination`, and a `Factor` of its complement. It answers as a `Factor` of all would."""

    def __init__(self, elimination: Elimination, rest: Factor) -> None:
        self._elimination, self.rest = elimination, rest
        self.scale = np.zeros(elimination.d)
        self.scale[elimination.levels] = elimination.scale
        self.scale[elimination.columns] = rest.scale
        levels = np.count_nonzero(elimination.scale) - elimination.is_constant_dependent
        self.rank = int(levels) + rest.rank
        self.condition = max(rest.condition, 1 / (elimination.pivot or 1))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """A `step` with `H @ step = gradient`."""
        half, left = self._elimination.forward(gradient)
        return self._elimination.back(half, self.rest.solve(left))

    def solve_columns(self, gradients: np.ndarray) -> np.ndarray:
        return np.column_stack([self.solve(gradient) for gradient in gradients.T])

    def inverse_parts(self) -> tuple[np.ndarray, np.ndarray]:
        """A diagonal and a tall matrix B: `solve` multiplies by that diagonal plus `B @ B.T`."""
        elimination = self._elimination
        diagonal = np.zeros(len(self.scale))
        diagonal[elimination.levels] = elimination.inverse_scale**2
        root = elimination.back(0.0, self.rest.inverse_root())
        if elimination.pivot:
            unit = np.eye(1, elimination.rows.shape[1])[0]  # in the place of the constant
            of_constant = elimination.back(unit, np.zeros(len(elimination.columns)))
            root = np.column_stack([root, of_constant])
        return diagonal, root

    @functools.cached_property
    def _null_space(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The columns in a dependence, their scaled shares in each, and the noise of those."""
        elimination = self._elimination
        vectors = elimination.back(0.0, self.rest.null_vectors())
        if elimination.is_constant_dependent:
            of_levels = np.zeros(len(self.scale))
            of_levels[elimination.levels] = elimination.scale > 0
            vectors = np.column_stack([vectors, of_levels])
        vectors *= self.scale[:, None]
        shares, floor = without_noise(vectors, self.rest.noise * self.condition)
        columns = np.flatnonzero(shares.any(axis=1))
        return columns, shares[columns], floor

    def undetermined(self) -> np.ndarray:
        """For each column, whether it is zero or takes part in a dependence."""
        mask = self.scale == 0
        mask[self._null_space[0]] = True
        return mask

    def determines(self, combination: np.ndarray) -> bool:
        """Whether the fitted values fix `combination @ coef`."""
        if combination[self.scale == 0].any():
            return False
        columns, shares, floor = self._null_space
        scaled = combination[columns] / self.scale[columns]
        return bool((np.abs(scaled @ shares) <= floor * (1 + np.abs(scaled) @ (shares != 0))).all())

    @functools.cached_property
    def _projection(self) -> Operator:
        columns, shares, _ = self._null_space
        return off_span(shares / self.scale[columns, None])

    def minimum_norm(self, coef: np.ndarray) -> np.ndarray:
        """The coefficients of minimum norm with the same fitted values."""
        if self.rank == len(coef):
            return coef
        projected = np.where(self.scale > 0, coef, 0.0)
        columns = self._null_space[0]
        if len(columns):
            projected[columns] = self._projection(coef[columns])
        return projected
