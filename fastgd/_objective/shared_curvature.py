"""The curvature for one of several targets. It depends on X alone, so it is worked out once."""

import functools

import numpy as np

from fastgd import _cost_model
from fastgd._data import Data
from fastgd._linalg.factor import Factor
from fastgd._linalg.vectors import EPS
from fastgd._objective.coordinates import Coordinates
from fastgd._objective.hessian import Hessian
from fastgd._objective.preconditioner import Preconditioner
from fastgd._objective.spectrum import Modes, Spectrum


def serves_any_target(hessian: Hessian) -> bool:
    """Whether its factor does.

    Columns that are dependent only within the rounding of a narrow type stay in a factor if they
    explain its target.
    """
    factor = hessian.exact.inverse
    is_short = isinstance(factor, Factor) and factor.rank < len(factor.order)
    return not (is_short and hessian.data.coarsest_precision > EPS)


class SharedHessian(Hessian):
    """It takes its factors from that of X alone. Its `data` has the target, for reweighing rows."""

    def __init__(self, data: Data, shared: Hessian) -> None:
        rest = shared.multiple, shared.l2, shared.centre, shared.inverse_spread
        super().__init__(data, shared.fit_intercept, *rest)
        self._shared = shared
        self.smallest_curvature = shared.smallest_curvature

    def matrix(self) -> np.ndarray:
        return self._shared.matrix()

    @functools.cached_property
    def root(self) -> np.ndarray:
        is_own = _cost_model.factors_by_columns(self.data) and not serves_any_target(self._shared)
        return super().root if is_own else self._shared.root

    @property
    def known_inverse(self) -> Preconditioner | None:
        return super().known_inverse or self._shared.known_inverse

    @functools.cached_property
    def by_levels(self) -> Preconditioner | None:
        return self._shared.by_levels

    @functools.cached_property
    def exact(self) -> Preconditioner:
        return self._shared.exact if serves_any_target(self._shared) else super().exact

    @functools.cached_property
    def approximate(self) -> Preconditioner:
        is_narrow = self.data.coarsest_precision > EPS
        return super().approximate if is_narrow else self._shared.approximate

    def bound_smallest_curvature(self, passes: int) -> bool:
        is_bounded = self._shared.bound_smallest_curvature(passes)
        self.smallest_curvature = self._shared.smallest_curvature
        return is_bounded


class SharedSpectrum(Spectrum):
    """It takes its modes from that of X alone, and has only their `target` to itself."""

    def __init__(
        self, hessian: Hessian, coordinates: Coordinates, has_uneven_ridge: bool, shared: Spectrum
    ) -> None:
        super().__init__(hessian, coordinates, has_uneven_ridge)
        self._shared = shared

    def has_modes_within(self, seconds: float) -> bool:
        return self._shared.has_modes_within(seconds)

    @functools.cached_property
    def modes(self) -> Modes:
        _, of_loss = self._least_squares_form()  # first, so that X is compressed with all targets
        modes = self._shared.modes
        target = np.zeros(len(modes.target))  # any further rows are the ridge's
        target[: len(of_loss)] = of_loss
        return modes._replace(target=target)

    @functools.cached_property
    def largest(self) -> float:
        if self.has_modes_within(_cost_model.lanczos_seconds(self._data)):
            return super().largest
        return self._shared.largest

    @functools.cached_property
    def largest_of_a_row(self) -> float:
        return self._shared.largest_of_a_row
