"""Writing a table as CSV, Parquet or a workbook. Its text stays text in a spreadsheet."""

import functools
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastgd._cli.numerals import form_of
from fastgd._extras import require
from fastgd._files import replacing
from fastgd._text import printable

_ROWS_AT_ONCE = 2**14  # as Python's strings
# How a formula begins: OWASP, "CSV Injection". Some spreadsheets pass over blanks first.
_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]|[\t\r]")
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # other locales split at a semicolon
# Among cells that each stand between NULs. One search spares most columns a call for each cell.
_ANY_FORMULA = re.compile(rf"\0(?:{_FORMULA.pattern})(?!(?<=-)[0-9]+\.?[0-9]*\0)")
_MAY_BE_CONTROLS = re.compile(r"[^\t\n -~]+")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SHEET_ROWS, _SHEET_DIGITS = 2**20, 15  # Excel's limits


class Writer(NamedTuple):
    write: Callable[[pd.DataFrame], None]
    has_types: bool  # whether its format tells numbers from text


def writer_for(path: str | None) -> Writer:
    """None is standard output. A format that cannot be written fails now, before any work."""
    if path is None:
        return Writer(_print_csv, has_types=False)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        require("openpyxl", "excel")
        return Writer(functools.partial(_write_workbook, path), has_types=True)
    if suffix in (".parquet", ".pq"):
        require("pyarrow", "parquet")
        return Writer(functools.partial(_write_parquet, path), has_types=True)
    return Writer(functools.partial(_write_csv, path), has_types=False)


def _print_csv(frame: pd.DataFrame) -> None:
    for piece in _csv_pieces(frame):
        if not piece.replace("\n", "").isprintable():
            piece = _MAY_BE_CONTROLS.sub(lambda found: printable(found[0]), piece)
        sys.stdout.write(piece)


def _write_csv(path: str, frame: pd.DataFrame) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.writelines(_csv_pieces(frame))


def _csv_pieces(frame: pd.DataFrame) -> Iterator[str]:
    yield ",".join(map(_csv_cell, frame.columns)) + "\n"
    for top in range(0, len(frame), _ROWS_AT_ONCE):
        columns = [_csv_cells(cells) for _, cells in frame[top : top + _ROWS_AT_ONCE].items()]
        yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _csv_cells(cells: pd.Series) -> list[str]:
    if cells.dtype == float:
        words = list(map(repr, cells.tolist()))
    else:
        words = _as_text(cells)
        joined = "\0".join(["", *words, ""])
        if _ANY_FORMULA.search(joined) or _NEEDS_QUOTES.search(joined):
            words = list(map(_csv_cell, words))
    for row in np.flatnonzero(cells.isna()).tolist():
        words[row] = '""'  # quoted, since readers pass over blank lines
    return words


def _as_text(cells: pd.Series) -> list[str]:
    return cells.astype("string").to_numpy(object, na_value="").tolist()


def _csv_cell(word: str) -> str:
    """A spreadsheet takes a cell that begins with an apostrophe for text."""
    if _FORMULA.match(word) and not _is_harmless(word.strip(" ")):
        word = f"'{word}"
    if _NEEDS_QUOTES.search(word):
        word = '"' + word.replace('"', '""') + '"'
    return word


def _is_harmless(word: str) -> bool:
    """A signed number or amount, or a lone dash. With a unit, as in `-5 kg`, it is a formula."""
    if word == "-":
        return True
    form = form_of(word) if word.isprintable() else None
    return form is not None and not form.is_worded


def _write_parquet(path: str, frame: pd.DataFrame) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        frame.to_parquet(file, index=False)


def _write_workbook(path: str, frame: pd.DataFrame) -> None:
    if len(frame) >= _SHEET_ROWS:
        raise ValueError(
            f"cannot write {path}: a sheet has room for {_SHEET_ROWS - 1:,} rows, not "
            f"{len(frame):,}. Give --output a name that ends in .csv"
        )
    openpyxl = require("openpyxl", "excel")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, _NOT_IN_XML.sub(_escape, value))
        cell.data_type = "s"  # openpyxl would make a formula of `=1+1`
        return cell

    sheet.append(list(map(as_cell, frame.columns)))
    for row in zip(*(_sheet_values(cells) for _, cells in frame.items()), strict=True):
        sheet.append(list(map(as_cell, row)))
    with replacing(path) as temporary:
        book.save(temporary)


def _escape(found: re.Match[str]) -> str:
    """As workbooks spell a character that XML forbids."""
    return f"_x{ord(found[0]):04X}_"


def _sheet_values(cells: pd.Series) -> list[Any]:
    """A gap is an empty text, so that a last row without values is still a row."""
    is_number = cells.dtype.kind in "bf" and not (cells.abs() == math.inf).any()
    is_short = cells.dtype.kind in "iu" and not (cells.abs() >= 10**_SHEET_DIGITS).any()
    is_date = cells.dtype.kind == "M" and cells.dt.tz is None
    if is_number or is_short or is_date:
        return cells.astype(object).where(cells.notna(), "").tolist()
    return _as_text(cells)
