"""Which of a table's columns are categories, and the table in codes."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastgd._checks import is_several
from fastgd._data.coded_table import CodedTable, empty_codes
from fastgd._data.convert import (
    Labels,
    arrow_columns,
    instance_of,
    is_arrow_column,
    is_arrow_table,
    is_frame,
)
from fastgd._data.encoding import Category, Encoding, NewEncoding
from fastgd._data.factorized import factorized, holds_text, is_categorical_type, may_be_text
from fastgd._data.levels import UsedLevels
from fastgd._data.precision import Precision
from fastgd._data.tables import Numbers, as_columns, check_width, in_two_dimensions, is_sparse
from fastgd._linalg.vectors import EPS


def _as_positions(named: Any, labels: Labels, width: int) -> set[int]:
    """Of the columns that the option `categories` names."""
    if named is None:
        return set()
    return {_position(each, labels, width) for each in (named if is_several(named) else [named])}


def _position(column: Any, labels: Labels, width: int) -> int:
    is_number = isinstance(column, numbers.Integral) and not isinstance(column, bool)
    if not (is_number or isinstance(column, str)):
        raise TypeError(f"categories must list names or positions of columns, not {column!r}")
    found = {j for j, name in enumerate(labels.names or ()) if name == str(column)}
    if is_number and -width <= column < width:
        found.add(int(column) % width)
    if len(found) > 1:
        raise ValueError(
            f"categories has {column!r}, which could be any of the columns at {sorted(found)}: "
            "name it as text, by a name that no other column has"
        )
    if not found:
        known = "has no such column" if labels.names or is_number else "has no column names"
        raise ValueError(f"categories has {column!r}, but {labels.X} {known}")
    return found.pop()


def check_named(named: Any, encoding: Encoding) -> None:
    """For a resumed run, whose categories are settled."""
    labels = Labels(names=encoding.names)
    settled = {category.position for category in encoding.categories}
    if not _as_positions(named, labels, encoding.table_width) <= settled:
        raise ValueError("resume carries on with the run's own categories, so none can be added")


def category_positions(
    types: Sequence[Any], rule: NewEncoding, labels: Labels
) -> tuple[set[int], set[int]]:
    """Those that are categories by their type or by the option, and others that may be text."""
    certain = _as_positions(rule.named, labels, len(types))
    certain.update(j for j, dtype in enumerate(types) if is_categorical_type(dtype))
    return certain, {j for j, dtype in enumerate(types) if may_be_text(dtype)} - certain


def place_of(labels: Labels, names: tuple[str, ...] | None, position: int) -> str:
    return f"{labels.X}, {Labels(names=names).column(position)},"


def encoding_for(
    used: dict[int, UsedLevels], width: int, rule: NewEncoding, labels: Labels
) -> Encoding:
    """`used` has the levels of the categories, by position."""
    categories = tuple(
        Category(j, used[j].in_order(place_of(labels, labels.names, j)), rule.has_baseline(number))
        for number, j in enumerate(sorted(used))
    )
    if labels.names and len({labels.names[j] for j in used}) < len(used):
        raise ValueError(f"{labels.X} has two categories of the same name: rename one")
    encoding = Encoding(labels.names, width, categories)
    if not encoding.d:
        raise ValueError(f"{labels.X} has nothing to fit: each of its columns has a single level")
    return encoding


def _is_column(X: Any) -> bool:
    of_pandas = instance_of(X, "pandas", "Series", "Categorical", "Index")
    return of_pandas or instance_of(X, "polars", "Series") or is_arrow_column(X)


def _types_of(X: Any) -> list[Any]:
    """Only frames and series can have a category that the option does not name."""
    if isinstance(X, np.ndarray):
        return []
    if is_arrow_table(X):
        return [column.type for _, column in arrow_columns(X)]
    if is_frame(X):
        return X.dtypes if isinstance(X.dtypes, list) else X.dtypes.tolist()
    if not _is_column(X):
        return []
    return [X.type if is_arrow_column(X) else X.dtype]


def _columns_of(X: Any, argument: str) -> list[Any]:
    if is_arrow_table(X):
        return [column for _, column in arrow_columns(X)]
    if instance_of(X, "pandas", "DataFrame"):
        return [column for _, column in X.items()]
    if instance_of(X, "polars", "DataFrame"):
        return X.get_columns()
    if _is_column(X):
        return [X]
    if is_sparse(X):
        raise TypeError(f"{argument} is a sparse matrix, which can have no categories")
    keeps_mask = instance_of(X, "numpy.ma", "MaskedArray")
    cells = X if keeps_mask else np.asarray(X, object if isinstance(X, list | tuple) else None)
    return list(in_two_dimensions(cells, argument).T)


def with_new_encoding(X: Any, rule: NewEncoding, labels: Labels) -> tuple[Numbers, Encoding] | None:
    """For a table in memory. None if it has no categories."""
    types = _types_of(X)
    if rule.named is None and not any(_may_be_a_category(each) for each in set(types)):
        return None
    if is_sparse(X) and not np.size(rule.named):
        return None
    columns = _columns_of(X, labels.X)
    certain, others = category_positions(types or [None] * len(columns), rule, labels)
    of_text = {j for j in others if holds_text(columns[j])}
    if not (certain or of_text) or not len(columns[0]):
        return None
    used = _used_levels(columns, sorted(certain | of_text), labels.names, labels)
    for j in sorted(of_text):
        name = labels.names[j] if labels.names else j
        used[j].refuse_unless_a_category(place_of(labels, labels.names, j), name)
    encoding = encoding_for(used, len(columns), rule, labels)
    return _coded(columns, used, encoding, labels), encoding


def _may_be_a_category(dtype: Any) -> bool:
    return may_be_text(dtype) or (not isinstance(dtype, np.dtype) and is_categorical_type(dtype))


def encoded(X: Any, encoding: Encoding, argument: str) -> Numbers:
    """A table in memory whose columns are in the order of the `encoding`."""
    columns, labels = _columns_of(X, argument), Labels(argument)
    check_width(len(columns), encoding.table_width, argument)
    positions = (category.position for category in encoding.categories)
    used = _used_levels(columns, positions, encoding.names, labels)
    return _coded(columns, used, encoding, labels)


def _used_levels(
    columns: list[Any], positions: Iterable[int], names: tuple[str, ...] | None, labels: Labels
) -> dict[int, UsedLevels]:
    return {j: UsedLevels(factorized(columns[j], place_of(labels, names, j))) for j in positions}


def _coded(
    columns: list[Any], used: dict[int, UsedLevels], encoding: Encoding, labels: Labels
) -> Numbers:
    n, spans, names = len(columns[0]), encoding.spans, encoding.names
    codes = empty_codes(spans, n)
    for category, own in zip(encoding.categories, codes, strict=True):
        place = place_of(labels, names, category.position)
        used[category.position].write_codes(category, own, place)
    if not all(spans):  # a category of one level may have no column
        codes, spans = codes[[bool(span) for span in spans]], tuple(filter(None, spans))

    numeric = [j for j in range(len(columns)) if j not in used]
    named = [(names[j] if names else j, columns[j]) for j in numeric]
    cells, of_numbers = as_columns(named, n, labels.X)
    if not spans:
        return Numbers(cells, of_numbers)
    places = encoding.firsts[numeric]
    precision: Precision = EPS
    if np.any(of_numbers != EPS):
        precision = np.full(encoding.d, EPS)
        precision[places] = of_numbers
    if is_sparse(cells):
        return Numbers(_beside_sparse(cells, places, codes, spans), precision)
    return Numbers(CodedTable(cells, places, codes, spans), precision)


def _beside_sparse(
    cells: Any, places: np.ndarray, codes: np.ndarray, spans: tuple[range, ...]
) -> Any:
    """Sparse columns must not be filled in, so the levels join them in one CSR matrix."""
    import scipy.sparse

    parts, n = [cells], codes.shape[1]
    for own, span in zip(codes, spans, strict=True):
        by_code = scipy.sparse.csr_matrix((np.ones(n), own, np.arange(n + 1)), (n, len(span) + 1))
        parts.append(by_code[:, 1:])
    order = np.concatenate([places, *spans]).argsort()
    matrix = scipy.sparse.hstack(parts, format="csr")[:, order]
    matrix.sort_indices()
    return matrix
