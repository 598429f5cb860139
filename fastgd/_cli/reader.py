"""Reading a file, of any supported kind, into a `Table`."""

import argparse
import csv
import io
import itertools
import re
import sys
import warnings
import zipfile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fastgd._cli.layout import MISSING, Layout, check_thousands, count_numbers, find_layout
from fastgd._cli.table import Table, nearest_floats
from fastgd._extras import require

# The head of a file shows its layout. A longer one gets past longer titles, but is parsed in
# Python, once for each separator that is tried.
_MOST_HEAD_LINES = 400
_MOST_HEAD_CHARACTERS = 2**17  # so that a wide table gives fewer lines
_LEAST_HEAD_LINES = 30  # however wide, so that the later half of them is past a title
_LINES_AT_ONCE = 10  # between counts of the characters
# 4 MiB. A smaller file is cheap to hold as text; pandas reads a larger one faster from its path.
_LARGE_BYTES = 2**22
_BYTE_ORDER_MARK = "\ufeff"
_CELL_BETWEEN_BLANKS = re.compile(r'"[^"]*"|\S+')
# Before 3.1, pandas' default parser keeps 17 digits, leading zeros among them, and rounds badly.
_PANDAS_VERSION = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS = {"float_precision": "round_trip"} if _PANDAS_VERSION < (3, 1) else {}


def read_table(path: str, flags: argparse.Namespace) -> Table:
    """`-` is standard input. Every error names the file."""
    is_stdin = path == "-"
    source = "standard input" if is_stdin else path
    suffix = Path(path).suffix.lower()
    is_workbook = suffix in (".xlsx", ".xlsm")
    try:
        if flags.sheet is not None and not is_workbook:
            raise ValueError("--sheet is for xlsx workbooks")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path)
        if is_workbook:
            return _read_text(source, _sheet_as_text(path, flags.sheet), flags, ",")
        descriptor = sys.stdin.fileno() if is_stdin else path
        with open(descriptor, encoding=flags.encoding, closefd=not is_stdin) as file:
            if not is_stdin and Path(path).stat().st_size > _LARGE_BYTES:
                return _read_text(source, file, flags, flags.sep)
            text = io.StringIO(file.read().removeprefix(_BYTE_ORDER_MARK))
            return _read_text(source, text, flags, flags.sep)
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {flags.encoding.upper()} text. "
            "Name its encoding with --encoding, such as cp1252 or utf-16, or unpack it first"
        ) from error
    except (ValueError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{source}: {error}") from error


def _read_parquet(path: str) -> Table:
    require("pyarrow", "parquet")
    frame = pd.read_parquet(Path(path).resolve(strict=True))  # a path, never a URL
    names = list(map(str, frame.columns))
    frame = frame.set_axis(range(len(names)), axis="columns")
    frame = frame.set_axis(range(1, len(frame) + 1), axis="index")
    return Table(path, frame, names, row_word="row")


def _sheet_as_text(path: str, sheet: str | None) -> TextIO:
    """Sheets have titles and gaps just as text files do, so they take the same road."""
    require("openpyxl", "excel")
    with open(path, "rb") as file:
        options = {"header": None, "dtype": object, "na_filter": False, "engine": "openpyxl"}
        cells = pd.read_excel(file, sheet or 0, **options)
    return io.StringIO(cells.to_csv(header=False, index=False), newline=None)


def _read_head(file: TextIO) -> list[str]:
    """The first lines. Those past the end of the file are empty."""
    head = [file.readline().removeprefix(_BYTE_ORDER_MARK)]
    while len(head) < _MOST_HEAD_LINES:
        if len(head) >= _LEAST_HEAD_LINES and sum(map(len, head)) >= _MOST_HEAD_CHARACTERS:
            break
        for _ in range(_LINES_AT_ONCE):
            head.append(file.readline())
    return head


def _read_text(
    source: str, file: TextIO, flags: argparse.Namespace, separator: str | None
) -> Table:
    head = _read_head(file)
    decimal = flags.decimal
    if flags.thousands and not decimal:
        decimal = "," if flags.thousands == "." else "."
    layout = find_layout(head, separator, decimal, flags.header)
    if flags.thousands:
        check_thousands(head, layout, flags.thousands)
    frame = _parse(file, layout, flags)
    for j in range(layout.width, frame.shape[1]):
        surplus = frame.pop(j)  # trailing separators make fields, which must be blank
        for line, cell in surplus.dropna().items():
            if str(cell).strip():
                raise _wrong_width(line, "more", layout)
    frame = _without_blank_lines(frame, file, layout)
    return Table(source, frame, layout.names, layout.decimal, flags.thousands)


def _read_csv(
    file: TextIO, layout: Layout, flags: argparse.Namespace, **options: Any
) -> pd.DataFrame:
    file.seek(0)
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            # Given a path, recent versions of pandas read on all cores.
            file if isinstance(file, io.StringIO) else Path(file.name).resolve(),
            encoding=flags.encoding,
            compression=None,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            skiprows=layout.skipped_records,
            header=None,
            names=range(layout.most_fields),
            decimal=layout.decimal,
            thousands=flags.thousands,
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=layout.is_padded,
            skip_blank_lines=False,
            **_EXACT_FLOATS,
            **options,
        )


