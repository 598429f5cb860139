"""Untuned least squares for all targets at once: Newton's step, by one factor and matrix solves.

A target is *settled* if a bound on the rounding errors shows that this step met `tol` (Higham,
2002, chapter 20), or else if one pass does. That pass also gives a step of iterative refinement.
The others are left to the ordinary solver.

Losses here are those of a `multiple` of 1, so that a gap is a mean square.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastgd._cost_model import SERIAL_CELLS
from fastgd._data import Targets
from fastgd._data.compression import LEAST_UNEXPLAINED
from fastgd._data.data import merge_extended
from fastgd._data.local_targets import LocalTargets
from fastgd._linalg.factor import Factor
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.solves import back_solve_all, half_solve_all, squared_norms
from fastgd._linalg.vectors import EPS
from fastgd._objective import Objective
from fastgd._objective.coordinates import target_spread
from fastgd._options import DEFAULTS
from fastgd._solvers import finishing
from fastgd._solvers.rounding import column_error

# Refinement in twice the precision is for the last bit, also of coefficients far below the largest.
_REFINED_ERROR = EPS / 1000


class Solution(NamedTuple):
    """For each target. The arrays are changed in place as it is refined."""

    coef: np.ndarray
    intercept: np.ndarray
    error: np.ndarray  # the mean squared one
    is_settled: np.ndarray


def _inner(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("ij,j->i", rows, vector)  # it starts no BLAS threads


class NormalEquations:
    """`objective` is that of X alone, whose factor serves any target."""

    def __init__(self, targets: Targets, objective: Objective, tol: float) -> None:
        self._targets, self._objective = targets, objective
        self._statistics = statistics = targets.statistics()
        self._exact, data = objective.hessian.exact, objective.data
        self._n_threads = data.n_threads
        self._has_intercept, multiple = objective.fit_intercept, objective.loss.multiple
        self._ridge = objective.penalty.l2 / multiple
        self._centre = objective.coordinates.centre
        self._squared_scale = objective.coordinates.spread[:-1] ** 2 / multiple

        self._mean_square = statistics.variance + (not self._has_intercept) * statistics.mean**2
        self.spread = target_spread(self._mean_square, statistics.mean)
        # A single fit has all its digits after Newton's step, however few are asked for.
        self._allowed = min(tol, DEFAULTS["tol"]) * self.spread
        # Each entry of the scaled system errs by `column_error`, and the inverse magnifies that.
        self._solve_error = column_error(data.n) * data.d**0.5 * self._exact.condition

    def solve(self) -> Solution:
        coef, explained = self._newton_step()
        is_unique = self._take_minimum_norm(coef)
        level = self._best_level(coef)
        intercept = level - _inner(coef, self._centre[:-1])
        error = self._mean_square - explained
        if self._ridge:
            error -= self._ridge * squared_norms(coef)
        size = self._scaled_norms(coef)

        needs_extended = self._has_lost_digits(size, error.clip(0), level, intercept)
        is_bounded = self._solve_error * (size + self.spread) <= self._allowed
        has_cancelled = error < LEAST_UNEXPLAINED * np.maximum(self._mean_square, size**2)
        is_settled = (
            (is_unique and self._may_skip_pass) & is_bounded & ~has_cancelled & ~needs_extended
        )

        # Where rounding the intercept moves the fit, the ordinary proof must allow for that.
        offsets = np.abs(level) + _inner(np.abs(coef), np.abs(self._centre[:-1]))
        has_sharp_intercept = finishing.INTERCEPT_ERROR * offsets <= self._allowed
        solution = Solution(coef, intercept, error, is_settled & has_sharp_intercept)
        is_doubtful = has_sharp_intercept & ~is_settled & (self._solve_error < 1)
        if is_doubtful.any():
            self._refine(solution, is_doubtful & ~needs_extended, is_doubtful & needs_extended)
        return solution

    @property
    def _may_skip_pass(self) -> bool:
        """Sparse sums can err by more than the bound. On small data the last digits come cheap."""
        data = self._objective.data
        is_small = data.n * (data.d + self._targets.count) <= SERIAL_CELLS
        return not (data.is_sparse or is_small)

    def _newton_step(self) -> tuple[np.ndarray, np.ndarray]:
        """From zero: the coefficients, and the part of each mean square that they account for."""
        products, factor = self._products(), self._exact.inverse
        if isinstance(factor, Factor):
            half = half_solve_all(factor, products, self._n_threads)
            return back_solve_all(factor, half, self._n_threads), squared_norms(half)
        coef = self._solve_all(products)
        return coef, np.einsum("ij,ij->i", coef, products)

    def _products(self) -> np.ndarray:
        """The mean of each target times each column, both centred if there is an intercept."""
        statistics, data = self._statistics, self._objective.data
        if statistics.covariance is None:  # wide data has none, so take the gradient at zero
            weights = np.zeros((self._targets.count, data.d + 1))
            weights[:, -1] = statistics.mean * self._has_intercept
            sums = self._targets.sums(np.arange(len(weights)), weights, self._centre, True)
            return sums[:, :-2] / -data.statistics().weight
        if self._has_intercept:
            return statistics.covariance
        return statistics.covariance + np.outer(statistics.mean, data.statistics().mean[:-1])

    def _solve_all(self, gradients: np.ndarray) -> np.ndarray:
        inverse = self._exact.inverse
        if isinstance(inverse, Factor):
            half = half_solve_all(inverse, gradients, self._n_threads)
            return back_solve_all(inverse, half, self._n_threads)
        assert isinstance(inverse, RowSpace)
        return inverse.solve_all(gradients)

    def _take_minimum_norm(self, coef: np.ndarray) -> bool:
        """In place. Returns whether the columns are known to be independent, so that it had it."""
        factor = self._exact.inverse
        if not isinstance(factor, Factor):
            return False  # a solve stays within the span of the rows
        if factor.rank == len(factor.order):
            return True
        for row in coef:
            row[:] = factor.minimum_norm(row)
        return False

    def _best_level(self, coef: np.ndarray) -> np.ndarray:
        """The intercept at the centre, which is the column means but for their rounding."""
        statistics, of_columns = self._statistics, self._objective.data.statistics().mean_error
        if not self._has_intercept:
            return np.zeros(len(coef))
        assert isinstance(of_columns, np.ndarray)
        return statistics.mean + (statistics.mean_error - _inner(coef, of_columns[:-1]))

    def _scaled_norms(self, coef: np.ndarray) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij,j->i", coef, coef, self._squared_scale))

    def _has_lost_digits(
        self, size: np.ndarray, error: np.ndarray, level: np.ndarray, intercept: np.ndarray
    ) -> np.ndarray:
        """By the test that sends a single fit on to twice the precision."""
        objective = self._objective
        if not finishing.can_refine(objective, self._exact):
            return np.zeros(len(size), bool)
        multiple = objective.loss.multiple
        size = np.where(size > 0, multiple**0.5 * size, self.spread)
        cost = multiple / 2 * error
        return finishing.has_lost_digits(objective, self._exact, size, cost, level, intercept)

    def _refine(self, solution: Solution, is_plain: np.ndarray, is_extended: np.ndarray) -> None:
        """One pass, whose gradients prove these targets' fits, and one step to improve them."""
        plain, extended = np.flatnonzero(is_plain), np.flatnonzero(is_extended)
        numbers = np.append(plain, extended)
        means = self._measure(solution, plain, extended)
        of_loss, by_intercept = means[:, :-2], means[:, -2] * self._has_intercept
        coef = solution.coef[numbers]
        gradient = of_loss + self._ridge * coef
        step = self._solve_all(gradient)
        gap = np.abs(np.einsum("ij,ij->i", gradient, step)) + by_intercept**2

        allowed = self._allowed[numbers]
        last_bit = _REFINED_ERROR * np.maximum(self._scaled_norms(coef), self.spread[numbers])
        error_left = self._solve_error * self._scaled_norms(step)
        has_digits = error_left <= np.where(is_extended[numbers], last_bit, allowed)
        solution.is_settled[numbers] = (gap <= allowed**2) & has_digits

        solution.coef[numbers] = coef - step
        solution.intercept[numbers] -= by_intercept - _inner(step, self._centre[:-1])
        # The cost falls by the gap, and the loss also by what the penalty gains.
        penalty_rise = self._ridge * np.einsum("ij,ij->i", step, step - 2 * coef)
        solution.error[numbers] = (means[:, -1] - gap - penalty_rise).clip(0)

    def _measure(self, solution: Solution, plain: np.ndarray, extended: np.ndarray) -> np.ndarray:
        """`Targets.sums` as means: of the `plain` targets, then of those in twice the precision."""
        centre, weights = self._centre.copy(), np.column_stack([solution.coef, solution.intercept])
        centred, exact = weights[plain], weights[extended]
        centred[:, -1] += _inner(centred, centre)

        def of_part(part: LocalTargets) -> tuple[np.ndarray, list[np.ndarray]]:
            terms = [
                part.with_target(number).extended_sums(own.copy(), centre.copy())[: len(own) + 1]
                for number, own in zip(extended.tolist(), exact, strict=True)
            ]
            return part.own_sums(plain, centred, centre, with_gradient=True), terms

        sums, terms = self._targets.over_parts(of_part, _merge_measurements)
        added = [[math.fsum(row) for row in each.tolist()] for each in terms]
        return np.vstack([sums, *added]) / self._objective.data.statistics().weight


def _merge_measurements(a: Any, b: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    return a[0] + b[0], list(map(merge_extended, a[1], b[1]))
