"""Reading a file, of any supported kind, into a `Table`."""

import argparse
import base64
import csv
import functools
import io
import itertools
import lzma
import math
import re
import sys
import tarfile
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from fastgd._cli.column import rows_holding
from fastgd._cli.layout import Layout, count_numbers, find_layout
from fastgd._cli.numerals import GAPS, OTHER_MARK, Marks
from fastgd._cli.table import Table, words_alone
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
_NO_MARK = "\x01"  # as pandas' decimal mark, it leaves every fraction as text
_WORKBOOK_ENGINES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip", ".tar")
_DAMAGE = (EOFError, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, zlib.error)


class _Text(NamedTuple):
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


def read_table(path: str, flags: argparse.Namespace) -> Table:
    """`-` is standard input. Every error names the file."""
    source = "standard input" if path == "-" else path
    suffix = Path(path).suffix.lower()
    try:
        if suffix in _WORKBOOK_ENGINES:
            return _read_workbook(path, _WORKBOOK_ENGINES[suffix], flags)
        if flags.sheet is not None:
            raise ValueError("--sheet is for workbooks")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, flags)
        text = _load_text(path, flags.encoding)
        layout = find_layout(_read_head(text, flags.header), flags.sep, flags.header)
        if flags.command == "fit" and layout.width == 1 and not layout.has_numbers:
            raise ValueError("it has one column of text. Name its separator with --sep")
        return _read_text(source, text, layout, flags)
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {flags.encoding.upper()} text. If it is text, "
            "name its encoding with --encoding, such as cp1252, utf-16 or utf-16-le"
        ) from error
    except (ValueError, KeyError, SyntaxError, csv.Error, *_DAMAGE) as error:
        raise ValueError(f"{source}: {error}") from error


def _given_marks(flags: argparse.Namespace) -> Marks | None:
    if not flags.decimal and not flags.thousands:
        return None
    if flags.decimal == flags.thousands:
        raise ValueError("--decimal and --thousands name the same mark")
    decimal = flags.decimal or OTHER_MARK.get(flags.thousands, ".")
    return Marks(decimal, is_given=True, thousands=flags.thousands)


def _read_parquet(path: str, flags: argparse.Namespace) -> Table:
    arrow = require("pyarrow", "parquet")
    file = Path(path).resolve(strict=True)  # a path, never a URL
    frame = pd.read_parquet(file)
    # Arrow gives back a dictionary of numbers as plain numbers, but keeps the writer's types.
    facts = require("pyarrow.parquet", "parquet").read_metadata(file) if file.is_file() else None
    if schema := facts and (facts.metadata or {}).get(b"ARROW:schema"):
        fields = arrow.ipc.read_schema(arrow.py_buffer(base64.b64decode(schema)))
        typed = {field.name for field in fields if arrow.types.is_dictionary(field.type)}
        frame = frame.astype({name: "category" for name in frame if str(name) in typed})
    names = list(map(str, frame.columns))
    frame = frame.set_axis(range(len(names)), axis="columns")
    frame = frame.set_axis(range(1, len(frame) + 1), axis="index")
    for j in _untyped_columns(frame):  # such as lists, which cannot be compared
        frame[j] = frame[j].map(str, na_action="ignore")
    return Table(path, frame, names, flags, _given_marks(flags) or Marks(), row_word="row")


def _untyped_columns(frame: pd.DataFrame) -> list[int]:
    """Those of Python objects that are not all of one plain type."""
    objects = frame.dtypes.index[frame.dtypes.map(pd.api.types.is_object_dtype).astype(bool)]
    return [j for j in objects if pd.api.types.infer_dtype(frame[j]).startswith(("mixed", "unk"))]


def _read_workbook(path: str, engine: str, flags: argparse.Namespace) -> Table:
    """Sheets have titles and gaps just as text files do, so they take the same road."""
    library = require(engine, "excel")
    options: dict[str, Any] = {"header": None, "dtype": object, "na_filter": False}
    damage: tuple[type[Exception], ...] = ()
    if engine == "xlrd":
        options["engine_kwargs"] = {"logfile": io.StringIO()}  # or it writes among the results
        damage = (library.XLRDError, library.compdoc.CompDocError, IndexError, TypeError)
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # on styles
        try:
            cells = pd.read_excel(file, flags.sheet or 0, engine=engine, **options)
        except damage as error:
            raise ValueError(f"it is not an xls workbook that can be read ({error})") from error
    marks = _given_marks(flags) or Marks()
    decimal = marks.decimal or "."

    def spelled(cell: object) -> object:
        """A last zero keeps a number such as 1.234 from being taken for thousands."""
        if isinstance(cell, float) and math.isfinite(cell):
            return re.sub(r"\.\d{3}$", r"\g<0>0", repr(cell)).replace(".", decimal)
        return str(cell)

    text = _as_text(cells.map(spelled).to_csv(header=False, index=False).encode(), "utf-8")
    layout = find_layout(_read_head(text, flags.header), ",", flags.header)
    return _read_text(path, text, layout._replace(marks=marks), flags)


