"""Reading a file, of any supported kind, into a `Table`."""

import argparse
import base64
import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import pandas as pd

from fastgd._cli.column import untyped_columns
from fastgd._cli.delimited import Text, decoded, read_head, read_text
from fastgd._cli.layout import find_layout
from fastgd._cli.numerals import OTHER_MARK, Marks, form_of
from fastgd._cli.table import Table
from fastgd._extras import require

# 4 MiB. A smaller file is cheap to hold as text; pandas reads a larger one faster from its path.
_LARGE_BYTES = 2**22
_WORKBOOK_ENGINES = {".xlsx": "openpyxl", ".xlsm": "openpyxl", ".xls": "xlrd"}
_DAMAGE = (EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def _open_zip(file: Path) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        # macOS adds a folder of its own to each archive.
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files, not one. Unpack the one to be read")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def read_table(path: str, flags: argparse.Namespace) -> Table:
    """`-` is standard input. Every error names the file."""
    source = "standard input" if path == "-" else path
    suffix = Path(path).suffix.lower()
    try:
        if suffix in _WORKBOOK_ENGINES:
            return _read_workbook(path, _WORKBOOK_ENGINES[suffix], flags)
        if flags.sheet is not None and not _has_workbook(flags):
            raise ValueError("--sheet is for workbooks")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, flags)
        text = _load_text(path, flags.encoding)
        layout = find_layout(read_head(text, flags.header), flags.sep, flags.header)
        if flags.command == "fit" and layout.width == 1 and not layout.has_numbers:
            raise ValueError(
                "it has one column of text. If it has more, name the separator with --sep"
            )
        layout = layout._replace(marks=_given_marks(flags) or layout.marks)
        return read_text(source, text, layout)
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {flags.encoding.upper()} text. If it is text, "
            "name its encoding with --encoding, such as cp1252, utf-16 or utf-16-le"
        ) from error
    except (ValueError, KeyError, SyntaxError, csv.Error, *_DAMAGE) as error:
        raise ValueError(f"{source}: {error}") from error


def _has_workbook(flags: argparse.Namespace) -> bool:
    """The flags serve a validation file too, which may be of another kind."""
    paths = flags.file, getattr(flags, "validation", None) or ""
    return any(Path(path).suffix.lower() in _WORKBOOK_ENGINES for path in paths)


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
    # pandas hides a named index, such as the keys of groups. The file has its columns last.
    keys = [name for name in frame.index.names if name is not None and name not in frame]
    if keys:
        frame = frame.reset_index(keys)[[*frame.columns, *keys]]
    # Arrow gives back a dictionary of numbers as plain numbers, but keeps the writer's types.
    facts = require("pyarrow.parquet", "parquet").read_metadata(file) if file.is_file() else None
    if schema := facts and (facts.metadata or {}).get(b"ARROW:schema"):
        fields = arrow.ipc.read_schema(arrow.py_buffer(base64.b64decode(schema)))
        typed = {field.name for field in fields if arrow.types.is_dictionary(field.type)}
        frame = frame.astype({name: "category" for name in frame if str(name) in typed})
    names = list(map(str, frame.columns))
    frame = frame.set_axis(range(len(names)), axis="columns")
    frame = frame.set_axis(range(1, len(frame) + 1), axis="index")
    for j in untyped_columns(frame):  # such as lists, which cannot be compared
        frame[j] = frame[j].map(str, na_action="ignore")
    marks = _given_marks(flags) or Marks()
    return Table(path, frame, names, marks, row_word="row", key_count=len(keys))


def _read_workbook(path: str, engine: str, flags: argparse.Namespace) -> Table:
    """Sheets have titles and gaps just as text files do, so they take the same road."""
    library = require(engine, "excel")
    quiet = {}
    damage: tuple[type[Exception], ...] = ()
    if engine == "xlrd":
        quiet["logfile"] = io.StringIO()  # or it writes among the results
        damage = (library.XLRDError, library.compdoc.CompDocError, IndexError, TypeError)
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):  # on styles
        try:
            book = pd.ExcelFile(file, engine, engine_kwargs=quiet)
            cells = book.parse(flags.sheet or 0, header=None, dtype=object, na_filter=False)
        except damage as error:
            raise ValueError(f"it is not an xls workbook that can be read ({error})") from error
    marks = _given_marks(flags) or Marks()
    words = cells.apply(_spelled, decimal=marks.decimal or ".")
    text = decoded(words.to_csv(header=False, index=False).encode(), "utf-8")
    has_numbers = any(map(form_of, words.to_numpy().flat))
    if flags.command == "fit" and not has_numbers and not flags.sheet and book.sheet_names[1:]:
        others = " or ".join(map(repr, book.sheet_names[1:]))
        raise ValueError(f"its first sheet has no numbers. Name another with --sheet: {others}")
    layout = find_layout(read_head(text, flags.header), ",", flags.header)
    return read_text(path, text, layout._replace(marks=marks))


def _spelled(cells: pd.Series, decimal: str) -> pd.Series:
    """Among numbers typed as text, a last zero keeps a true 1.234 from passing for thousands."""
    is_mixed = any(isinstance(cell, str) and "," in cell and form_of(cell) for cell in cells)

    def spell(cell: object) -> str:
        if isinstance(cell, datetime):  # a workbook gives each date a time
            return str(cell).removesuffix(" 00:00:00")
        if not isinstance(cell, float):
            return str(cell)
        word = str(cell) + "0" * bool(is_mixed and re.search(r"\.\d{3}$", str(cell)))
        return word.replace(".", decimal)

    return cells.map(spell)


def _load_text(path: str, encoding: str) -> Text:
    if path == "-":
        return decoded(sys.stdin.buffer.read(), encoding)
    file = Path(path).absolute()  # so that pandas cannot take it for a URL
    if file.suffix.lower() in _UNPACKERS:
        return decoded(_unpack(file), encoding)
    if Path(path).stat().st_size > _LARGE_BYTES:
        return Text(file, encoding)
    return decoded(file.read_bytes(), encoding)


def _unpack(file: Path) -> bytes:
    try:
        with _UNPACKERS[file.suffix.lower()](file) as unpacked:
            return unpacked.read()
    except (OSError, RuntimeError, *_DAMAGE) as error:  # a RuntimeError asks for a password
        raise ValueError(
            f"it cannot be unpacked: {getattr(error, 'strerror', 0) or error}"
        ) from error
