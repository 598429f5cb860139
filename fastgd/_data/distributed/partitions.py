"""Dask collections as lists of delayed parts, each of whole rows."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._data.convert import instance_of
from fastgd._data.precision import Precision, precision_of_columns, precision_of_type
from fastgd._extras import require

dask = require("dask", "dask")

Sizes = tuple[int, ...]


def is_dask_array(value: Any) -> bool:
    return instance_of(value, "dask.array", "Array")


def is_dask_frame(value: Any) -> bool:
    return instance_of(value, "dask.dataframe", "DataFrame", "Series")


def is_persisted_frame(value: Any) -> bool:
    """Whether this is what `persist` returned, and not something derived from that."""
    return is_dask_frame(value) and type(value.expr).__name__ == "FromGraph"


def whole_rows(collection: Any, argument: str) -> Any:
    """A Dask frame, or a Dask array that is cut only between rows."""
    if is_dask_frame(collection):
        return collection
    if instance_of(collection, "xarray", "DataArray", "Variable"):
        collection = collection.data
    if not is_dask_array(collection):
        raise TypeError(f"{argument} must be an array or a frame, not {type(collection).__name__}")
    if collection.ndim not in (1, 2):
        raise ValueError(f"{argument} must have 1 or 2 dimensions, not {collection.ndim}")
    if collection.ndim == 2 and collection.numblocks[1] > 1:
        return collection.rechunk({1: -1})  # along axis 1, a single chunk
    return collection


def known_sizes(collection: Any) -> Sizes | None:
    is_known = is_dask_array(collection) and not math.isnan(collection.shape[0])
    return collection.chunks[0] if is_known else None


def width_of(X: Any) -> int:
    X = whole_rows(X, "X")
    if X.ndim == 1:
        return 1
    return int(X.shape[1]) if is_dask_array(X) else len(X.columns)


def declared_precision(X: Any) -> Precision:
    if is_dask_frame(X) and X.ndim == 2:
        return precision_of_columns(X.dtypes)
    return precision_of_type(X.dtype)


def parts_of(collection: Any) -> list[Any]:
    # Optimised one by one, X and y would each get their own copy of the tasks that they share.
    parts = collection.to_delayed(optimize_graph=False)
    return list(parts.ravel()) if is_dask_array(collection) else list(parts)


def simplified_together(frames: list[Any]) -> list[Any]:
    """The same Dask frames, reading only the columns that one of them needs.

    This is the first stage of Dask's optimiser alone: the later ones move rows between partitions.
    """
    import dask.dataframe as dd

    # This step never runs. It only makes one query of them all.
    query = dd.map_partitions(_never_run, *frames, meta=(None, float)).expr
    try:
        simpler = query.simplify()
    except KeyError:  # it drops a column from under `categorize`, and then looks for it
        return frames
    if _costly_steps(simpler) - _costly_steps(query):
        return frames  # a step that they shared would now run twice
    return [dd.dask_expr.new_collection(branch) for branch in simpler.dependencies()]


def _never_run(*partitions: Any) -> None:
    raise NotImplementedError


def _costly_steps(query: Any) -> Counter[type]:
    """How often a query reads, moves rows between partitions or calls the user's functions."""
    from dask.dataframe.dask_expr._expr import Blockwise, MapPartitions

    return Counter(
        type(step)
        for step in query.walk()
        if not step.dependencies()
        or not isinstance(step, Blockwise)
        or isinstance(step, MapPartitions)
    )


def map_rows(X: Any, function: Callable[[Any], np.ndarray], count: int | None = None) -> Any:
    """A lazy Dask array of one number for each row, or of a row of `count`."""
    X = whole_rows(X, "X")
    if count is not None:
        return _map_to_rows(X, function, count)
    if is_dask_array(X):
        dropped = [1] if X.ndim == 2 else []
        return X.map_blocks(function, drop_axis=dropped, meta=np.empty(0))
    return X.map_partitions(function, meta=np.empty(0))


def _map_to_rows(X: Any, function: Callable[[Any], np.ndarray], count: int) -> Any:
    meta = np.empty((0, count))
    if is_dask_array(X):
        table = X if X.ndim == 2 else X[:, None]
        return table.map_blocks(function, chunks=(X.chunks[0], (count,)), meta=meta)
    return X.map_partitions(function, meta=meta)
