"""The objective: data, a loss, a penalty and a scaling."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from fastgd._data import Data
from fastgd._data.compression import compress, compressed_rows
from fastgd._data.statistics import Compression
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.cost import CostTerms, value_and_gradient
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.losses import Loss, Squared
from fastgd._objective.coordinates import Coordinates, Scaling
from fastgd._objective.evaluator import Evaluator
from fastgd._objective.hessian import Hessian
from fastgd._objective.point import Point
from fastgd._objective.shared_curvature import SharedHessian, SharedSpectrum
from fastgd._objective.spectrum import Spectrum

_WORTH_A_COPY = 0.75  # the largest share of occupied columns at which the others are left out


class Penalty(NamedTuple):
    """`l2 / 2 * sum(coef**2) + l1 * sum(abs(coef))`"""

    l1: float
    l2: float


NO_PENALTY = Penalty(0.0, 0.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """The weighted mean of the loss over the rows, plus the penalty.

    Making one reads no data. What it works out later stays with it, and a changed copy starts
    afresh. What holds for any objective stays with the `Data`.
    """

    data: Data
    loss: Loss
    penalty: Penalty = NO_PENALTY
    fit_intercept: bool = True
    scaling: Scaling = Scaling.AS_GIVEN

    def with_penalty(self, penalty: Penalty) -> "Objective":
        return dataclasses.replace(self, penalty=penalty)

    def with_scaling(self, scaling: Scaling) -> "Objective":
        return dataclasses.replace(self, scaling=scaling)

    def with_loss(self, loss: Loss) -> "Objective":
        """Shares what depends on the loss only through its `multiple`, such as a factor."""
        other = Objective(self.data, loss, self.penalty, self.fit_intercept, self.scaling)
        if loss.multiple == self.loss.multiple:
            # This is where a `cached_property` keeps its value.
            vars(other).update(coordinates=self.coordinates, terms=self.terms, hessian=self.hessian)
        return other

    def on_columns(self, columns: np.ndarray) -> "Objective":
        source = self.data if self.data.origin is None else self.data.origin
        return dataclasses.replace(self, data=source.select(columns))

    def occupied_columns(self) -> np.ndarray | None:
        """Those that are not all zero, if so many are that a copy without them pays."""
        data = self.data
        if not data.is_sparse or data.compression is not None:
            return None
        statistics = data.statistics()
        columns = np.flatnonzero((statistics.variance[:-1] > 0) | (statistics.mean[:-1] != 0))
        return columns if 0 < len(columns) <= _WORTH_A_COPY * data.d else None

    @property
    def is_quadratic(self) -> bool:
        return self.loss.is_quadratic and not self.penalty.l1

    @property
    def is_standardized(self) -> bool:
        return self.scaling is Scaling.STANDARDIZED

    @property
    def has_uneven_ridge(self) -> bool:
        """Whether the ridge curves differently along each weight, as the optimizer sees them."""
        return self.penalty.l2 > 0 and self.is_standardized

    @functools.cached_property
    def coordinates(self) -> Coordinates:
        statistics, multiple = self.data.statistics(), self.loss.multiple
        return Coordinates(statistics, self.scaling, self.fit_intercept, multiple, self.penalty.l2)

    @property
    def residual_scale(self) -> float:
        """The spread of y, as far as it can reach a gradient."""
        return min(self.coordinates.target_spread, self.loss.largest_derivative)

    def threshold(self, tol: float) -> float:
        """`tol` as a squared distance of the fitted values from their best."""
        return self.loss.multiple * (tol * self.residual_scale) ** 2

    # Curvature

    def of_features(self) -> "Objective | None":
        """For one of several targets: that of X alone, which has the curvature of them all."""
        origin = self.data.origin
        if origin is None:
            return None
        loss, penalty = Squared(self.loss.multiple), Penalty(0.0, self.penalty.l2)
        options = loss, penalty, self.fit_intercept, self.scaling
        return origin.shared.setdefault(options, Objective(origin.features, *options))

    @functools.cached_property
    def hessian(self) -> Hessian:
        """That of the squared loss, which bounds any other's."""
        if shared := self.of_features():
            return SharedHessian(self.data, shared.hessian)
        coordinates = self.coordinates
        return Hessian(
            data=self.data,
            fit_intercept=self.fit_intercept,
            multiple=self.loss.multiple,
            l2=self.penalty.l2,
            centre=coordinates.column_means,
            inverse_spread=coordinates.inverse_spread,
        )

    @functools.cached_property
    def spectrum(self) -> Spectrum:
        """Of that Hessian, as the optimizer sees it."""
        own = self.hessian, self.coordinates, self.has_uneven_ridge
        if shared := self.of_features():
            return SharedSpectrum(*own, shared.spectrum)
        return Spectrum(*own)

    # Evaluation

    @functools.cached_property
    def terms(self) -> CostTerms:
        return self._terms_for(self.data.statistics().weight)

    def _terms_for(self, total_weight: float) -> CostTerms:
        d, mean_factor = self.data.d, self.loss.multiple / total_weight
        gradient_factor, l2, l1 = aligned_zeros(3, sums_length(d))
        gradient_factor[: d + self.fit_intercept] = mean_factor
        l2[:d] = self.penalty.l2
        l1[:d] = self.penalty.l1
        centre, offset, inverse_scale, inverse_spread = self.coordinates.padded
        return CostTerms(
            gradient_factor=gradient_factor,
            loss_factor=mean_factor / 2,
            l2=l2,
            l1=l1,
            centre=centre,
            offset=offset,
            inverse_scale=inverse_scale,
            inverse_spread=inverse_spread,
            d=d,
            has_penalty=self.penalty != NO_PENALTY,
            has_l1=self.penalty.l1 > 0,
            is_standardized=self.is_standardized,
        )

    @property
    def pass_centre(self) -> np.ndarray | None:
        """What a pass over the data subtracts from each row. None compiles to nothing."""
        return None if self.scaling is Scaling.AS_GIVEN else self.coordinates.centre

    def evaluator(self, is_repeated: bool) -> Evaluator:
        """By passes over the data. `is_repeated` is as in `Data.gradient_pass`."""
        gradient_pass = self.data.gradient_pass(self.loss, self.pass_centre, is_repeated)
        return Evaluator(gradient_pass, self.terms)

    def compressed_evaluator(
        self, is_repeated: bool, compression: Compression | None = None
    ) -> Evaluator:
        """For a quadratic loss: by passes over the data's compression, or over another."""
        rows, terms = self._compressed if compression is None else self._on_rows_of(compression)
        return Evaluator(rows.gradient_pass(self.loss, None, is_repeated), terms)

    @functools.cached_property
    def _compressed(self) -> tuple[Data, CostTerms]:
        return self._on_rows_of(compress(self.data))

    def _on_rows_of(self, compression: Compression) -> tuple[Data, CostTerms]:
        rows = compressed_rows(self.data, compression, self.coordinates.centre)
        return rows, self._terms_for(rows.n)

    def point_from_sums(self, weights: np.ndarray, sums: np.ndarray) -> Point:
        """From sums over the data that were found in another way, in the order of `Sums`."""
        padded_weights, padded_sums, gradient = aligned_zeros(3, len(sums))
        padded_weights[: len(weights)] = weights
        padded_sums[: len(sums)] = sums
        cost, squared_norm = value_and_gradient(self.terms, padded_weights, padded_sums, gradient)
        return Point(weights, cost, gradient[: len(weights)], squared_norm)

    def penalty_at(self, weights: np.ndarray) -> float:
        if self.penalty == NO_PENALTY:
            return 0.0
        no_loss = np.zeros(sums_length(self.data.d))
        return self.point_from_sums(weights, no_loss).cost
