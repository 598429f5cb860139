"""Reading a file, of any supported kind, into a `Table`."""

import argparse
import collections
import csv
import io
import itertools
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from fastgd._cli.layout import MISSING, Layout, find_layout
from fastgd._cli.table import Table
from fastgd._extras import require

_HEAD_LINES, _HEAD_CHARACTERS = 400, 2**17
_PIECE_CHARACTERS = 2**22


def read_table(path: str, flags: argparse.Namespace) -> Table:
    """`-` is standard input. Every error names the file."""
    source, suffix = "standard input" if path == "-" else path, Path(path).suffix.lower()
    is_workbook = suffix in (".xlsx", ".xlsm")
    try:
        if flags.sheet is not None and not is_workbook:
            raise ValueError("--sheet is for xlsx workbooks")
        if suffix in (".parquet", ".pq"):
            require("pyarrow", "parquet")
            frame = pd.read_parquet(Path(path).resolve(strict=True))  # a path, never a URL
            names = list(map(str, frame.columns))
            frame = frame.set_axis(range(len(names)), axis=1).set_axis(range(1, len(frame) + 1))
            return Table(source, frame, names, row_word="row")
        if is_workbook:
            return _read_text(source, _sheet_as_text(path, flags.sheet), flags, ",")
        with open(
            sys.stdin.fileno() if path == "-" else path,
            encoding=flags.encoding,
            closefd=path != "-",
        ) as file:
            return _read_text(source, file, flags, flags.sep)
    except UnicodeError as error:
        raise ValueError(
            f"{source} is not {flags.encoding.upper()} text. "
            "Name its encoding with --encoding, such as cp1252 or utf-16"
        ) from error
    except (ValueError, KeyError, SyntaxError, csv.Error, zipfile.BadZipFile) as error:
        raise ValueError(f"{source}: {error}") from error


def _sheet_as_text(path: str, sheet: str | None) -> TextIO:
    """Sheets have titles and gaps just as text files do, so they take the same road."""
    require("openpyxl", "excel")
    with open(path, "rb") as file:
        cells = pd.read_excel(
            file, sheet or 0, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    return io.StringIO(cells.to_csv(header=False, index=False), newline=None)


def _read_text(
    source: str, file: TextIO, flags: argparse.Namespace, separator: str | None
) -> Table:
    head = [file.readline().removeprefix("\ufeff"), *itertools.islice(file, 30)]
    head += file.readlines(_HEAD_CHARACTERS)
    decimal = flags.decimal or (flags.thousands and ("," if flags.thousands == "." else "."))
    layout = find_layout(head[:_HEAD_LINES], separator, decimal, flags.header)
    # pandas parses without the GIL, so pieces of a large file go to all cores.
    workers, frames = os.cpu_count() or 1, []
    waiting: collections.deque[Future[pd.DataFrame]] = collections.deque()
    with ThreadPoolExecutor(workers) as pool:
        line = layout.first_line
        for text in _pieces("".join(head[line - 1 :]), file):
            waiting.append(pool.submit(_parse, text, line, layout, flags.thousands))
            line += text.count("\n")
            if len(waiting) > workers:
                frames.append(waiting.popleft().result())
        frames += [future.result() for future in waiting]
    return Table(source, pd.concat(frames), layout.names, layout.decimal, flags.thousands)


def _pieces(text: str, file: TextIO) -> Iterator[str]:
    """Whole lines, never cut inside quotes."""
    while text := text + file.read(_PIECE_CHARACTERS):
        lines = [text, file.readline()]
        quotes = text.count('"') + lines[-1].count('"') if '"' in text or '"' in lines[-1] else 0
        while quotes % 2 and lines[-1]:
            lines.append(file.readline())
            quotes += lines[-1].count('"')
        yield "".join(lines)
        text = ""


def _parse(text: str, first_line: int, layout: Layout, thousands: str | None) -> pd.DataFrame:
    """A frame whose index is each row's line, and whose column `bare` marks rows of bare separators."""
    fields = layout.most_fields + 1
    # A full first row stops pandas from taking a long one's first cells for an index.
    padded = (layout.separator.join(["NA"] * fields) + "\n" + text).encode()
    try:
        frame = pd.read_csv(
            io.BytesIO(padded),
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            decimal=layout.decimal,
            thousands=thousands,
            na_values=MISSING,
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        ).iloc[1:]
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+), saw", str(error)):
            raise _wrong_width(first_line + int(found[1]) - 2, "more", layout) from error
        if found := re.search(r"string starting at row (\d+)", str(error)):
            raise ValueError(
                f"line {first_line + int(found[1]) - 1}: a quote is never closed"
            ) from error
        raise
    lines = np.ones(len(frame), int)
    if '"' in text and text.count("\n") + (text[-1] != "\n") > len(frame):  # some cells span lines
        for _, cells in frame.select_dtypes(exclude="number").items():
            lines += cells.fillna("").astype(str).str.count("\n").to_numpy(int)
    frame.index = first_line + np.cumsum(lines) - lines
    for j in range(layout.width, fields):
        for line, cell in frame[j].dropna().items():
            if str(cell).strip():
                raise _wrong_width(line, "more", layout)
    return _without_blank_lines(frame.iloc[:, : layout.width], text, first_line, layout)


def _without_blank_lines(
    frame: pd.DataFrame, text: str, first_line: int, layout: Layout
) -> pd.DataFrame:
    """pandas reads a blank line, bare separators, a short row and `NA,NA` all alike."""
    short = frame.index[frame[layout.width - 1].isna()]
    lines = text.split("\n") if len(short) else []
    blank, bare = [], []
    for line in short:
        content = lines[line - first_line].strip()
        if not content.strip(f' \t"{layout.separator}'):
            is_row = layout.width == 1 or (
                layout.separator != " " and layout.separator in lines[line - first_line]
            )
            (bare if is_row else blank).append(line)
        elif layout.separator == " " and len(re.findall(r'"[^"]*"|\S+', content)) < layout.width:
            raise _wrong_width(line, "fewer", layout)  # there is no telling which cell is absent
    frame = frame.drop(index=blank) if blank else frame
    return frame.assign(bare=frame.index.isin(bare))


def _wrong_width(line: int, how: str, layout: Layout) -> ValueError:
    return ValueError(
        f"line {line} has {how} cells than the table's {layout.width} columns. "
        "Quote text that holds the separator, and write NA for a missing value"
    )
