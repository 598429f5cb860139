"""Delimited text into a `Table`, with each row known by its line."""

import io
import itertools
import re
import warnings
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pandas as pd

from fastgd._cli.column import rows_holding, untyped_columns
from fastgd._cli.head import count_numbers
from fastgd._cli.layout import Layout
from fastgd._cli.numerals import GAPS
from fastgd._cli.table import Table, words_alone

# The head of a file shows its layout. A longer one gets past longer titles, but is parsed in
# Python, once for each separator that is tried.
_MOST_HEAD_LINES = 400
_MOST_HEAD_CHARACTERS = 2**17  # so that a wide table gives fewer lines
_LEAST_HEAD_LINES = 30  # however wide, so that the later half of them is past a title
_LINES_AT_ONCE = 10  # between counts of the characters
_BYTE_ORDER_MARK = "\ufeff"
_CELL_BETWEEN_BLANKS = re.compile(r'"[^"]*"|\S+')
# Before 3.1, pandas' default parser keeps 17 digits, leading zeros among them, and rounds badly.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}
_NO_MARK = "\x01"  # as pandas' decimal mark, it leaves every fraction as text


class Text(NamedTuple):
    """Text that can be read more than once."""

    content: Path | bytes
    encoding: str = "utf-8"

    def open(self) -> TextIO:
        if isinstance(self.content, Path):
            return self.content.open(encoding=self.encoding)
        return io.TextIOWrapper(io.BytesIO(self.content), self.encoding)

    def lines(self, wanted: set[int]) -> dict[int, str]:
        """By their numbers, from 1."""
        with self.open() as file:
            numbered = enumerate(itertools.islice(file, max(wanted, default=0)), 1)
            return {line: text for line, text in numbered if line in wanted}


def decoded(content: bytes, encoding: str) -> Text:
    with Text(content, encoding).open() as file:  # this gives every line the same ending
        return Text(file.read().removeprefix(_BYTE_ORDER_MARK).encode())


def read_head(text: Text, header_line: int | None) -> list[str]:
    """The first lines, well past any given header. Those past the end of the file are empty."""
    with text.open() as file:
        above = list(itertools.islice(file, max((header_line or 1) - 1, 0)))
        head: list[str] = []
        while len(head) < _MOST_HEAD_LINES:
            if len(head) >= _LEAST_HEAD_LINES and sum(map(len, head)) >= _MOST_HEAD_CHARACTERS:
                break
            head.extend(file.readline() for _ in range(_LINES_AT_ONCE))
    first, *rest = above + head
    return [first.removeprefix(_BYTE_ORDER_MARK), *rest]


def read_text(source: str, text: Text, layout: Layout) -> Table:
    frame = _parse(text, layout)
    lines = frame.index
    for j in range(layout.width, frame.shape[1]):
        surplus = frame.pop(j)  # trailing separators make fields, which must be blank
        for line, cell in surplus.dropna().items():
            if str(cell).strip():
                raise _wrong_width(line, "more", text, layout)

    def as_text(columns: list[int]) -> pd.DataFrame:
        # Not by `usecols`, which fails where a title has more fields than any row.
        gaps = {j: GAPS for j in range(layout.most_fields) if j not in columns}
        cells = _read_csv(text, layout, dtype=dict.fromkeys(columns, str), gaps=gaps)
        return cells[list(dict.fromkeys(columns))].set_axis(lines)

    rows = _without_blank_lines(frame, text, layout)
    return Table(source, rows, layout.names, layout.marks, as_text=as_text)


def _read_csv(
    text: Text, layout: Layout, dtype: object = None, gaps: object = GAPS
) -> pd.DataFrame:
    """Only plain numbers are read as numbers. Any with thousands or a unit stay text."""
    marks = layout.marks
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            # Given a path, recent versions of pandas read on all cores.
            text.content if isinstance(text.content, Path) else io.BytesIO(text.content),
            encoding=text.encoding,
            compression=None,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            skiprows=layout.skipped_records,
            header=None,
            names=range(layout.most_fields),
            decimal=marks.decimal or (_NO_MARK if marks.doubts_point else "."),
            dtype=dtype,
            na_values=gaps,
            keep_default_na=False,
            skipinitialspace=layout.is_padded,
            skip_blank_lines=False,
            **_EXACT_FLOATS,
        )


