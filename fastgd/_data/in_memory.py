"""Checking `X`, `y` and `sample_weight` that are in this process against each other."""

from typing import Any

import numpy as np

from fastgd._data.categorical import Categorical
from fastgd._data.categories import encoded
from fastgd._data.coded_table import CodedTable
from fastgd._data.convert import Labels, instance_of, is_frame
from fastgd._data.dense import Dense
from fastgd._data.encoding import Encoding
from fastgd._data.local import Local
from fastgd._data.names import check_same_index
from fastgd._data.precision import precision_of_type
from fastgd._data.sparse import Sparse, as_csr
from fastgd._data.sparse_frame import SparseFrame
from fastgd._data.tables import Numbers, as_table, as_vector, is_sparse


def is_dask(value: Any) -> bool:
    if not hasattr(type(value), "__dask_graph__"):
        return False
    # xarray's objects have the method even when their numbers are in memory.
    return not instance_of(value, "xarray", "DataArray", "Variable") or value.chunks is not None


def as_matrix(X: Any, argument: str, encoding: Encoding | None = None) -> Numbers:
    """A checked table: dense, sparse or in codes."""
    if encoding is not None and encoding.categories:
        return encoded(X, encoding, argument)
    if is_sparse(X):
        return Numbers(as_csr(X, argument), precision_of_type(X.dtype))
    return as_table(X, argument, keep_sparse=True)


def refuse_empty(shape: tuple[int, int], labels: Labels) -> None:
    if 0 in shape:
        raise ValueError(f"{labels.X} is empty: it has {shape[0]} rows and {shape[1]} columns")


def check_length(rows: int, length: int, argument: str, labels: Labels) -> None:
    if length != rows:
        raise ValueError(f"{labels.X} has {rows} rows but {argument} has {length}")


def local_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    labels: Labels,
    n_threads: int | None,
    numbers: Numbers | None = None,
) -> Local:
    """`y=None` stands for zeros. `numbers` is X, if that has been converted already."""
    table, precision = numbers or as_matrix(X, labels.X, labels.encoding)
    refuse_empty(table.shape, labels)
    rows = table.shape[0]
    target = np.zeros(rows) if y is None else as_vector(y, labels.y)
    check_length(rows, len(target), labels.y, labels)
    weight = None if sample_weight is None else as_vector(sample_weight, "sample_weight")
    if weight is not None:
        check_length(rows, len(weight), "sample_weight", labels)
    check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
    kind: type[Local] = Dense
    if isinstance(table, CodedTable):
        kind = Categorical
    elif is_sparse(table):
        kind = SparseFrame if is_frame(X) else Sparse
    data = kind(table, target, weight, labels, n_threads)
    data.precision = precision
    return data
