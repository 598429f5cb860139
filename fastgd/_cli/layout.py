"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from collections import Counter
from typing import NamedTuple

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"}
)
# A number, or what was meant as one: "1,234.5", "(3)", "$5", "12 kg". Not a date or a code.
NUMBER_LIKE = re.compile(
    r"[-+(<>~$€£\u2212]{0,2} ?(?:\d+(?:\.\d*|,\d+)?|[.,]\d+"
    r"|\d{1,3}(?:[.,'\u00a0\u202f ]\d{3})+(?:[.,]\d+)?)"
    r"(?:[eE][-+]?\d+)?(?:[-)%€]|\s[^\s\d]{1,4})?"
)
_YEAR = re.compile(r"(?:19|20)\d\d")
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\d*[.,]\d+)(?:[eE][-+]?\d+)?")


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]  # without trailing empty ones


class Layout(NamedTuple):
    separator: str  # a space stands for any run of blanks
    decimal: str
    names: list[str] | None
    skipped_lines: int  # above the data
    skipped_records: int  # fewer, if quoted cells span lines
    is_padded: bool  # spaces follow the separators
    width: int
    most_fields: int  # trailing separators make more fields than columns


def _rows(lines: list[str], separator: str) -> tuple[list[Row], int]:
    """The rows that are not empty, and the most fields in any."""
    lines = [line.lstrip("#") if line.startswith("# ") else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line, most = [], 1, 0
    for fields in reader:
        cells, most = [field.strip(" \t\u00a0") for field in fields], max(most, len(fields))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells))
        line = reader.line_num + 1
    return rows, most


def _numeric_columns(rows: list[Row], pattern: re.Pattern[str] = NUMBER_LIKE) -> list[int]:
    """Judged on the later rows, which are past any title."""
    numbers: Counter[int] = Counter()
    for row in rows[len(rows) // 2 :]:
        for j, cell in enumerate(row.cells):
            if cell not in MISSING:
                numbers[j] += 2 if pattern.fullmatch(cell) else -1
    return sorted(j for j, count in numbers.items() if count > 0)


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row.cells) for row in reversed(rows[len(rows) // 2 :])).most_common(1)[0][0]


def _find_separator(lines: list[str]) -> str:
    """The one that yields numbers. Commas and spaces also occur inside cells, so they come last."""

    def merit(separator: str) -> tuple[float, ...]:
        rows, most_fields = _rows(lines, separator)
        if not rows:
            return (-1,)
        numeric = len(_numeric_columns(rows, _PLAIN if separator == " " else NUMBER_LIKE))
        is_rare = separator not in ", " and most_fields > 1
        return min(numeric, 2), is_rare, numeric / _usual_width(rows)

    return max(",\t;| ", key=merit)


def _find_decimal(rows: list[Row], separator: str) -> str:
    cells = [(row.line, cell) for row in rows for cell in row.cells if NUMBER_LIKE.fullmatch(cell)]
    sure = {".": 0, ",": 0}
    doubtful: dict[str, tuple[int, str]] = {}
    for line, cell in cells:
        if last := re.search(r"([.,])\d+[^.,]*$", cell):
            if re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,]\d{3})+", cell) and not (
                "," in cell and "." in cell
            ):
                doubtful.setdefault(last[1], (line, cell))
            else:
                sure[last[1]] += 1
    if any(sure.values()):
        return max(sure, key=sure.__getitem__)
    for mark, (line, cell) in doubtful.items():
        if mark == "," or separator == ";":
            raise ValueError(
                f"line {line}: {cell!r} could be a fraction or thousands. "
                f"Say which with --decimal '{mark}' or --thousands '{mark}'"
            )
    return "."


