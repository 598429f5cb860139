"""An objective's cost and gradient at any weights, by one pass each."""

import numpy as np

from fastgd._data.data import GradientPass
from fastgd._kernels.cost import CostTerms, costs_of_rows, value_and_gradient
from fastgd._objective.point import Point


class Evaluator:
    """It has arrays of its own to work in, so each user of an objective takes a new one."""

    def __init__(self, gradient_pass: GradientPass, terms: CostTerms) -> None:
        self.gradient_pass, self.terms = gradient_pass, terms
        self.padded_gradient = np.zeros(len(gradient_pass.padded_weights))
        self.gradient = self.padded_gradient[: len(gradient_pass.weights)]
        self._buffers = (
            gradient_pass.padded_weights,
            gradient_pass.padded_sums,
            self.padded_gradient,
        )

    def _measure(self, weights: np.ndarray) -> tuple[float, float]:
        self.gradient_pass.weights[:] = weights
        self.gradient_pass.run()
        return value_and_gradient(self.terms, *self._buffers)

    def __call__(self, weights: np.ndarray) -> Point:
        cost, squared_norm = self._measure(weights)
        return Point(weights, cost, self.gradient.copy(), squared_norm)

    def costs(self, table: np.ndarray) -> np.ndarray:
        """At each row of weights."""
        if not self.gradient_pass.is_serial:
            return np.array([self._measure(weights)[0] for weights in table])
        costs = np.empty(len(table))
        costs_of_rows(self.gradient_pass.source, self.terms, table, costs, self._buffers)
        return costs

    def mean_loss(self, weights: np.ndarray) -> float:
        """The cost without penalties."""
        return self.gradient_pass(weights).twice_loss * self.terms.loss_factor