def _read_cells(text: Text, layout: Layout) -> pd.DataFrame:
    """pandas types a long column piece by piece. Where the pieces differ, all become text."""
    frame = _read_csv(text, layout)
    if mixed := untyped_columns(frame):
        return _read_csv(text, layout, dtype=dict.fromkeys(mixed, str))
    return frame


def _parse(text: Text, layout: Layout) -> pd.DataFrame:
    """A frame with a row for each record, indexed by the line on which that starts."""
    first_line = layout.skipped_lines + 1
    try:
        frame = _read_cells(text, layout)
    except pd.errors.ParserError as error:
        shift = layout.skipped_lines - layout.skipped_records
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _wrong_width(int(found[1]) + shift, "more", text, layout) from error
        if found := re.search(r"string starting at row (\d+)", str(error)):
            line = int(found[1]) + shift + 1  # here pandas counts from 0
            raise ValueError(f"line {line}: a quote is never closed") from error
        raise
    frame.index = pd.RangeIndex(first_line, first_line + len(frame))
    for _, cells in frame.select_dtypes(exclude="number").items():
        if rows_holding(cells, "\n").any():  # quoted cells can span lines
            breaks = cells.fillna("").str.count("\n").to_numpy(int)
            breaks_above = np.cumsum(breaks) - breaks
            frame.index = frame.index + breaks_above
            for line, cell in zip(frame.index[breaks > 0], cells[breaks > 0], strict=True):
                if _holds_a_row(cell, layout):
                    raise ValueError(f"line {line}: a quote is not closed, and swallows other rows")
    return frame


def _holds_a_row(cell: str, layout: Layout) -> bool:
    """Whether an inner line of a quoted cell has the table's width, and several numbers."""
    separator = None if layout.separator == " " else layout.separator
    for line in cell.splitlines()[1:-1]:
        fields = line.split(separator)
        if len(fields) == layout.width and count_numbers(fields) > 1:
            return True
    return False


def _without_blank_lines(frame: pd.DataFrame, source: Text, layout: Layout) -> pd.DataFrame:
    """pandas reads a blank line, bare separators, a short row and `NA,NA` all alike.

    Rows of bare separators stay, marked in a column named `bare`.
    """
    doubtful = frame[frame[layout.width - 1].isna()]
    if layout.separator != " ":
        doubtful = doubtful[doubtful.isna().all(axis=1)]
    wanted = set(doubtful.index)
    blank: list[int] = []
    bare: list[int] = []
    unmarked: set[int] = set()  # lines without even a separator or a quote
    for line, text in source.lines(wanted).items():
        if not text.strip().strip(f' \t"{layout.separator}'):
            is_row = layout.width == 1 or (layout.separator != " " and layout.separator in text)
            if is_row:
                bare.append(line)
            else:
                blank.append(line)
            if not text.strip():
                unmarked.add(line)
        elif layout.separator == " " and len(_CELL_BETWEEN_BLANKS.findall(text)) < layout.width:
            raise _wrong_width(line, "fewer", source, layout)  # which is absent, nothing shows
    while bare and bare[-1] == frame.index[-1] and bare[-1] in unmarked:
        frame = frame.iloc[:-1]  # a lone column's gaps are rows, but not those that end the file
        bare.pop()
    if blank:
        frame = frame.drop(index=blank)
    if bare:
        frame = frame.assign(bare=frame.index.isin(bare))
    return frame


def _wrong_width(line: int, how: str, text: Text, layout: Layout) -> ValueError:
    separator = None if layout.separator == " " else layout.separator
    cells = [cell.strip(' "\n') for cell in text.lines({line}).get(line, "").split(separator)]
    if layout.has_numbers and not count_numbers(cells):
        return ValueError(words_alone(f"line {line}"))
    cure = "Write NA in each gap, and quote text that holds spaces"
    if how == "more":
        cure = "Remove what stands beside the table, or quote text that holds the separator"
    return ValueError(
        f"line {line} has {how} cells than the table's {layout.width} columns. {cure}"
    )
