"""The encoding of a Dask X. One pass over its categories alone finds the levels in use."""

from typing import Any

import numpy as np

from fastgd._data.categories import category_positions, encoding_for, place_of
from fastgd._data.convert import Labels
from fastgd._data.distributed.partitions import (
    dask,
    is_dask_frame,
    parts_of,
    simplified_together,
    whole_rows,
    width_of,
)
from fastgd._data.encoding import Encoding, NewEncoding
from fastgd._data.factorized import factorized, is_categorical_type
from fastgd._data.levels import UsedLevels


def new_encoding(X: Any, rule: NewEncoding, labels: Labels) -> Encoding | None:
    """None if it has no categories."""
    X, width = whole_rows(X, labels.X), width_of(X)
    if is_dask_frame(X) and X.ndim == 1:
        X = X.to_frame()
    types = X.dtypes.tolist() if is_dask_frame(X) else [None] * width
    certain, others = category_positions(types, rule, labels)
    for j in sorted(others):
        if not isinstance(types[j], np.dtype):  # objects may yet be numbers
            raise TypeError(_needs_categorizing(labels, j, "is text"))
    positions = sorted(certain)
    for j in positions:
        if is_categorical_type(types[j]) and not X[X.columns[j]].cat.known:
            raise TypeError(_needs_categorizing(labels, j, "has categories that are not known"))
    if not positions:
        return None

    distinct = dask.delayed(_distinct_values, pure=False)
    of_parts = dask.compute(*map(distinct, parts_of(_only_columns(X, positions))))
    used = {}
    for j, parts in zip(positions, zip(*of_parts, strict=True), strict=True):
        values = _joined(parts, types[j])
        if not len(values):
            return None  # the first pass says that X is empty
        used[j] = UsedLevels(factorized(values, place_of(labels, labels.names, j)))
    return encoding_for(used, width, rule, labels)


def _needs_categorizing(labels: Labels, position: int, fault: str) -> str:
    place = place_of(labels, labels.names, position)
    return f"{place} {fault}: call .categorize() on the Dask frame, or leave the column out"


def _only_columns(X: Any, positions: list[int]) -> Any:
    if not is_dask_frame(X):
        return X if X.ndim == 1 else whole_rows(X[:, positions], "X")
    (columns,) = simplified_together([X[list(X.columns[positions])]])
    return columns


def _distinct_values(part: Any) -> list[Any]:
    """Of each column."""
    import pandas as pd

    return [column.drop_duplicates().astype(object) for _, column in pd.DataFrame(part).items()]


def _joined(parts: tuple[Any, ...], dtype: Any) -> Any:
    import pandas as pd

    values = pd.concat(parts)
    return values.astype(dtype) if is_categorical_type(dtype) else values
