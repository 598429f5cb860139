"""Dask arrays and data frames. Chunks are worked on where they lie; only sums travel."""

import copy
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastgd._cost_model import scheduling_seconds
from fastgd._data.coded_table import tallied
from fastgd._data.compression import compress
from fastgd._data.convert import CellError, Labels
from fastgd._data.data import Block, Data, GradientPass, Merge, Reweigh, T, merge_extended
from fastgd._data.distributed.pairing import Pairing, find_mismatch
from fastgd._data.distributed.partitioned import PairingError
from fastgd._data.distributed.partitions import dask, declared_precision, width_of
from fastgd._data.in_memory import local_data, refuse_empty
from fastgd._data.local import Local
from fastgd._data.precision import Precision, coarser
from fastgd._data.statistics import (
    Compression,
    CrossTabs,
    Statistics,
    merge_compressions,
    merge_cross_tabs,
    merge_statistics,
    without_rounding_noise,
)
from fastgd._kernels.losses import Loss
from fastgd._linalg.vectors import EPS

_FAN_IN = 8  # results that one task merges: few tasks, none of which holds much
_GUESSED_ROWS = 10**5  # in a chunk that has not been counted; it only steers estimates
_FINGERPRINT_BYTES = 8  # as for data in memory

Open = Callable[..., Any]  # takes a computed chunk as `local_data` does


class ChunkStatistics(NamedTuple):
    """The statistics of some consecutive chunks. A bad cell is a value, to learn its row."""

    n: int
    cells: int = 0
    is_sparse: bool = False
    statistics: Statistics | None = None
    compression: Compression | None = None
    fingerprints: tuple[Any, ...] = ()  # an entry for each chunk
    precision: Precision = EPS
    has_codes: bool = False
    fault: CellError | None = None


def _chunk_statistics(chunk: Local, with_compression: bool) -> ChunkStatistics:
    try:
        statistics = chunk.compute_statistics(with_compression and chunk.is_tall)
    except CellError as fault:
        return ChunkStatistics(chunk.n, fault=fault)
    chunk.adopt(statistics)
    compression = compress(chunk) if with_compression and statistics.weight else None
    brief = statistics._replace(covariance=None)
    fingerprints = (statistics.fingerprint,)
    return ChunkStatistics(
        chunk.n,
        chunk.cells,
        chunk.is_sparse,
        brief,
        compression,
        fingerprints,
        chunk.precision,
        chunk.has_codes,
    )


def merge_chunk_statistics(a: ChunkStatistics, b: ChunkStatistics, d: int) -> ChunkStatistics:
    if a.fault or b.fault:
        return ChunkStatistics(a.n + b.n, fault=a.fault or (b.fault and b.fault.shifted(a.n)))
    return ChunkStatistics(
        a.n + b.n,
        a.cells + b.cells,
        a.is_sparse or b.is_sparse,
        _merge_present(merge_statistics, a.statistics, b.statistics),
        _merge_present(functools.partial(merge_compressions, d=d), a.compression, b.compression),
        a.fingerprints + b.fingerprints,
        coarser(a.precision, b.precision),
        a.has_codes and b.has_codes,
    )


def combined_fingerprint(of_chunks: tuple[int, ...]) -> int:
    digest = hashlib.sha256(repr(of_chunks).encode()).digest()
    return int.from_bytes(digest[:_FINGERPRINT_BYTES])


def _merge_present(merge: Merge, *parts: T | None) -> T | None:
    present = [part for part in parts if part is not None]
    return functools.reduce(merge, present) if present else None


def _merge_chunks(merge: Merge, *parts: T | PairingError | None) -> T | PairingError | None:
    mismatches = [part for part in parts if isinstance(part, PairingError)]
    return mismatches[0] if mismatches else _merge_present(merge, *parts)


def _on_chunk(
    function: Callable[[Local], T], open_chunk: Open, labels: Labels, X: Any, y: Any, w: Any
) -> T | PairingError | None:
    # It travels as a value: the client may mend it, and a failed task is logged as a fault.
    if mismatch := find_mismatch(X, y, w, labels):
        return mismatch
    if X.shape[0] == 0:
        return None
    # The scheduler already keeps every core busy, so tasks run serial kernels.
    return function(open_chunk(X, y, w, labels, n_threads=1))


def chunk_sums(
    loss: Loss, centre: np.ndarray | None, with_target: bool, weights: np.ndarray, chunk: Local
) -> np.ndarray:
    gradient_pass = chunk.gradient_pass(loss, centre, is_repeated=True, with_target=with_target)
    gradient_pass(weights)
    return gradient_pass.sums


class _ChunkedPass(GradientPass):
    """Only unpadded arrays travel, since a worker's vectors may have another width."""

    def __init__(self, data: "Chunked", of_chunk: Callable[..., np.ndarray]) -> None:
        super().__init__(data.d)
        self._data, self._of_chunk = data, of_chunk
        self.padded_sums = np.zeros_like(self.padded_weights)

    def run(self) -> None:
        task = functools.partial(self._of_chunk, self.weights.copy())
        self.sums[:] = self._data.over_chunks(task, np.add)


