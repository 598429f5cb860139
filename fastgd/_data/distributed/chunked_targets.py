"""Several targets beside a Dask X. Each reading of a chunk serves them all."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._data.convert import CellError, Labels, Names
from fastgd._data.data import NO_WEIGHT, Data, Merge, T
from fastgd._data.distributed.chunked import (
    Chunked,
    ChunkStatistics,
    combined_fingerprint,
    merge_chunk_statistics,
)
from fastgd._data.distributed.pairing import Pairing
from fastgd._data.distributed.partitions import width_of
from fastgd._data.in_memory import is_dask, local_data
from fastgd._data.local import Local
from fastgd._data.local_targets import LocalTargets, local_targets
from fastgd._data.statistics import Compression, Statistics
from fastgd._data.tables import as_table
from fastgd._data.targets import Targets, TargetStatistics, joint_statistics, with_one_target


def _with_target(
    number: int | None, X: Any, y: Any, sample_weight: Any, labels: Labels, n_threads: int
) -> Local:
    if number is None:
        return local_data(X, None, sample_weight, labels, n_threads)
    return local_targets(X, y, sample_weight, labels, n_threads, None).with_target(number)


def _chunk_statistics(chunk: LocalTargets, with_compression: bool) -> ChunkStatistics:
    """The columns are those of X and then the targets. The fingerprints end in that of X alone."""
    features = chunk.features
    try:
        of_targets = chunk.compute_statistics(with_compression and features.is_tall)
    except CellError as fault:
        return ChunkStatistics(features.n, fault=fault)
    chunk.adopt(of_targets)
    of_features = features.statistics()
    return ChunkStatistics(
        n=features.n,
        cells=features.cells,
        is_sparse=features.is_sparse,
        statistics=joint_statistics(of_features, of_targets),
        compression=chunk.compression() if with_compression and of_features.weight else None,
        fingerprints=([*of_targets.fingerprints.tolist(), of_features.fingerprint],),
        precision=features.precision,
        has_codes=features.has_codes,
    )


class ChunkedTargets(Targets):
    features: Chunked

    def __init__(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        labels: Labels,
        n_threads: int | None,
        names: Names | None,
    ) -> None:
        pairing = Pairing(X, y, sample_weight, labels, has_several_targets=True)
        whole = Chunked(X, pairing, sample_weight is not None, labels, n_threads)
        count = width_of(y) if is_dask(y) else as_table(y, labels.y).cells.shape[1]
        super().__init__(whole.opened_by(functools.partial(_with_target, None)), count, names)

    def over_parts(self, function: Callable[[Any], T], merge: Merge) -> T:
        open_chunk = functools.partial(local_targets, names=self.names)
        return self.features.opened_by(open_chunk).over_chunks(function, merge)

    def compute_statistics(self, with_covariance: bool) -> TargetStatistics:
        features, d = self.features, self.features.d
        task = functools.partial(_chunk_statistics, with_compression=with_covariance)
        found = self.over_parts(task, functools.partial(merge_chunk_statistics, d=d))
        weight, mean, variance, _, _, mean_error = features.take_note_of(found)
        if not weight:
            raise ValueError(NO_WEIGHT)
        assert isinstance(mean_error, np.ndarray)
        *fingerprints, of_features = map(
            combined_fingerprint, zip(*found.fingerprints, strict=True)
        )

        covariance = of_columns = None
        if found.compression is not None:
            rows = found.compression.rows * (variance > 0)
            self.adopt_compression(found.compression._replace(rows=rows))
            covariance = rows[:, d:].T @ rows[:, :d]
            own_rows = with_one_target(rows, d, None)
            of_columns = own_rows.T @ own_rows
        own = functools.partial(with_one_target, d=d, number=None)
        features.adopt(
            Statistics(weight, own(mean), own(variance), of_columns, of_features, own(mean_error))
        )
        return TargetStatistics(
            mean[d:], mean_error[d:], variance[d:], np.array(fingerprints, np.uint64), covariance
        )

    def compute_compression(self) -> Compression:
        self.statistics(with_covariance=True)
        assert self._compression is not None
        return self._compression

    def with_target(self, number: int | None) -> Data:
        return self.features.opened_by(functools.partial(_with_target, number))

    def select(self, number: int | None, columns: np.ndarray) -> Data:
        return self.with_target(number).select(columns)
