"""Errors for numbers that cannot be used, which name their place."""

from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from fastgd._data.convert import CellError, Labels
from fastgd._data.data import Block

LARGEST, SMALLEST = 1e100, 1e-100  # beyond these, sums of squares overflow or vanish


def refuse_missing(values: Any, argument: str, labels: Labels | None, first_row: int = 0) -> None:
    """Raise if a vector, or a table with `labels`, holds NaN or infinity."""
    if isinstance(values, np.ndarray):
        is_finite = np.isfinite(values)
        if np.count_nonzero(is_finite) == values.size:
            return
        places = np.argwhere(~is_finite)[:1]
        found = [(*place, values[tuple(place)]) for place in places]
    else:
        entries = values.tocoo()
        bad = np.flatnonzero(~np.isfinite(entries.data))[:1]
        found = [(entries.row[k], entries.col[k], entries.data[k]) for k in bad]
    for row, *column, value in found:
        what = "a missing value (NaN)" if np.isnan(value) else f"an infinite value ({value})"
        where = f", {labels.column(column[0])}" if labels else ""
        raise CellError(f"{argument} has {what}", first_row + int(row), f"{where}: drop or fill it")


def refuse_bad_cells(blocks: Iterable[Block], labels: Labels) -> None:
    """Raise at the first missing or infinite number or negative weight, if there is one."""
    top = 0
    for block in blocks:
        refuse_missing(block.X, labels.X, labels, top)
        refuse_missing(block.y, labels.y, None, top)
        refuse_missing(block.weight, "sample_weight", None, top)
        is_negative = block.weight < 0
        if is_negative.any():
            row = top + int(is_negative.argmax())
            raise CellError("sample_weight is negative", row, ": weights must be 0 or more")
        top += len(block.y)


def refuse_magnitude(is_beyond: np.ndarray, labels: Labels) -> NoReturn:
    """For the first of the columns of `[X y]` that is too large or too small."""
    j = int(is_beyond.argmax())
    place = labels.y if j == len(is_beyond) - 1 else f"{labels.X}, {labels.column(j)},"
    raise ValueError(f"{place} is outside the supported sizes, 1e-100 to 1e100: rescale it")