def _read_cells(file: TextIO, layout: Layout, flags: argparse.Namespace) -> pd.DataFrame:
    """Every number is the float nearest to what is written."""
    if not flags.thousands:
        return _read_csv(file, layout, flags)
    # With a thousands mark even recent pandas rounds badly, so fractions are read again as text.
    frame = _read_csv(file, layout, flags, low_memory=False)  # one type for a whole column
    fractions = list(frame.select_dtypes("float"))
    if fractions:
        text = _read_csv(file, layout, flags, dtype=dict.fromkeys(fractions, object))
        for j in fractions:
            finite = np.isfinite(frame[j])
            words = text[j][finite].tolist()
            frame.loc[finite, j] = nearest_floats(words, layout.decimal, flags.thousands)
    return frame


def _parse(file: TextIO, layout: Layout, flags: argparse.Namespace) -> pd.DataFrame:
    """A frame with a row for each record, indexed by the line on which that starts."""
    first_line = layout.skipped_lines + 1
    try:
        frame = _read_cells(file, layout, flags)
    except pd.errors.ParserError as error:
        shift = layout.skipped_lines - layout.skipped_records
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _wrong_width(int(found[1]) + shift, "more", layout) from error
        if found := re.search(r"string starting at row (\d+)", str(error)):
            line = int(found[1]) + shift + 1  # here pandas counts from 0
            raise ValueError(f"line {line}: a quote is never closed") from error
        raise
    frame.index = pd.RangeIndex(first_line, first_line + len(frame))
    for _, cells in frame.select_dtypes(exclude="number").items():
        if any("\n" in str(cell) for cell in cells.unique()):  # quoted cells can span lines
            breaks = cells.fillna("").astype(str).str.count("\n").to_numpy(int)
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


def _without_blank_lines(frame: pd.DataFrame, file: TextIO, layout: Layout) -> pd.DataFrame:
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
    file.seek(0)
    for line, text in enumerate(itertools.islice(file, max(wanted, default=0)), 1):
        if line not in wanted:
            continue
        if not text.strip().strip(f' \t"{layout.separator}'):
            is_row = layout.width == 1 or (layout.separator != " " and layout.separator in text)
            if is_row:
                bare.append(line)
            else:
                blank.append(line)
            if not text.strip():
                unmarked.add(line)
        elif layout.separator == " " and len(_CELL_BETWEEN_BLANKS.findall(text)) < layout.width:
            raise _wrong_width(line, "fewer", layout)  # there is no telling which cell is absent
    while bare and bare[-1] == frame.index[-1] and bare[-1] in unmarked:
        frame = frame.iloc[:-1]  # a lone column's gaps are rows, but not those that end the file
        bare.pop()
    if blank:
        frame = frame.drop(index=blank)
    if bare:
        frame = frame.assign(bare=frame.index.isin(bare))
    return frame


def _wrong_width(line: int, how: str, layout: Layout) -> ValueError:
    return ValueError(
        f"line {line} has {how} cells than the table's {layout.width} columns. "
        "Quote text that holds the separator, and write NA for a missing value"
    )
