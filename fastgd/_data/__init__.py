"""Arrays, frames, sparse matrices and Dask collections behind one small interface, `Data`."""

from typing import Any

from fastgd._data.convert import Labels
from fastgd._data.data import Data
from fastgd._data.in_memory import is_dask, local_data
from fastgd._data.names import check_same_index, names_of
from fastgd._data.queries import collected

__all__ = ["Data", "as_data"]


def as_data(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    n_threads: int | None = None,
    arguments: tuple[str, str] = ("X", "y"),
) -> Data:
    """Check shapes and types without reading the data. `y=None` stands for zeros."""
    X, y, sample_weight = collected(X, y, sample_weight)
    labels = Labels(*arguments, names_of(X))
    if is_dask(X) or is_dask(y) or is_dask(sample_weight):
        from fastgd._data.distributed.chunked import Chunked

        check_same_index((labels.X, X), (labels.y, y), ("sample_weight", sample_weight))
        return Chunked(X, y, sample_weight, labels, n_threads)
    return local_data(X, y, sample_weight, labels, n_threads)
