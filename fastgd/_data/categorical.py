"""Tables with categories, which the kernels read as codes."""

import functools
import math
from typing import Any

import numpy as np

from fastgd import _cost_model
from fastgd._data.coded_table import CodedTable
from fastgd._data.convert import Labels
from fastgd._data.cross_tabs import Tabulator, whole_gram
from fastgd._data.dense import Dense, extended_sums_by_blocks
from fastgd._data.dense_layouts import Table, laid_out, row_major, row_major_copy
from fastgd._data.fingerprints import FINGERPRINTS, as_fingerprints, column_keys
from fastgd._data.local import SEGMENT, Local, for_kernels, in_segments, power_of_two
from fastgd._data.statistics import CrossTabs, Statistics
from fastgd._kernels.entries import write_rows
from fastgd._kernels.gram import centre_gram
from fastgd._kernels.layouts import CSR, Coded, CodedRows, Layout, RowMajor
from fastgd._linalg.vectors import scattered

# Each block of rows has a gradient of its own to clear and add, which must be small beside it.
_CELLS_PER_COLUMN, _BLOCK_CELLS, _MOST_BLOCKS = 64, 2**17, 64
_FEW_NUMBERS = 32  # whose Gram matrix adds little to their statistics, and may spare a pass


class Categorical(Local):
    """To the solvers it is a sparse matrix. Its numeric columns are a `Dense` of their own."""

    X: CodedTable
    is_sparse = has_codes = True

    def __init__(
        self,
        X: CodedTable,
        y: np.ndarray,
        sample_weight: np.ndarray | None,
        labels: Labels,
        n_threads: int | None,
    ) -> None:
        super().__init__(X, y, sample_weight, labels, n_threads)
        self._table = table = X.with_few_levels_as_numbers()
        self.spans, width = table.spans, len(table.places)
        self.cells = self.n * (width + len(table.spans))
        self._work = _cost_model.cells_with_codes(self)
        cells = table.numbers if width else np.zeros((self.n, 1))  # unwritten, so it takes no room
        of_numbers = labels.of_columns(table.places.tolist())
        self._numbers = Dense(cells, self.y, self.sample_weight, of_numbers, n_threads)

    @property
    def is_small(self) -> bool:
        return self._work <= _cost_model.SERIAL_CELLS

    def with_y(self, y: np.ndarray) -> Local:
        data = super().with_y(y)
        vars(data)["_numbers"] = self._numbers.with_y(y)
        return data

    # Passes

    @functools.cached_property
    def segments(self) -> list[np.ndarray]:
        if self.is_small:
            return [np.array([0, self.n], np.int64)]
        count = math.ceil(self._work / SEGMENT)
        least_cells = max(_CELLS_PER_COLUMN * self.d, _BLOCK_CELLS)
        blocks = power_of_two(min(max(self._work // (count * least_cells), 2), _MOST_BLOCKS))
        edges = np.arange(count * blocks + 1, dtype=np.int64) * self.n // (count * blocks)
        return in_segments(edges, blocks)

    def _pass_layout(
        self, centre: np.ndarray | None, is_repeated: bool
    ) -> tuple[Layout, np.ndarray | None]:
        return _centred(self._table, self._numbers.layout, centre)

    def _general_layout(self, centre: np.ndarray | None) -> tuple[Layout, np.ndarray | None]:
        _, numbers = self._plain_numbers
        return _centred(self.X, numbers, centre)

    @functools.cached_property
    def _plain_numbers(self) -> tuple[Table, Layout]:
        return laid_out(self.X.numbers)

    def _batch_layout(
        self, centre: np.ndarray | None, size: int
    ) -> tuple[Layout, np.ndarray | None]:
        numbers, codes = self._by_rows
        layout, rest = _centred(self.X, numbers, centre)
        return CodedRows(*layout._replace(codes=codes)), rest

    @functools.cached_property
    def _by_rows(self) -> tuple[RowMajor, np.ndarray]:
        table, layout = self._plain_numbers
        numbers = layout if isinstance(layout, RowMajor) else row_major(row_major_copy(table))
        return numbers, for_kernels(np.asfortranarray(self.X.codes))

    def _rows_of_X(self, start: int, stop: int) -> Any:
        import scipy.sparse

        layout, _ = self._general_layout(None)
        order = np.append(self.X.places, self.X.firsts).argsort()
        room = (stop - start) * len(order)
        index_type = np.int32 if max(room, self.d) < 2**31 else np.int64
        starts = np.zeros(stop - start + 1, index_type)
        rows = CSR(np.empty(room), np.empty(room, index_type), starts)
        write_rows(layout, start, order, rows)
        return scipy.sparse.csr_matrix(tuple(rows), shape=(stop - start, self.d))

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return extended_sums_by_blocks(self, weights, centre)

    def _on_columns(self, columns: np.ndarray | None, weight: np.ndarray | None) -> Local:
        table = self.X
        if columns is not None:
            (kept,) = np.isin(table.places, columns).nonzero()
            numbers = table.numbers_at(kept)
            codes, spans = table.levels_among(columns)
            if not spans:
                return Dense(numbers, self.y, weight, Labels(), self.n_threads)
            table = CodedTable(numbers, columns.searchsorted(table.places[kept]), codes, spans)
        return Categorical(table, self.y, weight, Labels(), self.n_threads)

    def stored_counts(self) -> np.ndarray:
        """Few levels count as numbers."""
        counts = np.full(self.d, float(self.n))
        for span, weights in zip(self.spans, self._level_weights, strict=True):
            counts[span.start : span.stop] = weights[1:] * (self.n / (weights.sum() or 1))
        return counts

    # Statistics

    @property
    def _tabulator(self) -> Tabulator:
        layout, _ = self._pass_layout(None, is_repeated=False)
        return Tabulator(self._table, layout, self._numbers, self.threads)

    @functools.cached_property
    def _level_weights(self) -> list[np.ndarray]:
        return self._tabulator.level_weights() if self.spans else []

    def cross_tabs(self, shift: np.ndarray) -> CrossTabs:
        main = self.spans.index(self.widest_span)
        return self._tabulator.cross_tabs(main, shift, self._level_weights)

    def target_key(self) -> np.ndarray:
        return self._numbers.target_key()

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        numbers, columns = self._numbers, np.append(self._table.places, self.d)
        found = numbers.unchecked_statistics(with_covariance or numbers.d <= _FEW_NUMBERS)
        found = found.of_columns(slice(-len(columns), None))  # without any stand-in of zeros
        of_numbers = found.mean, found.variance, found.mean_error
        mean, variance, error = (scattered(each, columns, self.d + 1) for each in of_numbers)
        statistics = Statistics(found.weight, mean, variance, None, self._fingerprint(found), error)
        if not found.weight:
            return statistics
        for span, weights in zip(self.spans, self._level_weights, strict=True):
            levels = slice(span.start, span.stop)
            mean[levels], variance[levels] = _moments_of_levels(weights)
        if not with_covariance:
            return statistics
        covariance = self._covariance_of_levels(
            statistics, scattered(found.mean, columns, self.d + 1)
        )
        covariance[np.ix_(columns, columns)] = found.covariance
        return statistics._replace(covariance=covariance)

    def _fingerprint(self, of_numbers: Statistics) -> int:
        digests = self._tabulator.code_digests() * column_keys(len(self.spans))
        of_codes = as_fingerprints(digests.sum(keepdims=True)).item()
        return (of_numbers.fingerprint + of_codes) % FINGERPRINTS

    def _covariance_of_levels(self, statistics: Statistics, offsets: np.ndarray) -> np.ndarray:
        """Of all columns, but with those between numbers still to be filled in."""
        if not self.spans:
            return np.empty((self.d + 1, self.d + 1))
        weight, mean, variance, _, _, mean_error = statistics
        covariance = whole_gram(self.cross_tabs(offsets), self.widest_span)
        centre_gram(covariance, weight, (mean - offsets) + mean_error)
        np.fill_diagonal(covariance, variance)
        covariance[variance == 0] = covariance[:, variance == 0] = 0
        return covariance


def _centred(
    table: CodedTable, numbers: Layout, centre: np.ndarray | None
) -> tuple[Coded, np.ndarray | None]:
    """The numbers are centred as they are read. The rest of the centre goes into the intercept."""
    of_numbers, rest = np.zeros(len(table.places)), None
    if centre is not None:
        of_numbers, rest = centre[table.places], centre.copy()
        rest[table.places] = 0
    return Coded(numbers, table.places, of_numbers, for_kernels(table.codes), table.firsts), rest


def _moments_of_levels(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of each column, from the weight of each code."""
    shares = weights / weights.sum()
    rest, largest = 1 - shares, shares.argmax()
    rest[largest] = np.delete(shares, largest).sum()  # where the difference could cancel
    return shares[1:], (shares * rest)[1:]
