"""The Hessian of the squared loss and the ridge. No other loss curves more than it does."""

import functools
from collections.abc import Callable

import numpy as np

from fastgd import _cost_model
from fastgd._data import Data
from fastgd._data.data import Sums
from fastgd._linalg.conjugate_gradients import curvature_bound
from fastgd._linalg.factor import Factor
from fastgd._linalg.gram import MOST_ROUGH_ERROR
from fastgd._objective import factoring
from fastgd._objective.by_levels import invert_by_levels
from fastgd._objective.preconditioner import Preconditioner

_DENSE_SHARE = 0.05  # a column with this much of it stored overlaps others enough to slow descent
_MAX_BLOCK = 1000  # dense columns; their factor then takes about as long as a few steps
_COARSE_PIVOT = 1e-11  # long sums can err by this share, if their terms are alike
# The first rows are probed alone: an eighth of them, and several for each column, since a nearly
# square sample is badly conditioned even where the whole is not...
_PROBED_PART, _PROBED_ROWS, _LEAST_PROBED_ROWS = 8, 8, 3
_MOST_PROBED = 0.6  # ...unless that is most of the data


class Hessian:
    """`multiple` times the columns' mean Gram matrix, plus `l2` for each coefficient.

    The intercept is measured at `centre`, where it is independent of the coefficients.
    """

    def __init__(
        self,
        data: Data,
        fit_intercept: bool,
        multiple: float,
        l2: float,
        centre: np.ndarray,
        inverse_spread: np.ndarray,
    ) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        self.multiple, self.l2 = multiple, l2
        self.centre, self.inverse_spread = centre, inverse_spread
        self.by_scale = Preconditioner(inverse_spread)
        self._ridge = l2 / multiple
        self.smallest_curvature = 0.0  # a lower bound in scaled columns, once one is found

    @functools.cached_property
    def _product(self) -> Callable[[np.ndarray], Sums]:
        return self.data.gram_product(self.centre)

    def times(self, vector: np.ndarray) -> np.ndarray:
        """One pass over the data."""
        product = self._product(vector).gradient
        product *= self.multiple
        product[-1] *= self.fit_intercept
        if self.l2:
            product[:-1] += self.l2 * vector[:-1]
        return product

    def matrix(self) -> np.ndarray:
        """By the coefficients alone."""
        matrix = self.multiple * factoring.gram_of(self.data, self.fit_intercept)
        matrix.flat[:: len(matrix) + 1] += self.l2
        return matrix

    @functools.cached_property
    def root(self) -> np.ndarray:
        """Rows whose Gram matrix is `matrix`, and which keep the digits that it loses."""
        if _cost_model.factors_by_columns(self.data):
            factor = self.exact.inverse
            assert isinstance(factor, Factor)
            return self.multiple**0.5 * factor.rows()
        rows = factoring.rows_of(self.data, self.fit_intercept)
        if self.l2:
            rows = np.vstack([rows, self._ridge**0.5 * np.eye(self.data.d)])
        return self.multiple**0.5 * rows

    def within_rank(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient by the coefficients, less its rounding errors along dependent columns."""
        if _cost_model.factors_by_columns(self.data):
            factor = self.exact.inverse
            if isinstance(factor, Factor) and factor.rank < len(factor.order):
                return factor.within_rank(gradient)
        return gradient

    @property
    def is_factored(self) -> bool:
        return self.known_inverse is not None

    @property
    def known_inverse(self) -> Preconditioner | None:
        """Of those that have been worked out, the best."""
        known = vars(self)  # where a `cached_property` keeps its value
        return known.get("exact") or known.get("by_levels") or known.get("factored")

    @property
    def whole(self) -> Preconditioner:
        """An exact inverse in either form."""
        return self.by_levels or self.exact

    @functools.cached_property
    def by_levels(self) -> Preconditioner | None:
        """The inverse by a Schur complement, if that is quicker than `exact` and can be trusted."""
        if not _cost_model.eliminates_levels(self.data) or self.data.compression is not None:
            return None
        factor = invert_by_levels(self.data, self.fit_intercept, self._ridge)
        if factor is None:
            return None
        return Preconditioner(self.inverse_spread, self.multiple, factor, is_whole=True)

    @functools.cached_property
    def factored(self) -> Preconditioner:
        """`exact`, or one that is quicker to find. If it is rough, gradients make up for that."""
        if self.by_levels is not None:
            return self.by_levels
        factor = factoring.invert_roughly(self.data, self.centre, self.fit_intercept, self._ridge)
        if factor is None:
            return self.exact
        scale = self.inverse_spread
        return Preconditioner(scale, self.multiple, factor, is_whole=True, error=MOST_ROUGH_ERROR)

    @functools.cached_property
    def exact(self) -> Preconditioner:
        """The inverse. Ask `_cost_model.factor_seconds` first."""
        inverse = factoring.invert(self.data, self.centre, self.fit_intercept, self._ridge)
        return Preconditioner(self.inverse_spread, self.multiple, inverse, is_whole=True)

    @functools.cached_property
    def approximate(self) -> Preconditioner:
        """By scale, but for the dense columns of sparse data, which are factored as a block."""
        data = self.data
        if not data.is_sparse:
            return self.by_scale
        counts = data.stored_counts()
        dense = np.flatnonzero(counts >= _DENSE_SHARE * data.n)
        densest = dense[np.argsort(-counts[dense], kind="stable")]
        columns = np.sort(densest[: min(_MAX_BLOCK, data.n // 2)])
        if len(columns) > 1 and len(dense) < data.d / 2:
            return self._with_block(columns)
        return self.by_scale

    @functools.cached_property
    def coarse(self) -> Preconditioner:
        """`approximate` less its weakest directions, which a large gradient's errors swamp."""
        fine = self.approximate
        if not isinstance(fine.inverse, Factor):
            return fine
        factor = fine.inverse.down_to(_COARSE_PIVOT)
        if factor is fine.inverse:
            return fine
        return Preconditioner(self.inverse_spread, self.multiple, factor, fine.columns)

    def _with_block(self, columns: np.ndarray) -> Preconditioner:
        block = self.data.select(columns)
        block.statistics(with_covariance=True)
        centre = factoring.centre_of(block, self.fit_intercept)
        factor = factoring.factor_columns(block, centre, self.fit_intercept, self._ridge)
        return Preconditioner(self.inverse_spread, self.multiple, factor, columns)

    def bound_smallest_curvature(self, passes: int) -> bool:
        """Try to show, within so many passes, that the scaled columns are far from dependent."""
        data = self.data
        # More rows only add curvature, so the first ones are proof enough if they pass.
        wanted = max(data.n // _PROBED_PART, min(_PROBED_ROWS * data.d, data.n // 2))
        head = data.first_rows(max(wanted, _LEAST_PROBED_ROWS * data.d))
        if head.n < _MOST_PROBED * data.n:
            rest = self.fit_intercept, self.multiple, self.l2, self.centre, self.inverse_spread
            self.smallest_curvature = Hessian(head, *rest)._probe(passes)
        self.smallest_curvature = self.smallest_curvature or self._probe(passes)
        return self.smallest_curvature > 0

    def _probe(self, passes: int) -> float:
        scale = self.inverse_spread
        start = np.random.default_rng(0).standard_normal(len(scale)) * (scale > 0)
        return curvature_bound(lambda vector: scale * self.times(scale * vector), start, passes)
