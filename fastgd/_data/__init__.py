"""Arrays, frames, sparse matrices and Dask collections behind one small interface, `Data`."""

from typing import Any

from fastgd._data.categories import with_new_encoding
from fastgd._data.convert import Labels, instance_of
from fastgd._data.data import Data
from fastgd._data.encoding import Encoding, NewEncoding
from fastgd._data.in_memory import is_dask, local_data
from fastgd._data.local_targets import local_targets
from fastgd._data.names import check_same_index, column_labels, names_of
from fastgd._data.queries import collected
from fastgd._data.tables import Numbers
from fastgd._data.targets import Targets

__all__ = ["Data", "Targets", "as_data", "as_targets", "has_several_columns"]

_BY_DEFAULT = NewEncoding()


def as_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    n_threads: int | None = None,
    arguments: tuple[str, str] = ("X", "y"),
    encoding: Encoding | NewEncoding = _BY_DEFAULT,
) -> Data:
    """Check shapes and types, and read only the categories. `y=None` stands for zeros."""
    X, y, sample_weight = collected(X, y, sample_weight)
    labels, numbers = _labelled(X, arguments, encoding)
    if is_dask(X) or is_dask(y) or is_dask(sample_weight):
        from fastgd._data.distributed.chunked import Chunked
        from fastgd._data.distributed.pairing import Pairing

        check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
        pairing = Pairing(X, y, sample_weight, labels)
        return Chunked(X, pairing, sample_weight is not None, labels, n_threads)
    return local_data(X, y, sample_weight, labels, n_threads, numbers)


def as_targets(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    n_threads: int | None = None,
    arguments: tuple[str, str] = ("X", "y"),
    encoding: Encoding | NewEncoding = _BY_DEFAULT,
) -> Targets:
    """As `as_data`, for a y with a column for each target."""
    X, y, sample_weight = collected(X, y, sample_weight)
    labels, numbers = _labelled(X, arguments, encoding)
    if is_dask(X) or is_dask(y) or is_dask(sample_weight):
        from fastgd._data.distributed.chunked_targets import ChunkedTargets

        check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
        return ChunkedTargets(X, y, sample_weight, labels, n_threads, names_of(y))
    return local_targets(X, y, sample_weight, labels, n_threads, names_of(y), numbers)


def _labelled(
    X: Any, arguments: tuple[str, str], encoding: Encoding | NewEncoding
) -> tuple[Labels, Numbers | None]:
    """The labels, and X in codes if finding its levels gave those."""
    labels = Labels(*arguments, names_of(X))
    if isinstance(encoding, Encoding):
        return labels.with_encoding(encoding), None
    if is_dask(X):
        from fastgd._data.distributed.dask_levels import new_encoding

        return labels.with_encoding(new_encoding(X, encoding, labels)), None
    numbers, found = with_new_encoding(X, encoding, labels) or (None, None)
    return labels.with_encoding(found), numbers


def has_several_columns(y: Any) -> bool:
    """Without reading or converting it. What is no table has not, and is refused later."""
    if isinstance(y, list | tuple):
        row = y[0] if y else None
        is_row = isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1
        return is_row and len(y[0]) > 1
    dimensions = getattr(y, "ndim", None)
    if dimensions == 1:
        return False
    if (labels := column_labels(y)) is not None:
        return len(labels) > 1
    if instance_of(y, "polars", "Series"):
        return instance_of(y.dtype, "polars", "Array") and y.dtype.size > 1
    return dimensions == 2 and y.shape[1] > 1