def _is_numbering(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whether a row of rising whole numbers, such as years, is unlike those below it."""
    places = [j for j in numeric if j < len(row.cells) and row.cells[j]]
    if len(places) < 2 or not all(row.cells[j].isdecimal() for j in places):
        return False
    values = [int(row.cells[j]) for j in places]
    under = [other.cells[j] for other in below for j in places if j < len(other.cells)]
    if values != sorted(set(values)) or not under:
        return False
    if values == list(range(len(values))) and (len(values) > 3 or not row.cells[0]):
        return True
    if all(_YEAR.fullmatch(row.cells[j]) for j in places):
        return 2 * sum(bool(_YEAR.fullmatch(cell)) for cell in under) < len(under)
    return not any(map(str.isdecimal, under))


def _find_header(rows: list[Row], numeric: list[int]) -> tuple[Row | None, int]:
    """The row of names if there is one, and the line on which the data starts."""

    def count(row: Row) -> tuple[int, int]:
        cells = [
            row.cells[j] for j in numeric if j < len(row.cells) and row.cells[j] not in MISSING
        ]
        numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells)
        return numbers, len(cells) - numbers

    def doubt(row: Row) -> ValueError:
        return ValueError(
            f"line {row.line} could be column names or data. "
            f"Say which with --header {row.line} or --no-header"
        )

    is_data = (numbers >= min(len(numeric), 2) and not words for numbers, words in map(count, rows))
    start = next((at for at, clean in enumerate(is_data) if clean), len(rows))
    is_wide = _usual_width(rows) > 1
    # A lone word above several columns is a title.
    above = [row for row in rows[:start] if len(row.cells) > is_wide or not count(row)[1]]
    worded = [row for row in above if count(row)[1] and not count(row)[0]]
    if not worded:
        if mixed := [row for row in above if count(row)[1]]:
            raise doubt(mixed[-1])
        first = next((row for row in above if len(row.cells) > is_wide or any(count(row))), None)
        first = first or rows[min(start, len(rows) - 1)]
        if _is_numbering(first, rows[start + 1 :], numeric):
            if first.cells[0]:
                raise doubt(first)
            return first, first.line + 1  # an index and numbered columns, as pandas writes them
        return None, 1 if first is rows[0] else first.line
    header = max(reversed(worded), key=lambda row: count(row)[1])
    upper = rows[max(rows.index(header) - 1, 0)]
    # Across a gap, two words are more likely a note such as "Author, name" than column names.
    is_rival = upper is not header and (upper.line == header.line - 1 or len(header.cells) > 2)
    if is_rival and (count(upper), len(upper.cells)) == (count(header), len(header.cells)):
        raise ValueError(
            f"line {header.line} and the row above it both look like column names. "
            "Say which with --header LINE"
        )
    return header, header.line + 1 + sum(cell.count("\n") for cell in header.cells)


def _given_header(rows: list[Row], numeric: list[int], line: int) -> tuple[Row | None, int]:
    """Rows of words between the names and the first number, such as units, are passed over."""
    header = next((row for row in rows if row.line == line), None)
    if line and header is None:
        raise ValueError(f"--header {line} names a line that is empty or not near the top")
    for row in rows:
        cells = [row.cells[j] for j in numeric if j < len(row.cells)]
        has_data = any(map(NUMBER_LIKE.fullmatch, cells)) or (cells and MISSING.issuperset(cells))
        if row.line > line and has_data:
            return header, row.line
    return header, line + 1


def find_layout(
    lines: list[str], separator: str | None, decimal: str | None, header_line: int | None
) -> Layout:
    """Whatever is given is taken as it is; `header_line` 0 means that there is no header."""
    separator = separator or _find_separator(lines)
    rows, most_fields = _rows(lines, separator)
    if not rows:
        raise ValueError("it is empty")
    if not (numeric := _numeric_columns(rows)):
        if "\0" in lines[0]:
            raise ValueError(
                "it is not UTF-8 text. Name its encoding with --encoding, such as utf-16-le"
            )
        raise ValueError("it has no rows of numbers. If it does, name the separator with --sep")
    header, first_line = (
        _find_header(rows, numeric)
        if header_line is None
        else _given_header(rows, numeric, header_line)
    )
    data = [row for row in rows if row.line >= first_line]
    if not data:
        raise ValueError("it has no rows below the column names")
    names, width = None, _usual_width(data)
    if header is None and separator != " ":
        width = max(width, len(data[0].cells))
    elif header is not None:
        names = header.cells
        labels = [row.cells[0] for row in data]
        if len(names) == width - 1 and names[0] and (0 not in numeric or _counts_up(labels)):
            names = ["", *names]  # R and pandas write no name above the row index
        if len(names) < width or (separator == " " and len(names) > width):
            raise ValueError(
                f"line {header.line} has {len(names)} names for {width} columns. "
                "Quote names that hold spaces, or use --sep, --header LINE or --no-header"
            )
        width = len(names)
        filled = {j for row in data for j, cell in enumerate(row.cells) if cell}
        unnamed, unused = (
            (j for j in filled if j > min(filled) and j < width and not names[j]),
            set(range(width)) - filled,
        )
        if separator == "\t" and any(unnamed) and any(names[j] for j in unused):
            raise ValueError(
                "its names and columns do not line up. If tabs only align them, use --sep space"
            )
    decimal = decimal or _find_decimal(data, separator)
    breaks = sum(cell.count("\n") for row in rows if row.line < first_line for cell in row.cells)
    return Layout(
        separator,
        decimal,
        names,
        first_line - 1,
        first_line - 1 - breaks,
        any(f"{separator} " in line or line[:1] == " " for line in lines),
        width,
        max(most_fields, width),
    )


def _counts_up(labels: list[str]) -> bool:
    return labels in ([str(first + k) for k in range(len(labels))] for first in (0, 1))


def check_thousands(lines: list[str], layout: Layout, mark: str) -> None:
    """pandas drops the mark wherever it stands, which would turn `1,5` into 15."""
    misplaced = re.compile(rf"[-+]?\d+{re.escape(mark)}(?:\d{{1,2}}|\d{{4,}})")
    for row in _rows(lines, layout.separator)[0]:
        for cell in filter(
            misplaced.fullmatch, row.cells if row.line > layout.skipped_lines else ()
        ):
            raise ValueError(f"line {row.line}: in {cell!r}, {mark!r} does not mark thousands")