class Chunked(Data):
    """The number of rows is a guess until the first pass, if the chunks' sizes are unknown."""

    is_distributed = True

    def __init__(
        self, X: Any, pairing: Pairing, is_weighted: bool, labels: Labels, n_threads: int | None
    ) -> None:
        self._pairing = pairing
        self._open_chunk: Open = local_data
        n, self.d = self._pairing.rows, width_of(X)
        self.precision = declared_precision(X)
        self.labels, self.n_threads, self.is_weighted = labels, n_threads, is_weighted
        self.n = _GUESSED_ROWS * len(self._pairing.chunks) if n is None else n
        refuse_empty((self.n, self.d), labels)
        self.cells = self.n * self.d
        if (encoding := labels.encoding) is not None:
            self.d, self.is_sparse, self.precision = encoding.d, True, EPS  # till the first pass
            self.has_codes, self.spans = True, tallied(encoding.spans)

    def opened_by(self, open_chunk: Open) -> "Chunked":
        """A copy on the same graph, whose tasks are given what this makes of their chunks."""
        other = copy.copy(self)
        other._open_chunk = open_chunk
        return other

    @property
    def pass_seconds(self) -> float:
        return super().pass_seconds + scheduling_seconds(len(self._pairing.chunks))

    def over_chunks(self, function: Callable[[Local], T], merge: Merge) -> T:
        """Merge as a tree whose shape is fixed, so that no lost worker changes a bit."""
        merged = self._compute(function, merge)
        if isinstance(merged, PairingError) and not self._pairing.is_recut:
            self._pairing.recut()
            merged = self._compute(function, merge)
        if isinstance(merged, PairingError):
            raise merged
        if merged is None:
            refuse_empty((0, self.d), self.labels)
        return merged

    def _compute(self, function: Callable[[Local], T], merge: Merge) -> Any:
        on_chunk = functools.partial(_on_chunk, function, self._open_chunk, self.labels)
        task = dask.delayed(on_chunk, pure=False)
        join = dask.delayed(functools.partial(_merge_chunks, merge), pure=False)
        level: Sequence[Any] = [task(*chunk) for chunk in self._pairing.chunks]
        while len(level) > 1:
            level = [join(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
        return level[0].compute()

    def take_note_of(self, found: ChunkStatistics) -> Statistics:
        """Raise any fault of all the chunks, learn their size, and return their moments."""
        if found.fault:
            raise found.fault
        assert found.statistics is not None
        self.n, self.cells, self.is_sparse = found.n, found.cells, found.is_sparse
        if not found.has_codes:  # as beside sparse columns
            self.has_codes, self.spans = False, ()
        self.precision = found.precision  # chunks need not have the type that was declared
        variance = without_rounding_noise(found.statistics.variance, found.statistics.mean)
        return found.statistics._replace(variance=variance)

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        task = functools.partial(_chunk_statistics, with_compression=with_covariance)
        found = self.over_chunks(task, functools.partial(merge_chunk_statistics, d=self.d))
        statistics = self.take_note_of(found)
        covariance = None
        if found.compression is not None:
            rows = found.compression.rows * (statistics.variance > 0)
            self.compression = found.compression._replace(rows=rows)
            covariance = rows.T @ rows
        fingerprint = combined_fingerprint(found.fingerprints)
        return statistics._replace(covariance=covariance, fingerprint=fingerprint)

    def gradient_pass(
        self,
        loss: Loss,
        centre: np.ndarray | None = None,
        is_repeated: bool = False,
        with_target: bool = True,
    ) -> GradientPass:
        return _ChunkedPass(self, functools.partial(chunk_sums, loss, centre, with_target))

    def select(self, columns: np.ndarray | None, reweigh: Reweigh | None = None) -> Data:
        return _Selection(self, columns, reweigh)

    def cross_tabs(self, shift: np.ndarray) -> CrossTabs:
        return self.over_chunks(lambda chunk: chunk.cross_tabs(shift), merge_cross_tabs)

    def stored_counts(self) -> np.ndarray:
        return self.over_chunks(lambda chunk: chunk.stored_counts(), np.add)

    def extended_sums(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return self.over_chunks(
            lambda chunk: chunk.extended_sums(weights.copy(), centre.copy()), merge_extended
        )

    def map_reduce(
        self, function: Callable[[Block], T], merge: Merge, rows: int | None = None
    ) -> T:
        return self.over_chunks(lambda chunk: chunk.map_reduce(function, merge, rows), merge)


class _Selection(Chunked):
    """Each chunk makes its own selection, on every pass."""

    def __init__(self, whole: Chunked, columns: np.ndarray | None, reweigh: Reweigh | None) -> None:
        self._whole, self._columns, self._reweigh = whole, columns, reweigh
        self.n, self.d = whole.n, whole.d if columns is None else len(columns)
        self.cells, self.is_sparse = whole.cells * self.d // whole.d, whole.is_sparse
        self.labels, self.n_threads = Labels(), whole.n_threads
        self.is_weighted = whole.is_weighted or reweigh is not None
        self.precision = whole.precision_of(columns)
        if columns is None:
            self.has_codes, self.spans = whole.has_codes, whole.spans

    @property
    def pass_seconds(self) -> float:
        return self._whole.pass_seconds

    def over_chunks(self, function: Callable[[Local], T], merge: Merge) -> T:
        columns, reweigh = self._columns, self._reweigh  # the tasks must not carry `self` along
        return self._whole.over_chunks(
            lambda chunk: function(chunk.select(columns, reweigh)), merge
        )
