"""Cutting Dask collections, and the arrays given with them, into matching chunks of rows."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._extras import require
from fastgd._inputs.convert import Labels, as_vector, instance_of
from fastgd._inputs.in_memory import check_length, is_dask

dask = require("dask", "dask")

Sizes = tuple[int, ...]


def _is_array(collection: Any) -> bool:
    return instance_of(collection, "dask.array", "Array")


def _whole_rows(collection: Any, argument: str) -> Any:
    if not _is_array(collection):
        return collection
    if collection.ndim not in (1, 2):
        raise ValueError(f"{argument} must have 1 or 2 dimensions, not {collection.ndim}")
    return collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection


def _known_sizes(collection: Any) -> Sizes | None:
    known = _is_array(collection) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _parts(collection: Any) -> list[Any]:
    # Unoptimised, X and y keep the tasks that they share, such as reading a file.
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts.ravel()) if _is_array(collection) else list(parts)


def _sizes(collection: Any) -> Sizes:
    count = dask.delayed(lambda part: part.shape[0])
    return _known_sizes(collection) or dask.compute(*map(count, _parts(collection)))


def _in_sizes(values: Any, sizes: Sizes) -> list[Any]:
    if not is_dask(values):
        edges = np.cumsum((0, *sizes))
        rows = getattr(values, "iloc", values)
        return [rows[top:end] for top, end in itertools.pairwise(edges)]
    if not _is_array(values):
        values = values.to_dask_array(lengths=True)
    elif _known_sizes(values) is None:
        values = values.copy().compute_chunk_sizes()
    return _parts(values.rechunk({0: sizes}))


def aligned_chunks(
    X: Any, y: Any, sample_weight: Any, labels: Labels
) -> tuple[list[tuple[Any, ...]], int | None, int]:
    """An `(X, y, sample_weight)` for each chunk, the number of rows if known, and of columns."""
    if not is_dask(X):
        raise TypeError(f"{labels.X} must be a Dask collection if {labels.y} or sample_weight is")
    X = _whole_rows(X, labels.X)
    sizes, columns = _known_sizes(X), [_parts(X)]
    for values, argument in (y, labels.y), (sample_weight, "sample_weight"):
        if values is None:
            columns.append([None] * len(columns[0]))
            continue
        if is_dask(values):
            values = _whole_rows(values, argument)
        elif not hasattr(values, "iloc"):  # pandas keeps its index, for the tasks to check
            values = as_vector(values, argument)
        # Unknown chunks that are as many as X's are taken to match; each task checks its own.
        if is_dask(values) and len(_parts(values)) == len(columns[0]):
            own_sizes = _known_sizes(values)
            if None in (sizes, own_sizes) or sizes == own_sizes:
                columns.append(_parts(values))
                continue
        sizes = sizes or _sizes(X)
        length = sum(_sizes(values)) if is_dask(values) else len(values)
        check_length(sum(sizes), length, argument, labels)
        columns.append(_in_sizes(values, sizes))
    return list(zip(*columns, strict=True)), None if sizes is None else sum(sizes), width_of(X)


def width_of(X: Any) -> int:
    return 1 if X.ndim == 1 else int(X.shape[1] if _is_array(X) else len(X.columns))


def map_rows(X: Any, function: Callable[[Any], np.ndarray]) -> Any:
    """A lazy Dask array of one number for each row."""
    X = _whole_rows(X, "X")
    if _is_array(X):
        dropped = [1] if X.ndim == 2 else []
        return X.map_blocks(function, drop_axis=dropped, meta=np.empty(0))
    return X.map_partitions(function, meta=np.empty(0))
