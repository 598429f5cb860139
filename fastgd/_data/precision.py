"""How finely the columns of X were rounded before they came: the machine epsilon of their type."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgd._linalg.vectors import EPS

Precision = float | np.ndarray  # one number if all columns agree, and otherwise one for each

_BY_BYTES = {2: 2.0**-10, 4: 2.0**-23}  # float16 and float32 store 10 and 23 bits of fraction


def precision_of_type(dtype: Any) -> float:
    """For a NumPy or pandas type. All but the short floats are read as float64."""
    if dtype.kind != "f":
        return EPS
    stored = getattr(dtype, "subtype", dtype)  # pandas' sparse types wrap another
    return _BY_BYTES.get(stored.itemsize, EPS)


def precision_of_columns(dtypes: Iterable[Any]) -> Precision:
    return _brief([precision_of_type(dtype) for dtype in dtypes])


def precision_of_rows(rows: Any) -> Precision:
    """For a list or an array of objects, whose first row stands for the rest."""
    first = rows[0]
    if isinstance(first, np.ndarray | np.generic) and first.dtype.kind != "O":
        return precision_of_type(first.dtype)
    cells = first if isinstance(first, list | tuple | np.ndarray) else ()
    return _brief(
        [precision_of_type(cell.dtype) if isinstance(cell, np.generic) else EPS for cell in cells]
    )


def coarser(a: Precision, b: Precision) -> Precision:
    """The precision of two sets of rows together."""
    epsilons = np.atleast_1d(np.maximum(a, b))
    return _brief(epsilons.tolist())


def _brief(epsilons: list[float]) -> Precision:
    """One number, if that says it all."""
    if len(set(epsilons)) > 1:
        return np.array(epsilons)
    return epsilons[0] if epsilons else EPS
