"""The eigenvalues and eigenvectors of the Hessian that an optimizer sees."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgd import _cost_model
from fastgd._data import Data
from fastgd._data.compression import compress
from fastgd._data.data import Block, Merge
from fastgd._linalg import lanczos
from fastgd._linalg.svd import svd_above_noise
from fastgd._linalg.vectors import EPS, Operator, inner
from fastgd._objective.coordinates import Coordinates
from fastgd._objective.hessian import Hessian

_MOST_LANCZOS_STEPS = 100  # several times what it usually takes; then its estimate has to do


class Modes(NamedTuple):
    """The cost is half of `|design @ v - target|²`, where `v = weights / inverse_scale`."""

    design: np.ndarray
    target: np.ndarray
    left: np.ndarray  # the SVD of the design, without the zero singular values
    singular: np.ndarray
    right: np.ndarray
    # For wide data with l2, all that `right` leaves out is one more mode, of this eigenvalue.
    rest: float


def modes_seconds(data: Data, has_uneven_ridge: bool) -> float:
    """The SVD, and the compression unless that is known."""
    compressing = 0 if data.compression else _cost_model.factor_seconds(data)
    return _cost_model.svd_seconds(data, has_uneven_ridge) + compressing


def decay(pull: np.ndarray) -> np.ndarray:
    """`log(abs(1 - pull))`, accurate near 0 and 2, and finite at 1."""
    distance = np.minimum(pull, 2 - pull)  # from the nearer end of the stable range
    return np.log1p(np.maximum(-distance, EPS / 2 - 1))


class Spectrum:
    """Of `hessian`, but with the intercept and the scales of these `coordinates`."""

    def __init__(self, hessian: Hessian, coordinates: Coordinates, has_uneven_ridge: bool) -> None:
        self._data, self._fit_intercept = hessian.data, hessian.fit_intercept
        self._multiple, self._l2 = hessian.multiple, hessian.l2
        self._centre, self._inverse_scale = coordinates.centre, coordinates.inverse_scale
        self._has_uneven_ridge = has_uneven_ridge

    def has_modes_within(self, seconds: float) -> bool:
        is_known = "modes" in vars(self)
        return is_known or modes_seconds(self._data, self._has_uneven_ridge) <= seconds

    def _least_squares_form(self) -> tuple[np.ndarray, np.ndarray]:
        """The design and the target of the loss: a row for the means, then the compressed ones."""
        compression, root = compress(self._data), self._multiple**0.5
        means = (compression.mean - self._centre) + compression.mean_error
        design = np.vstack([means, compression.rows])
        design *= root
        target = design[:, -1].copy()
        design[:, -1] = 0  # this column passes from y to the intercept
        design[0, -1] = root * self._fit_intercept
        design *= self._inverse_scale
        return design, target

    @functools.cached_property
    def modes(self) -> Modes:
        design, target = self._least_squares_form()
        count, d, ridge_root = len(design), self._data.d, self._l2**0.5
        if not self._l2:
            return Modes(design, target, *svd_above_noise(design), 0.0)
        if 2 * count > d or self._has_uneven_ridge:
            design = np.vstack([design, ridge_root * np.eye(d, d + 1) * self._inverse_scale])
            target = np.append(target, np.zeros(d))
            return Modes(design, target, *svd_above_noise(design), 0.0)

        # Wide: the data acts within its row space, and outside it only the penalty does.
        basis = np.zeros((count + 1, d + 1))
        basis[:-1, :-1] = np.linalg.qr(design[:, :-1].T)[0].T
        basis[-1, -1] = 1
        design = np.vstack([design, ridge_root * basis[:-1]])
        target = np.append(target, np.zeros(count))
        left, singular, right = svd_above_noise(design @ basis.T)
        return Modes(design, target, left, singular, right @ basis, self._l2)

    def distances(self, weights: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Along each of `modes.right`, from `weights` to the optimum of a `target`, or of rows."""
        modes = self.modes
        fitted = modes.design @ (weights / self._inverse_scale)
        return (target - fitted) @ modes.left / modes.singular

    def travel_from(
        self, weights: np.ndarray, is_unit: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each mode's eigenvalue, and the way along it from `weights` to the optimum.

        With `is_unit` the `distances` are taken as 1, so that it serves any target.
        """
        modes = self.modes
        start = weights / self._inverse_scale
        distance = np.ones(len(modes.right)) if is_unit else self.distances(weights, modes.target)
        eigenvalues = modes.singular**2
        travel = distance[:, None] * modes.right
        if modes.rest:
            outside = start - (modes.right @ start) @ modes.right
            eigenvalues = np.append(eigenvalues, modes.rest)
            travel = np.vstack([travel, -outside])
        return eigenvalues, travel * self._inverse_scale

    def split(self, vector: np.ndarray) -> np.ndarray:
        """For each mode of `travel_from`, its part of a vector in the optimizer's units."""
        right = self.modes.right
        parts = (right @ vector)[:, None] * right
        return np.vstack([parts, vector - parts.sum(axis=0)]) if self.modes.rest else parts

    def _operator(self) -> tuple[Operator, np.ndarray]:
        """The Hessian's product with a vector, which takes one pass, and a vector to start from."""
        gram_product = self._data.gram_product(self._centre)
        scale = self._inverse_scale.copy()
        scale[-1] = self._fit_intercept

        def product(vector: np.ndarray) -> np.ndarray:
            weights = vector * scale
            result = self._multiple * gram_product(weights).gradient
            result[:-1] += self._l2 * weights[:-1]
            return scale * result

        # A random start: a plain one, such as all ones, can be orthogonal to the top eigenvector.
        return product, np.random.default_rng(0).standard_normal(len(scale)) * (scale > 0)

    def _column_rounding(self) -> np.ndarray:
        """How far each column, as the optimizer sees it, may be off for the type it came in."""
        return self._multiple**0.5 * self._data.cell_errors() * self._inverse_scale[:-1]

    def exact_extremes(self) -> tuple[float, float]:
        """The smallest eigenvalue that the rounding of X cannot explain, and the largest."""
        modes = self.modes
        values = modes.singular**2
        if modes.rest:
            values = np.append(values, modes.rest)
        largest = float(values.max(initial=0))
        if not self._l2:
            rounding = np.abs(modes.right[:, :-1]) @ self._column_rounding()
            values = values[modes.singular > rounding]
        return float(values.min(initial=largest)), largest

    def estimated_extremes(self, most_passes: int) -> tuple[float, float]:
        """`exact_extremes`, approached from between them by passes alone."""
        rounding = self._column_rounding()
        zero = None if self._l2 else inner(rounding, rounding)
        return lanczos.extremes(*self._operator(), most_passes, zero)

    @functools.cached_property
    def largest(self) -> float:
        if self.has_modes_within(_cost_model.lanczos_seconds(self._data)):
            return float(self.modes.singular.max(initial=0) ** 2)
        return lanczos.largest(*self._operator(), _MOST_LANCZOS_STEPS)

    def eigenvalues(self) -> np.ndarray:
        """All of them, largest first."""
        known = self.modes.singular**2
        others = self._data.d + self._fit_intercept - len(known)
        return np.sort(np.append(known, np.full(others, self.modes.rest)))[::-1]

    @functools.cached_property
    def largest_of_a_row(self) -> float:
        """The greatest curvature that any one row has on its own."""
        of_ridge = self._l2 * float((self._inverse_scale[:-1] ** 2).max())
        return self._row_factor * float(self._over_rows(np.max, max)) + of_ridge

    @functools.cached_property
    def typical_of_a_row(self) -> float:
        """The mean of the rows' own curvatures, with each weighted by itself."""
        unit = self.largest / self._row_factor  # or the squares could overflow
        total, squares = self._over_rows(lambda lengths: _two_moments(lengths / unit), np.add)
        return float(self.largest * squares / total) if total else 0.0

    @property
    def _row_factor(self) -> float:
        return self._multiple / (self._data.statistics().weight / self._data.n)

    def _over_rows(self, summarise: Callable[[np.ndarray], Any], merge: Merge) -> Any:
        """A summary of the rows' weighted, squared lengths, as the optimizer sees them."""
        centre = self._centre[:-1].copy()
        squared_scale = self._inverse_scale[:-1] ** 2
        of_intercept = float(self._fit_intercept)

        def of_block(block: Block) -> Any:
            if isinstance(block.X, np.ndarray):
                cells = block.X - centre
                squares = np.einsum("ij,ij,j->i", cells, cells, squared_scale)
            else:  # multiplied out, since centring would fill in the zeros
                cells = block.X.astype(float)
                scaled_centre = centre * squared_scale
                squares = cells.power(2) @ squared_scale - 2 * (cells @ scaled_centre)
                squares += inner(centre, scaled_centre)
            return summarise((squares + of_intercept) * block.weight)

        return self._data.map_reduce(of_block, merge)


def _two_moments(values: np.ndarray) -> np.ndarray:
    return np.array([values.sum(), inner(values, values)])
