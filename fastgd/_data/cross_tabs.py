"""The Gram matrix of a one-hot table, from sums by level. No 0/1 column is ever formed."""

import itertools
from typing import NamedTuple

import numpy as np

from fastgd._cost_model import by_level_seconds
from fastgd._data.coded_table import CodedTable
from fastgd._data.dense import Dense
from fastgd._data.local import power_of_two
from fastgd._data.statistics import CrossTabs
from fastgd._kernels import cross_tabs as kernels
from fastgd._kernels import threads
from fastgd._kernels.buffers import aligned_zeros, padded
from fastgd._kernels.jit import Twins
from fastgd._kernels.layouts import Coded
from fastgd._kernels.simd import LANES

_ROWS_PER_SLOT, _MOST_BLOCKS = 64, 16  # each block of rows has sums of its own, to clear and add
_LEAST_BLOCK_ROWS = 2**13
_CELLS_APART = 8  # a cache line, so that threads which fill neighbouring tables share none


class Tabulator(NamedTuple):
    """`numbers` holds the table's numeric columns, y and the weights."""

    table: CodedTable
    layout: Coded
    numbers: Dense
    threads: int

    def _launch(self, twins: Twins, tables: int, *arguments: object) -> None:
        seconds = by_level_seconds(self.numbers.n, tables)
        threads.launch(twins, self.threads, seconds, *arguments)

    def _slot_starts(self, apart: int = 0) -> np.ndarray:
        return np.cumsum([0, *(len(span) + 1 + apart for span in self.table.spans)], dtype=np.int64)

    def level_weights(self) -> list[np.ndarray]:
        """For each category, that of each code."""
        starts, spans = self._slot_starts(_CELLS_APART), self.table.spans
        totals = np.zeros(starts[-1])
        arguments = self.layout.codes, self.numbers.sample_weight, totals, starts
        self._launch(kernels.level_weights, len(spans), *arguments)
        return [totals[at : at + len(span) + 1] for at, span in zip(starts, spans, strict=False)]

    def code_digests(self) -> np.ndarray:
        digests = np.zeros(len(self.table.spans), np.uint64)
        if len(digests):
            self._launch(kernels.code_digests, len(digests), self.layout.codes, digests)
        return digests

    def cross_tabs(self, main: int, shift: np.ndarray, weights: list[np.ndarray]) -> CrossTabs:
        """For the category of this number. `weights` is `level_weights`."""
        table, count = self.table, len(self.table.places)
        others = [k for k in range(len(table.spans)) if k != main]
        edges = np.cumsum([count, *(len(table.spans[k]) for k in others)]).tolist()
        rows = dict(zip(others, map(slice, edges, edges[1:]), strict=False))
        columns = np.concatenate([table.places, *(table.spans[k] for k in others), table.shape[1:]])
        numeric = np.append(np.arange(count), len(columns) - 1)  # the rows of the numbers and of y
        shift = shift[columns[numeric]]

        sums = self._level_sums(shift)
        by_level = aligned_zeros(len(columns), len(weights[main]))
        by_level[numeric, : len(weights[main])] = sums[main]
        stride = by_level.shape[1]
        pairs = [(k, main, rows[k].start * stride, stride) for k in others]
        self._add_pairs(pairs, by_level.reshape(-1))

        gram = np.zeros((len(columns), len(columns)))
        self._fill_pairs(gram, rows)
        for k in others:
            gram[numeric, rows[k]] = sums[k][:, 1:]
        gram += gram.T
        gram[np.ix_(numeric, numeric)] = self._gram_of_numbers(shift)
        for k in others:
            np.fill_diagonal(gram[rows[k], rows[k]], weights[k][1:])
        return CrossTabs(columns, gram, by_level[:, : len(weights[main])], weights[main])

    def _gram_of_numbers(self, shift: np.ndarray) -> np.ndarray:
        """With y."""
        found = self.numbers.unchecked_statistics(with_covariance=True)
        found = found.of_columns(slice(-len(shift), None))
        if found.covariance is None:  # no row has any weight
            return np.zeros((len(shift), len(shift)))
        offset = (found.mean - shift) + found.mean_error
        return found.weight * (found.covariance + np.outer(offset, offset))

    def _level_sums(self, shift: np.ndarray) -> list[np.ndarray]:
        """For each category, a row for each number and for y, and a column for each code."""
        n, starts = self.numbers.n, self._slot_starts()
        least_rows = max(_ROWS_PER_SLOT * starts.item(-1), _LEAST_BLOCK_ROWS)
        blocks = power_of_two(min(max(n // least_rows, 1 + (n > _LEAST_BLOCK_ROWS)), _MOST_BLOCKS))
        edges = np.arange(blocks + 1, dtype=np.int64) * n // blocks
        vectors = padded(len(shift)) // LANES
        sums = aligned_zeros(blocks * vectors, starts.item(-1) * LANES).reshape(blocks, vectors, -1)
        arguments = self.layout, self.numbers.samples(), shift, starts, edges, sums
        self._launch(kernels.level_sums, vectors * (len(starts) + LANES), *arguments)
        for of_block in sums[1:]:
            sums[0] += of_block
        by_column = (
            sums[0].reshape(vectors, -1, LANES).transpose(0, 2, 1).reshape(vectors * LANES, -1)
        )
        return np.split(by_column[: len(shift)], starts[1:-1], axis=1)

    def _add_pairs(self, pairs: list[tuple[int, int, int, int]], table: np.ndarray) -> None:
        if pairs:
            arguments = (
                self.layout.codes,
                self.numbers.sample_weight,
                np.array(pairs, np.int64),
                table,
            )
            self._launch(kernels.pair_weights, len(pairs), *arguments)

    def _fill_pairs(self, gram: np.ndarray, rows: dict[int, slice]) -> None:
        """Above the diagonal, for each two of the categories that have these `rows` of it."""
        spans, pairs, size = self.table.spans, [], 0
        for first, second in itertools.combinations(rows, 2):
            stride = len(spans[second]) + 1
            pairs.append((first, second, size, stride))
            size += len(spans[first]) * stride + _CELLS_APART
        table = np.zeros(size)
        self._add_pairs(pairs, table)
        for first, second, start, stride in pairs:
            part = table[start : start + len(spans[first]) * stride].reshape(-1, stride)
            gram[rows[first], rows[second]] = part[:, 1:]


def whole_gram(tabs: CrossTabs, span: range) -> np.ndarray:
    """Of all columns in their order, where the main category has this `span`."""
    levels, size = slice(span.start, span.stop), len(tabs.columns) + len(span)
    gram = np.zeros((size, size))
    gram[np.ix_(tabs.columns, tabs.columns)] = tabs.gram
    gram[tabs.columns, levels] = tabs.by_level[:, 1:]
    gram[levels, tabs.columns] = tabs.by_level[:, 1:].T
    np.fill_diagonal(gram[levels, levels], tabs.level_weights[1:])
    return gram
