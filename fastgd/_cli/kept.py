"""The columns that `predict --keep` copies from its input."""

import numpy as np
import pandas as pd

from fastgd._cli.numerals import GAPS_AMONG_NUMBERS
from fastgd._cli.table import Table

# Nothing is lost when such a cell becomes a number: it has no leading zero or plus, and no more
# digits than a spreadsheet keeps of a whole number or than a float has.
_PLAIN_NUMBER = r"\s*-?(?:0|[1-9]\d{0,14})(?:[.,]\d+)*(?:[eE][-+]?\d+)?\s*"
_TOO_MANY_DIGITS = r"[^eE]*?[1-9](?:[.,]?\d){17}"


def with_kept_columns(
    table: Table, kept: list[int], predictions: pd.DataFrame, has_types: bool
) -> pd.DataFrame:
    """With a row for each of the file's, a row of totals too, so that the two line up.

    `has_types` is for a format that tells numbers from text.
    """
    cells, is_data = table.verbatim(kept)
    rows = pd.Index(np.flatnonzero(is_data))
    columns = {}
    for j in kept:
        name = table.names[j]
        if name in predictions:  # renamed as is any name that a file repeats
            name += f" (column{j + 1})"
        columns[name] = cells[j]
        if has_types and not table.is_typed:
            numbers = _numbers(table, j, cells[j][is_data])
            columns[name] = cells[j].replace("", None) if numbers is None else numbers
    return pd.DataFrame(columns | dict(predictions.set_axis(rows).items()), index=cells.index)


def _numbers(table: Table, j: int, words: pd.Series) -> pd.Series | None:
    """None unless all its `words` are plain numbers or gaps."""
    present = words[~words.isin(GAPS_AMONG_NUMBERS)]
    if not present.str.fullmatch(_PLAIN_NUMBER).all() or present.str.match(_TOO_MANY_DIGITS).any():
        return None
    try:
        numbers = pd.Series(table.numbers(j), words.index)
    except ValueError:  # such as the date 1.2.2024
        return None
    return numbers if present.str.contains("[.,eE]").any() else numbers.astype("Int64")
