"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from typing import NamedTuple

from fastgd._cli.head import Row, cells_in, numeric_columns, split_rows, usual_width
from fastgd._cli.header import find_header, given_header, refuse_second_table
from fastgd._cli.numerals import Marks, form_of
from fastgd._cli.separator import find_separator

_HUNDREDS = re.compile(r"-?[1-9]\d\d")
_ROUND_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d\d0")


class Layout(NamedTuple):
    separator: str  # a space stands for any run of blanks
    marks: Marks
    names: list[str] | None
    skipped_lines: int  # above the data
    skipped_records: int  # fewer, if quoted cells span lines
    is_padded: bool  # spaces follow the separators
    width: int
    has_numbers: bool
    most_fields: int  # trailing separators make more fields than columns


def find_layout(lines: list[str], separator: str | None, header_line: int | None) -> Layout:
    """Whatever is given is taken as it is; `header_line` 0 means that there is no header."""
    if "\0" in lines[0]:
        raise UnicodeError
    titles = max((header_line or 1) - 1, 0)
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))  # for wide tables
    separator = separator or find_separator(lines[titles:])
    all_rows, most_fields = split_rows(lines, separator)
    rows = [row for row in all_rows if row.line > titles]
    if not all_rows:
        raise ValueError("it is empty")
    if header_line and (not rows or rows[0].line != header_line):
        raise ValueError(f"--header {header_line} names a line that is empty")
    refuse_second_table(rows)
    numeric = numeric_columns(rows)
    if header_line is None:
        header, first_line = find_header(rows, numeric)
    else:
        header, first_line = given_header(rows, numeric, header_line)
    data = [row for row in rows if row.line >= first_line]
    if not data:
        raise ValueError("it has no rows below the column names")
    names = None
    width = usual_width(data)
    if header is not None:
        names = _fitting_names(header, data, numeric, separator)
        width = len(names)
    elif separator != " ":
        width = max(width, len(data[0].cells))
    skipped_lines = first_line - 1
    breaks = sum(row.next_line - row.line - 1 for row in all_rows if row.line < first_line)
    return Layout(
        separator=separator,
        marks=_find_marks(data, numeric, separator),
        names=names,
        skipped_lines=skipped_lines,
        skipped_records=skipped_lines - breaks,
        is_padded=any(f"{separator} " in line or line.startswith(" ") for line in lines),
        width=width,
        has_numbers=bool(numeric),
        most_fields=max(most_fields, width),
    )


def _find_marks(rows: list[Row], numeric: list[int], separator: str) -> Marks:
    """The file has a decimal mark if all the numbers that show one agree."""
    forms = (form_of(cell) for row in rows for cell in cells_in(row, numeric))
    shown = {form.decimals for form in forms if form and len(form.decimals) == 1}
    decimal = next(iter(shown)) if len(shown) == 1 else None
    has_grouped = not shown and any(_looks_grouped(rows, j) for j in numeric)
    return Marks(decimal, doubts_point=separator == ";" or "," in shown or has_grouped)


def _looks_grouped(rows: list[Row], j: int) -> bool:
    """Whatever wrote 1.7 as `1.700` would have written 960 as `960.000`."""
    cells = [cell for row in rows for cell in cells_in(row, [j])]
    return any(map(_HUNDREDS.fullmatch, cells)) and any(map(_ROUND_THOUSANDS.fullmatch, cells))


def _fitting_names(header: Row, data: list[Row], numeric: list[int], separator: str) -> list[str]:
    """A name for each column, which may be empty. The header must fit the data."""
    names = header.cells
    width = usual_width(data)
    may_have_index = 0 not in numeric or _counts_up([row.cells[0] for row in data])
    if len(names) == width - 1 and names[0] and may_have_index:
        names = ["", *names]  # R and pandas write no name above the row index
    if len(names) < width or (separator == " " and len(names) > width):
        cure = "Quote names that hold spaces" if len(names) > width else "Name each column"
        raise ValueError(
            f"line {header.line} has {len(names)} names for {width} columns. "
            f"{cure}, or use --header LINE or --no-header"
        )
    if separator == "\t" and _are_misaligned(names, data):
        raise ValueError(
            "its names and columns do not line up. If tabs only align them, use --sep space"
        )
    return names


def _counts_up(labels: list[str]) -> bool:
    """From 0, as pandas labels rows, or from 1, as R does."""
    numbers = [str(k) for k in range(len(labels) + 1)]
    return labels in (numbers[:-1], numbers[1:])


def _are_misaligned(names: list[str], data: list[Row]) -> bool:
    """Whether some column has values but no name, and another a name but no values."""
    filled = {j for row in data for j, cell in enumerate(row.cells) if cell}
    first = min(filled)  # it may be a row index, which needs no name
    has_unnamed = any(j in filled and j > first and not name for j, name in enumerate(names))
    has_unused = any(j not in filled and name for j, name in enumerate(names))
    return has_unnamed and has_unused
