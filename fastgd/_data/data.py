"""The one interface that every kind of input offers."""

import abc
import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastgd import _cost_model
from fastgd._data.convert import Labels
from fastgd._data.encoding import Encoding
from fastgd._data.precision import Precision
from fastgd._data.statistics import Compression, CrossTabs, Statistics
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.gradient import sums_length
from fastgd._kernels.layouts import Source
from fastgd._kernels.losses import HALF_SQUARED, Loss
from fastgd._linalg.vectors import EPS

T = TypeVar("T")

Merge = Callable[[Any, Any], Any]  # two results into one of the same kind

BLOCK_CELLS = 2**17  # 1 MB: NumPy's temporaries stay in cache, and its overhead is small
TALL_BLOCK = 4  # rows for each column, so that a block's QR shrinks it well
NO_WEIGHT = "sample_weight is zero for every row, so there is nothing to fit"


def shift_columns(X: Any, columns: np.ndarray, shift: np.ndarray) -> Any:
    """A copy of a CSR matrix, with `shift` taken from every cell of these columns."""
    n = X.shape[0]
    starts = np.arange(n + 1, dtype=np.int64) * len(columns)
    return X - type(X)((np.tile(shift, n), np.tile(columns, n), starts), shape=X.shape)


class Block(NamedTuple):
    """Some consecutive rows, few enough to copy."""

    X: Any  # a 2-D array or a CSR matrix
    y: np.ndarray  # in the passes of `Targets`, with a column for each
    weight: np.ndarray

    def dense(self) -> np.ndarray:
        return np.asarray(self.X if isinstance(self.X, np.ndarray) else self.X.toarray(), float)

    def take(self, rows: np.ndarray) -> "Block":
        return Block(self.X[rows], self.y[rows], self.weight[rows])

    def centred(self, centre: np.ndarray) -> tuple[Any, np.ndarray]:
        """The cells, centred in the columns that are mostly stored, and the rest of the centre."""
        if isinstance(self.X, np.ndarray):
            return self.X - centre, np.zeros(len(centre))
        is_full = 2 * np.bincount(self.X.indices, minlength=len(centre)) > len(self.y)
        full = np.flatnonzero(is_full)
        return shift_columns(self.X, full, centre[full]), centre * ~is_full

    def residuals(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        is_dense = isinstance(self.X, np.ndarray)  # einsum starts no BLAS threads
        fitted = np.einsum("ij,j->i", self.X, coef) if is_dense else self.X @ coef
        return fitted + (intercept - self.y)


Reweigh = Callable[[Block], np.ndarray]  # a new weight for each row


def merge_extended(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Add two results of `extended_sums`, keeping twice the precision."""
    merged = []
    for terms in np.hstack([a, b]).tolist():
        total = math.fsum(terms)
        merged.append((total, math.fsum([*terms, -total])))
    return np.array(merged)


class Sums(NamedTuple):
    """What a gradient pass adds up over the weighted rows."""

    gradient: np.ndarray  # by each coefficient, and then by the intercept
    twice_loss: float

    def divided_by(self, weight: float) -> "Sums":
        return Sums(self.gradient / weight, self.twice_loss / weight)


class GradientPass(abc.ABC):
    """The fused kernel, bound to a data set, a loss and a centre.

    Python calls it with weights. A compiled loop works on its padded arrays instead.
    """

    padded_sums: np.ndarray
    source: Source  # for a compiled loop that makes its own passes; distributed data has none
    is_serial = False  # whether such a loop is the quicker way

    def __init__(self, d: int) -> None:
        self.padded_weights = aligned_zeros(1, sums_length(d))[0]
        self.weights = self.padded_weights[: d + 1]

    @abc.abstractmethod
    def run(self) -> None:
        """Fill `padded_sums` at `weights`."""

    @property
    def sums(self) -> np.ndarray:
        """The fields of `Sums` in a row."""
        return self.padded_sums[: len(self.weights) + 1]

    def __call__(self, weights: np.ndarray) -> Sums:
        """The next pass overwrites the gradient that this returns."""
        self.weights[:] = weights
        self.run()
        sums = self.sums
        return Sums(sums[:-1], sums.item(-1))


class Origin(Protocol):
    """Where one of several targets finds what is worked out for them all. See `Targets`."""

    @property
    def features(self) -> "Data": ...

    @property
    def shared(self) -> dict[Any, Any]: ...

    def statistics(self, with_covariance: bool) -> Statistics: ...

    def compression(self) -> Compression: ...

    def select(self, columns: np.ndarray) -> "Data": ...


class Data(abc.ABC):
    """A checked `X`, `y` and `sample_weight`, and what is known of them. They are never written.

    Weights are the coefficients and then the intercept. A `centre` is as long, and ends in zero.
    """

    n: int
    d: int
    cells: int  # how many numbers of X are stored
    labels: Labels
    n_threads: int | None
    is_weighted: bool
    is_sparse = False
    has_codes = False  # whether it has categories, and they are read as codes
    spans: tuple[range, ...] = ()  # the columns of each category that `cross_tabs` tallies
    is_distributed = False
    precision: Precision = EPS
    compression: Compression | None = None  # kept here by `compress`, or by a distributed pass
    target_covariance: np.ndarray | None = None  # with each column; kept here by `invert_by_levels`
    origin: Origin | None = None  # if y is one of several targets
    _statistics: Statistics | None = None

    # What each kind of input provides

    @abc.abstractmethod
    def compute_statistics(self, with_covariance: bool) -> Statistics:
        """One pass. Use `statistics`, which remembers it."""

    @abc.abstractmethod
    def gradient_pass(
        self,
        loss: Loss,
        centre: np.ndarray | None = None,
        is_repeated: bool = False,
        with_target: bool = True,
    ) -> GradientPass:
        """Over `X - centre`, and with zeros for y unless `with_target`.

        `is_repeated` says that there will be enough passes to compile for this very width.
        """

    @abc.abstractmethod
    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """The sums of a squared-loss pass in twice the precision; the intercept is the user's.

        Each is a row of terms, for `math.fsum` to add.
        """

    @abc.abstractmethod
    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        """Apply `function` to each block, where it lies, and merge the results.

        Blocks have so many `rows`, or by default about `BLOCK_CELLS` stored cells.
        """

    @abc.abstractmethod
    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> "Data":
        """These columns, in rising order, or all. `reweigh` is given blocks with all columns."""

    @abc.abstractmethod
    def stored_counts(self) -> np.ndarray:
        """About how many cells of each column are stored."""

    def batch_source(self, loss: Loss, centre: np.ndarray | None, size: int, length: int) -> Source:
        """For batches of `size` rows, in any order of `length` rows. Distributed data has none."""
        raise NotImplementedError

    def cohort_source(self, loss: Loss, centre: np.ndarray | None) -> Source:
        """For passes that many runs share. Distributed data has none."""
        raise NotImplementedError

    def cross_tabs(self, shift: np.ndarray) -> CrossTabs:
        """For the category of the `widest_span`. No level may be shifted."""
        raise NotImplementedError

    def first_rows(self, count: int) -> "Data":
        """A view of so many rows or more, which keeps the statistics of the whole."""
        return self

    @property
    def encoding(self) -> Encoding:
        return self.labels.encoding or Encoding(self.labels.names, self.d)

    @property
    def is_small(self) -> bool:
        """Whether one thread passes over it."""
        return self.cells <= _cost_model.SERIAL_CELLS

    @property
    def pass_seconds(self) -> float:
        return _cost_model.pass_seconds(self)

    # What follows from those

    def statistics(self, with_covariance: bool = False) -> Statistics:
        """Taken once. This is also what finds NaN, infinity and negative weights."""
        statistics = self._statistics
        if statistics is None or (with_covariance and statistics.covariance is None):
            statistics = self.unchecked_statistics(with_covariance)
            if not statistics.weight:
                raise ValueError(NO_WEIGHT)
        return statistics

    def unchecked_statistics(self, with_covariance: bool) -> Statistics:
        """For a part of the data, which may have no weight."""
        if self._statistics is None or (with_covariance and not self.has_covariance):
            return self.adopt(self._new_statistics(with_covariance))
        return self._statistics

    @property
    def has_covariance(self) -> bool:
        return self._statistics is not None and self._statistics.covariance is not None

    def _new_statistics(self, with_covariance: bool) -> Statistics:
        if self.origin is None:
            return self.compute_statistics(with_covariance)
        return self.origin.statistics(with_covariance)

    def take_origin(self, origin: Origin) -> None:
        """For a copy that was given another target: what it knew was of the earlier one."""
        self.origin, self.compression, self.target_covariance = origin, None, None
        self._statistics = origin.statistics(with_covariance=False)

    def adopt(self, statistics: Statistics) -> Statistics:
        """Remember these, without the check of their weight. Later ones only add a covariance."""
        if self._statistics is None:
            self._statistics = statistics
        elif self._statistics.covariance is None:
            self._statistics = self._statistics._replace(covariance=statistics.covariance)
        return self._statistics

    def column_means(self) -> np.ndarray:
        """As a `centre`."""
        centre = self.statistics().mean.copy()
        centre[-1] = 0
        return centre

    @property
    def widest_span(self) -> range:
        return max(self.spans, key=len)

    def offsets(self) -> np.ndarray:
        """The means of the columns of `[X y]`, with zeros in the `spans`."""
        offsets = self.statistics().mean.copy()
        for span in self.spans:
            offsets[span.start : span.stop] = 0
        return offsets

    def gram_product(self, centre: np.ndarray) -> Callable[[np.ndarray], Sums]:
        """A function from v to `G @ v` and `v @ G @ v`, by one pass each time.

        G is the Gram matrix of `[X - centre, 1]`, as a weighted mean over the rows.
        """
        gradient_pass = self.gradient_pass(HALF_SQUARED, centre, with_target=False)
        weight = self.statistics().weight
        return lambda vector: gradient_pass(vector).divided_by(weight)

    def map_reduce_dense(self, function: Callable[[Block], T], merge: Merge) -> T:
        return self.map_reduce(function, merge, self.dense_block_rows)

    @property
    def dense_block_rows(self) -> int:
        """Of blocks small enough to fill in, and tall enough to be worth factoring."""
        return max(BLOCK_CELLS // self.d, TALL_BLOCK * self.d)

    def rows_holding(self, cells: int) -> int:
        """How many rows store about so many cells."""
        return max(cells * self.n // max(self.cells, self.n), 1)

    @property
    def is_tall(self) -> bool:
        """Whether `[X y]` has more rows than columns, and so is larger than its covariance."""
        return self.n > self.d + 1

    @property
    def coarsest_precision(self) -> float:
        return self.precision if isinstance(self.precision, float) else self.precision.max()

    def precision_of(self, columns: np.ndarray | None) -> Precision:
        if columns is None or isinstance(self.precision, float):
            return self.precision
        return self.precision[columns]

    def cell_errors(self) -> np.ndarray:
        """For each column, a last bit of a typical cell in the type that it came in."""
        statistics = self.statistics()
        return self.precision * np.sqrt(statistics.variance + statistics.mean**2)[:-1]
