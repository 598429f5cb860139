"""The interface that every kind of input offers to the engines."""

import abc
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastgd._data.convert import Labels
from fastgd._data.statistics import Compression, Statistics
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.layouts import Layout, Samples
from fastgd._linalg.vectors import EPS

T = TypeVar("T")

Merge = Callable[[Any, Any], Any]  # two results into one of the same kind

BLOCK_CELLS = 2**17


def shift_columns(X: Any, columns: np.ndarray, shift: np.ndarray) -> Any:
    """A copy of a CSR matrix, with `shift` taken from every cell of these columns."""
    n = X.shape[0]
    starts = np.arange(n + 1, dtype=np.int64) * len(columns)
    return X - type(X)((np.tile(shift, n), np.tile(columns, n), starts), shape=X.shape)


class Block(NamedTuple):
    """Some consecutive rows, small enough to copy."""

    X: Any  # a 2-D array or a CSR matrix
    y: np.ndarray
    weight: np.ndarray

    def dense(self) -> np.ndarray:
        return np.asarray(self.X if isinstance(self.X, np.ndarray) else self.X.toarray(), float)

    def residuals(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        is_dense = isinstance(self.X, np.ndarray)  # einsum starts no BLAS threads
        fitted = np.einsum("ij,j->i", self.X, coef) if is_dense else self.X @ coef
        return fitted + (intercept - self.y)


Reweigh = Callable[[Block], np.ndarray]  # a new weight for each row


def merge_extended(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Add two results of `extended_sums`, keeping twice the precision."""
    rows = np.hstack([a, b]).tolist()
    return np.array([(total := math.fsum(row), math.fsum([*row, -total])) for row in rows])


class GradientPass(abc.ABC):
    """The fused kernel, bound to a data set, a centre and a loss."""

    sums: np.ndarray
    X: Layout  # with `problem`, what a compiled loop needs to sweep local data by itself
    problem: Samples
    is_serial = False  # whether such a loop is the quicker way

    @abc.abstractmethod
    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """Fill `sums` for these padded weights, and return it."""


class Data(abc.ABC):
    """A checked `X`, `y` and `sample_weight`. Nothing here ever writes to them."""

    n: int
    d: int
    cells: int  # how many numbers of X are stored
    labels: Labels
    n_threads: int | None
    is_weighted: bool
    is_sparse = False
    is_distributed = False
    # The machine epsilon of the type in which X came: one number, or one for each column.
    precision: float | np.ndarray = EPS
    compression: Compression | None = None  # kept here by whoever first works it out
    _statistics: Statistics | None = None

    def statistics(self, with_covariance: bool = False) -> Statistics:
        """Survey the data, once. This is also what finds NaN, infinity and negative weights."""
        if self._statistics is None:
            self._statistics = self.compute_statistics(with_covariance)
            if not self._statistics.weight:
                raise ValueError("sample_weight is zero for every row, so there is nothing to fit")
        elif with_covariance and self._statistics.covariance is None:
            self._statistics = self._statistics._replace(
                covariance=self.compute_statistics(True).covariance
            )
        return self._statistics

    def adopt(self, statistics: Statistics) -> None:
        """Remember a survey that was made without the checks of `statistics`."""
        self._statistics = statistics

    def first_rows(self, count: int) -> "Data":
        """A view of so many rows or more, which keeps the whole's statistics."""
        return self

    def rows_holding(self, cells: int) -> int:
        """How many rows store about so many cells."""
        return max(cells * self.n // max(self.cells, self.n), 1)

    @property
    def coarsest_precision(self) -> float:
        return self.precision if isinstance(self.precision, float) else self.precision.max()

    def precision_of(self, columns: np.ndarray | None) -> float | np.ndarray:
        if columns is None or isinstance(self.precision, float):
            return self.precision
        return self.precision[columns]

    def zeros(self) -> np.ndarray:
        """Room for weights or sums, padded for the kernels."""
        return aligned_zeros(1, self.d + 2)[0]

    @property
    def pass_seconds(self) -> float:
        """A rough time for a sweep. It follows from the shape alone, as all choices must."""
        return 1e-9 * (0.8 * (self.cells + self.n) if self.is_sparse else 0.11 * self.cells)

    @abc.abstractmethod
    def compute_statistics(self, with_covariance: bool) -> Statistics:
        """One pass for the moments. Use `statistics`, which remembers it."""

    @abc.abstractmethod
    def gradient_pass(
        self, centre: np.ndarray | None, huber_delta: float | None, repeated: bool = True
    ) -> GradientPass:
        """`repeated` says that there will be enough sweeps to compile for this very width."""

    @abc.abstractmethod
    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> "Data":
        """These columns, in rising order, or all. `reweigh` is given blocks with all columns."""

    @abc.abstractmethod
    def stored_counts(self) -> np.ndarray:
        """About how many cells of each column are stored."""

    @abc.abstractmethod
    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The sums of a squared-loss sweep in twice the precision; the intercept is the user's.

        Each is a row of terms, for `math.fsum` to add.
        """

    @abc.abstractmethod
    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        """Apply `function` to each block, where it lies, and merge the results.

        Blocks have so many `rows`, or by default about `BLOCK_CELLS` stored cells.
        """

    def map_reduce_dense(self, function: Callable[[Block], T], merge: Merge) -> T:
        """`map_reduce`, on blocks small enough to fill in and long enough to be worth factoring."""
        return self.map_reduce(function, merge, max(BLOCK_CELLS // self.d, 4 * self.d))
