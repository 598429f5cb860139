"""All that standard errors ask of the inverse of a Hessian, and how each factor answers."""

import abc
import functools
from typing import Protocol

import numpy as np

from fastgd import _cost_model
from fastgd._data.data import BLOCK_CELLS, Block, Data
from fastgd._linalg.factor import Factor, cholesky, column_norms
from fastgd._linalg.row_space import RowSpace
from fastgd._linalg.solves import squared_norms
from fastgd._linalg.vectors import EPS, scattered
from fastgd._objective.hessian import Hessian

# Relative errors that are worth a further, slower pass. On small data the last digits come cheap.
_ERROR_IF_SMALL, _ERROR = 1e-14, 1e-9
_LEAST_BLOCK_ROWS = 256  # fewer would make slow products of matrices
_MOST_FILLED_SECONDS = 1.0  # for a dense Gram matrix of sparse data; its factor has six digits


class Inverse(Protocol):
    """Any generalised inverse of H, the mean Gram matrix of the columns about the centre.

    Arrays have an entry for each column. The diagonals matter only where it is determined.
    """

    @property
    def rank(self) -> int: ...

    def undetermined(self) -> np.ndarray:
        """Whether each column is zero or takes part in a dependence."""

    def determines(self, combination: np.ndarray) -> bool:
        """Whether `combination @ coef` is estimable: the same for all that have the same fit."""

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """The inverse times a vector in the span of H."""

    def diagonal(self) -> np.ndarray: ...

    def sandwich_diagonal(self, reweighed: Data) -> np.ndarray:
        """Of `inverse @ M @ inverse`. M is as H, about the same centre, for other row weights."""


def inverse_of(hessian: Hessian) -> Inverse:
    """For one without a ridge, whose `multiple` is 1."""
    inverse = hessian.exact.inverse
    assert inverse is not None
    if isinstance(inverse, Factor):
        return _ByColumns(hessian, inverse)
    return _ByRows(hessian, inverse)


def allowed_error(data: Data) -> float:
    return _ERROR_IF_SMALL if data.cells <= _cost_model.SERIAL_CELLS else _ERROR


class _Explicit(abc.ABC):
    """An inverse whose columns can be written out."""

    def __init__(self, hessian: Hessian, factor: Factor | RowSpace) -> None:
        self._data, self._centre = hessian.data, hessian.centre[:-1]
        self.rank = factor.rank
        self._undetermined, self.determines = factor.undetermined(), factor.determines
        self._determined = np.flatnonzero(~self._undetermined)

    @abc.abstractmethod
    def _columns(self) -> np.ndarray:
        """Those of the inverse that are determined."""

    def undetermined(self) -> np.ndarray:
        return self._undetermined

    def sandwich_diagonal(self, reweighed: Data) -> np.ndarray:
        """From M where that keeps its digits, and otherwise from the rows."""
        if _cost_model.factors_by_columns(self._data):
            meat = _gram_about(self._centre, reweighed)
            columns = self._columns()
            diagonal = np.einsum("ij,ij->j", columns, meat @ columns)
            terms = column_norms(columns * np.sqrt(meat.diagonal())[:, None]) ** 2
            has_cancelled = EPS * terms > allowed_error(reweighed) * diagonal
        else:
            columns = self._columns()
            diagonal, has_cancelled = np.zeros(columns.shape[1]), np.ones(columns.shape[1], bool)
        if has_cancelled.any():
            task = functools.partial(_sums_of_squares, self._centre, columns[:, has_cancelled])
            sums = reweighed.map_reduce(task, np.add, _block_rows(reweighed, has_cancelled.sum()))
            diagonal[has_cancelled] = sums / reweighed.statistics().weight
        return scattered(diagonal, self._determined, self._data.d)


class _ByColumns(_Explicit):
    def __init__(self, hessian: Hessian, factor: Factor) -> None:
        super().__init__(hessian, factor)
        self._factor = factor

    @functools.cached_property
    def _root(self) -> np.ndarray:
        """B, with `B @ B.T` the inverse.

        A factor of the Gram matrix has lost twice the digits that the data does. `X @ B` is then
        nearly orthonormal, and its factor restores them (CholeskyQR2: Fukaya et al., 2014).
        """
        data, root = self._data, self._factor.inverse_root()
        is_accurate = EPS * self._factor.condition <= allowed_error(data)
        is_slow = (
            data.is_sparse and _cost_model.gram_seconds(data.n, self.rank) > _MOST_FILLED_SECONDS
        )
        if is_accurate or is_slow:
            return root
        task = functools.partial(_gram_of_products, self._centre, root)
        gram = data.map_reduce(task, np.add, _block_rows(data, self.rank))
        correction = cholesky(gram / data.statistics().weight, np.inf, data.n_threads)
        return root if correction is None else root @ correction.inverse_root()

    def _columns(self) -> np.ndarray:
        return self._root @ self._root[self._determined].T

    def solve(self, vector: np.ndarray) -> np.ndarray:
        half = np.einsum("j,jk->k", vector, self._root)  # it starts no BLAS threads
        return np.einsum("jk,k->j", self._root, half)

    def diagonal(self) -> np.ndarray:
        return squared_norms(self._root)


class _ByRows(_Explicit):
    """Wide data determines no more coefficients than it has rows, and as a rule none."""

    def __init__(self, hessian: Hessian, space: RowSpace) -> None:
        super().__init__(hessian, space)
        self._space, self.solve = space, space.solve

    def _columns(self) -> np.ndarray:
        d, count = self._data.d, len(self._determined)
        units = np.zeros((count, d))
        units[np.arange(count), self._determined] = 1
        return self._space.solve_all(units).T if count else units.T

    def diagonal(self) -> np.ndarray:
        return scattered(
            self._columns()[self._determined].diagonal(), self._determined, self._data.d
        )


def _gram_about(centre: np.ndarray, data: Data) -> np.ndarray:
    statistics = data.statistics(with_covariance=True)
    assert statistics.covariance is not None
    offset = statistics.mean[:-1] - centre
    return statistics.covariance[:-1, :-1] + np.outer(offset, offset)


def _block_rows(data: Data, width: int) -> int:
    """So few that both a block and its product with so many columns stay small."""
    return max(min(data.rows_holding(BLOCK_CELLS), BLOCK_CELLS // int(width)), _LEAST_BLOCK_ROWS)


def _products(centre: np.ndarray, matrix: np.ndarray, block: Block) -> np.ndarray:
    """`(X - centre) @ matrix`, each row times the root of its weight."""
    cells, rest = block.centred(centre)
    products = cells @ matrix
    products -= rest @ matrix
    products *= np.sqrt(block.weight)[:, None]
    return products


def _gram_of_products(centre: np.ndarray, matrix: np.ndarray, block: Block) -> np.ndarray:
    products = _products(centre, matrix, block)
    return products.T @ products


def _sums_of_squares(centre: np.ndarray, matrix: np.ndarray, block: Block) -> np.ndarray:
    return squared_norms(_products(centre, matrix, block).T)
