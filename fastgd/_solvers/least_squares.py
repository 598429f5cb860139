"""Squared loss without L1: Newton's method given a factor, and else conjugate gradients."""

import math

import numpy as np

from fastgd._linalg.conjugate_gradients import ConjugateGradients
from fastgd._linalg.vectors import inner
from fastgd._solvers.line_search import exact_search
from fastgd._solvers.point import Point
from fastgd._solvers.solver import Gauge, Solver, State

_SPARE_DIGITS = 1e4  # squared: each coefficient is asked for two digits more than `tol`
_NEWTON_PATIENCE = 3
_COST_DECADES = 5  # a cost found by subtraction is measured again once it has fallen by so many
_SIZE_DECADES = 16  # and likewise a squared gradient
_ALL_DECADES = 24  # or by these less the decades of the preconditioner's condition
_MOST_DRIFT = 4  # of the measured squared gradient over the recurrence's
_REBOUND = 10  # times the least squared gradient so far


class Newton(Solver):
    """The factor's own errors make this take a few steps: iterative refinement."""

    method = "newton"

    def gauge(self, point: Point) -> Gauge:
        rounding, step = self.proof.rounding, self._preconditioned(point)
        distance = abs(inner(point.gradient, step))
        # Each step gains many digits, so ask for those of every coefficient, not only of the fit.
        is_near = distance * self.preconditioner.condition * _SPARE_DIGITS <= self.aim
        return Gauge(distance, is_near or rounding.hides(point, distance, step))

    def advance(self, point: Point, step: int) -> Point:
        return exact_search(self.evaluate, point, -self._preconditioned(point))

    def patience(self, step: int) -> int:
        return _NEWTON_PATIENCE


class Conjugate(Solver):
    """Conjugate gradients, with residual replacement (van der Vorst and Ye, 2000)."""

    method = "conjugate_gradients"
    _search: ConjugateGradients | None = None

    def _search_from(self, point: Point, direction: np.ndarray | None = None) -> ConjugateGradients:
        """The search so far, or a new one if the point's gradient is not the one that it holds."""
        if self._search is None or self._search.gradient is not point.gradient:
            times, solve = self.proof.hessian.times, self.preconditioner.solve
            self._search = ConjugateGradients(times, solve, point.gradient, direction)
        return self._search

    def gauge(self, point: Point) -> Gauge:
        size = self._search_from(point).size
        # The preconditioner may magnify errors less than feared, so go on until they take over.
        has_rebounded = size > _REBOUND * self.notes.least_size
        condition = self.preconditioner.condition if has_rebounded else 1.0
        bound = self.proof.remainder(point, point.gradient, size, condition)
        return Gauge(size, min(bound, 2 * point.cost) <= self.aim)

    def advance(self, point: Point, step: int) -> Point:
        search = self._search_from(point)
        earlier_size = search.size
        if (advance := search.advance()) is None:
            self._search = None
            return point if point.is_measured else self.evaluate(point.weights)
        weights, fall = advance
        weights += point.weights
        cost = point.cost - fall
        size_decades = _ALL_DECADES - int(math.log10(self.preconditioner.condition))
        if not (
            self._crosses(point.cost, cost, _COST_DECADES)
            or self._crosses(earlier_size, search.size, min(max(size_decades, 1), _SIZE_DECADES))
        ):
            return Point(weights, cost, search.gradient, math.nan)
        after, expected_size = self.evaluate(weights), search.size
        search.replace_gradient(after.gradient)
        if search.size > _MOST_DRIFT * expected_size:  # the direction was built on rounding errors
            search.direction = -search.preconditioned
        return after

    def _crosses(self, before: float, after: float, decades: int) -> bool:
        """Whether a fall crosses one of the marks that lie so many decades apart."""
        if not after > 0:
            return True
        unit = math.log10(self.proof.rounding.target) + 1
        return (math.log10(after) - unit) // decades < (math.log10(before) - unit) // decades

    def state(self) -> State:
        return () if self._search is None else (self._search.gradient, self._search.direction)

    def restore(self, state: State, point: Point, cost: float) -> Point:
        gradient, direction = state
        point = Point(point.weights, cost, gradient, math.nan)
        self._search_from(point, direction)
        return point
