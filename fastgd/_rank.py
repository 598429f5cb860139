"""The rank of a run's columns, where the run has come by it anyway."""

from typing import NamedTuple

import numpy as np

from fastgd._objective.hessian import Hessian


class Rank(NamedTuple):
    value: int
    # If it is short: for each column, whether it is constant or takes part in a dependence.
    undetermined: np.ndarray | None = None

    def widened(self, columns: np.ndarray, d: int) -> "Rank":
        """From these columns to all d, the others being empty."""
        undetermined = np.ones(d, bool)
        undetermined[columns] = False if self.undetermined is None else self.undetermined
        return Rank(self.value, undetermined)


def known_rank(hessian: Hessian) -> Rank | None:
    """It factors nothing. Under a ridge it is None, since that gives any columns full rank."""
    if hessian.l2:
        return None
    d, found = hessian.data.d, vars(hessian)  # where a `cached_property` keeps its value
    if whole := found.get("exact") or found.get("factored"):
        inverse = whole.inverse
        return Rank(d) if inverse.rank == d else Rank(inverse.rank, inverse.undetermined())
    if hessian.smallest_curvature:  # the columns that vary were shown to be far from dependent
        is_constant = hessian.inverse_spread[:-1] == 0
        varying = d - int(is_constant.sum())
        return Rank(d) if varying == d else Rank(varying, is_constant)
    return None