def _load_text(path: str, encoding: str) -> _Text:
    if path == "-":
        return _as_text(sys.stdin.buffer.read(), encoding)
    file = Path(path).absolute()  # a path, never a URL
    if file.suffix.lower() in _COMPRESSED:
        return _as_text(_unpack(file), encoding)
    if Path(path).stat().st_size > _LARGE_BYTES:
        return _Text(file, encoding)
    return _as_text(file.read_bytes(), encoding)


def _unpack(file: Path) -> bytes:
    """By its suffix, as pandas would."""
    try:
        with get_handle(file, "rb", compression="infer", is_text=False) as unpacked:
            return unpacked.handle.read()
    except (OSError, *_DAMAGE) as error:
        raise ValueError(
            f"it cannot be unpacked: {getattr(error, 'strerror', 0) or error}"
        ) from error


def _as_text(content: bytes, encoding: str) -> _Text:
    with _Text(content, encoding).open() as file:  # this gives every line the same ending
        return _Text(file.read().removeprefix(_BYTE_ORDER_MARK).encode())


def _read_head(text: _Text, header_line: int | None) -> list[str]:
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


def _read_text(source: str, text: _Text, layout: Layout, flags: argparse.Namespace) -> Table:
    layout = layout._replace(marks=_given_marks(flags) or layout.marks)
    frame = _parse(text, layout)
    lines = frame.index
    for j in range(layout.width, frame.shape[1]):
        surplus = frame.pop(j)  # trailing separators make fields, which must be blank
        for line, cell in surplus.dropna().items():
            if str(cell).strip():
                raise _wrong_width(line, "more", text, layout)

    @functools.cache
    def read_again(*columns: int) -> pd.DataFrame:
        cells = _read_csv(text, layout, dtype=dict.fromkeys(columns, str))
        return cells[list(columns)].set_axis(lines)

    @functools.cache
    def likely_codes() -> list[int]:
        numbers = frame.select_dtypes("number")
        return numbers.columns[(numbers.fillna(0) % 1 == 0).all()].tolist()

    def as_written(j: int) -> pd.Series:
        """Where one column of whole numbers is wanted, others may be: one reading serves all."""
        return read_again(*(likely_codes() if j in likely_codes() else [j]))[j]

    def as_text(columns: list[int]) -> pd.DataFrame:
        cells = _read_csv(text, layout, dtype=dict.fromkeys(columns, str), na_filter=False)
        return cells.set_axis(lines)

    rows = _without_blank_lines(frame, text, layout)
    return Table(source, rows, layout.names, flags, layout.marks, "line", as_written, as_text)


def _read_csv(text: _Text, layout: Layout, **options: Any) -> pd.DataFrame:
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
            na_values=GAPS,
            keep_default_na=False,
            skipinitialspace=layout.is_padded,
            skip_blank_lines=False,
            **_EXACT_FLOATS,
            **options,
        )


def _read_cells(text: _Text, layout: Layout) -> pd.DataFrame:
    """pandas types a long column piece by piece. Where the pieces differ, all become text."""
    frame = _read_csv(text, layout)
    if mixed := _untyped_columns(frame):
        return _read_csv(text, layout, dtype=dict.fromkeys(mixed, str))
    return frame


def _parse(text: _Text, layout: Layout) -> pd.DataFrame:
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


def _without_blank_lines(frame: pd.DataFrame, source: _Text, layout: Layout) -> pd.DataFrame:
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


def _wrong_width(line: int, how: str, text: _Text, layout: Layout) -> ValueError:
    separator = None if layout.separator == " " else layout.separator
    cells = [cell.strip(' "\n') for cell in text.lines({line}).get(line, "").split(separator)]
    if layout.has_numbers and not count_numbers(cells):
        return ValueError(words_alone(f"line {line}"))
    cure = "Quote text that holds the separator" if how == "more" else "Write NA in each gap"
    return ValueError(
        f"line {line} has {how} cells than the table's {layout.width} columns. {cure}"
    )
