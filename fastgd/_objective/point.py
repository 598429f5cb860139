"""Weights, with what a pass over the data tells of them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Point(NamedTuple):
    weights: np.ndarray  # in the run's `Coordinates`
    cost: float
    gradient: np.ndarray  # without the L1 penalty
    squared_norm: float  # of the least subgradient, scaled; NaN if no pass was made here
    intercept: float | None = None  # in the user's units, once it is rounded for returning

    @property
    def is_measured(self) -> bool:
        """Or else its cost and gradient come from a recurrence."""
        return not math.isnan(self.squared_norm)

    def least_subgradient(self, l1: float) -> np.ndarray:
        """With the L1 penalty, which at zero absorbs as much of the gradient as it can."""
        gradient, weights = self.gradient, self.weights
        least = gradient + np.where(weights != 0, l1 * np.sign(weights), -gradient.clip(-l1, l1))
        least[-1] = gradient[-1]
        return least


Evaluate = Callable[[np.ndarray], Point]
