"""Working out, from its first lines, how a text table is laid out."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import median_high
from typing import NamedTuple

from fastgd._cli.numerals import GAPS_AMONG_NUMBERS, Marks, form_of, shown_decimals

_YEAR = re.compile(r"(?:19|20)\d\d")
_QUOTED = re.compile(r'"[^"]*"')
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\d*[.,]\d+)(?:[eE][-+]?\d+)?")

_SEPARATORS = ",\t;| "  # of those with equal merit, the first is taken
# A column is numeric if over a third of its values are numbers. Stray words then get an error
# that names them, where a stricter vote would hide the column.
_NUMBER_VOTE, _WORD_VOTE = 2, -1
_ENOUGH_NUMBERS = 2  # to be taken for data: a feature and a target
# Cells that run 0, 1, 2, ...: a shorter run is data, and one in between is asked about.
_MAYBE_NUMBERING, _SURELY_NUMBERING = 4, 10
_SURELY_YEARS = 3  # in order, to be names. Two must follow one another.
_LEAST_ROWS = 2  # of a table, above a second one
_LONGEST_UNIT = 3  # in letters
_MOST_CELLS_IN_NOTE = 2  # above a table, such as "Author, name"


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]  # without trailing empty ones
    fields: int  # with them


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


class _Contents(NamedTuple):
    """What one row holds in the numeric columns."""

    numbers: int
    words: int


def _is_number(cell: str) -> bool:
    """Not `1stFloor` or `2020 sales`, which are more likely names."""
    form = form_of(cell)
    return form is not None and not form.is_joined and len(form.unit) <= _LONGEST_UNIT


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(_is_number, cells))


def _cells_in(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[j] for j in columns if j < len(row.cells)]


def _contents(row: Row, numeric: list[int]) -> _Contents:
    cells = [cell for cell in _cells_in(row, numeric) if cell not in GAPS_AMONG_NUMBERS]
    numbers = count_numbers(cells)
    return _Contents(numbers, words=len(cells) - numbers)


def _line_breaks(row: Row) -> int:
    """Quoted cells can span lines."""
    return sum(cell.count("\n") for cell in row.cells)


def _rows(lines: list[str], separator: str) -> tuple[list[Row], int]:
    """The rows that are not empty, and the most fields in any."""
    lines = [line.lstrip("#") if line.startswith("# ") else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    most_fields = 0
    for fields in reader:
        most_fields = max(most_fields, len(fields))
        cells = [field.strip(" \t\u00a0") for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells, len(fields)))
        line = reader.line_num + 1
    return rows, most_fields


def _later_half(rows: list[Row]) -> list[Row]:
    """These are past any title."""
    return rows[len(rows) // 2 :]


def _numeric_columns(rows: list[Row], is_number: Callable[[str], object] = _is_number) -> list[int]:
    votes: Counter[int] = Counter()
    for row in _later_half(rows):
        for j, cell in enumerate(row.cells):
            if cell not in GAPS_AMONG_NUMBERS:
                votes[j] += _NUMBER_VOTE if is_number(cell) else _WORD_VOTE
    return sorted(j for j, total in votes.items() if total > 0)


def _usual_width(rows: list[Row]) -> int:
    """Of widths that are equally common, the one that occurs last."""
    widths = Counter(len(row.cells) for row in reversed(_later_half(rows)))
    return max(widths, key=widths.__getitem__)


def _numbers_between_spaces(rows: list[Row], lines: list[str]) -> int:
    """In a usual row. None count if the spaces only cut up text, as in `36 months,north`."""
    later = _later_half(rows)
    count = median_high(sum(1 for cell in row.cells if _PLAIN.fullmatch(cell)) for row in later)
    above = rows[: _first_of_numbers(rows, _numeric_columns(rows, _PLAIN.fullmatch))]
    if not above or count >= _usual_width(rows):
        return count

    def have(separator: str, rows: list[Row]) -> list[bool]:
        return [separator in _QUOTED.sub("", lines[row.line - 1]).strip() for row in rows]

    others = _SEPARATORS.strip(" ")
    has_other = any(any(have(other, above)) and all(have(other, later)) for other in others)
    is_adjacent = any(row.line == above[-1].line + 1 for row in rows)
    has_one_name = len(above[-1].cells) == 1 and is_adjacent
    return 0 if has_other or has_one_name else count


def _find_separator(lines: list[str]) -> str:
    """The one that yields numbers, and best of all in rows of one width.

    Commas and spaces also occur inside cells, so they come last.
    """

    def merit(separator: str) -> tuple[float, ...]:
        rows, most_fields = _rows(lines, separator)
        if not rows:
            return (-1,)
        is_space = separator == " "
        numbers = _numbers_between_spaces(rows, lines) if is_space else len(_numeric_columns(rows))
        splits = most_fields > 1 if numbers else len(rows[0].cells) > 1
        is_rare = separator not in ", " and splits
        is_even = numbers > 0 and all(row.fields == rows[0].fields > 1 for row in rows)
        return is_even, min(numbers, _ENOUGH_NUMBERS), is_rare, numbers / _usual_width(rows)

    candidates = [each for each in _SEPARATORS if each in ", " or any(each in x for x in lines)]
    return max(candidates, key=merit)


def _find_marks(rows: list[Row], numeric: list[int], separator: str) -> Marks:
    """The file has a decimal mark if all the numbers that show one agree."""
    shown = shown_decimals(form_of(cell) for row in rows for cell in _cells_in(row, numeric))
    decimal = next(iter(shown)) if len(shown) == 1 else None
    return Marks(decimal, doubts_point=separator == ";" or "," in shown)


def _rising(cells: list[str]) -> list[int]:
    """Their values if they are several whole numbers in rising order, and otherwise nothing."""
    values = [int(cell) for cell in cells if cell.isdecimal()]
    return values if len(values) == len(cells) > 1 and values == sorted(set(values)) else []


def _years_in(row: Row, below: list[Row], numeric: list[int]) -> list[int]:
    """The row's numbers, if they are years in order and those below are not."""
    places = [j for j in numeric if count_numbers(_cells_in(row, [j]))]
    cells = _cells_in(row, places)
    if not all(map(_YEAR.fullmatch, cells)):
        return []
    under = [cell for other in below for cell in _cells_in(other, places)]
    are_unlike = sum(1 for cell in under if _YEAR.fullmatch(cell)) < len(under) / 2
    return (_rising(cells) or _rising(cells[::-1])) if are_unlike else []


def _names_of_years(rows: list[Row], start: int, numeric: list[int]) -> Row | None:
    """A row such as `Country,2019,2020`, at or above the first row of numbers."""
    for index, row in enumerate(rows[: start + 1]):
        years = _years_in(row, rows[index + 1 :], numeric)
        are_telling = len(years) >= _SURELY_YEARS or (years and years[1] == years[0] + 1)
        if are_telling and not _is_number(row.cells[0]):
            return row
    return None


def _has_numbers_for_names(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whether the row numbers the columns, as pandas does. If it only may, that is an error."""
    values = _rising([cell for cell in _cells_in(row, numeric) if cell])
    if not values or not below:
        return False
    counts_from_zero = values == list(range(len(values)))
    is_alone = not _rising(_cells_in(below[0], numeric))
    if counts_from_zero and is_alone and len(values) >= _SURELY_NUMBERING:
        return True
    has_index = not row.cells[0]
    under = (cell for other in below for cell in _cells_in(other, numeric))
    is_unlike = (
        (counts_from_zero and (has_index or len(values) >= _MAYBE_NUMBERING))
        or bool(_years_in(row, below, numeric))
        or not any(map(str.isdecimal, under))
    )
    if is_unlike and not has_index:
        raise _names_or_data(row)
    return is_unlike


def _names_or_data(row: Row) -> ValueError:
    return ValueError(
        f"line {row.line} could be column names or data. "
        f"Say which with --header {row.line} or --no-header"
    )


def _first_of_numbers(rows: list[Row], numeric: list[int]) -> int:
    """The index of the first row that is surely made of numbers, or else `len(rows)`."""
    enough = min(len(numeric), _ENOUGH_NUMBERS)
    for index, row in enumerate(rows):
        contents = _contents(row, numeric)
        if contents.numbers >= enough and not contents.words:
            return index
    return len(rows)


def _shares_labels(row: Row, rows: list[Row], numeric: list[int]) -> bool:
    """Whether its text recurs below. Then it is data, even if its numbers are spoilt."""
    places = [j for j, cell in enumerate(row.cells) if cell and j not in numeric]
    below = [other for other in rows if other.line > row.line]
    return bool(places) and all(
        any(_cells_in(other, [j]) == [row.cells[j]] for other in below) for j in places
    )


def _find_header(rows: list[Row], numeric: list[int]) -> tuple[Row | None, int]:
    """The row of names if there is one, and the line on which the data starts."""
    width = _usual_width(rows)
    if not numeric:  # nothing sets names apart from categories, so they are taken to be there
        return _with_next_line(next(row for row in rows if len(row.cells) >= width))
    start = _first_of_numbers(rows, numeric)
    worded: list[Row] = []  # rows above `start` with words alone in the numeric columns
    mixed = []  # with words and numbers
    wordless = []
    for row in rows[:start]:
        numbers, words = _contents(row, numeric)
        if width > 1 and len(row.cells) == 1 and (words or not numbers):
            continue  # a lone word above several columns is a title
        if worded and _shares_labels(row, rows, numeric):
            break
        if not words:
            wordless.append(row)
        elif numbers:
            mixed.append(row)
        else:
            worded.append(row)

    has_names = any(len(row.cells) >= width for row in worded)
    if not has_names and (years := _names_of_years(rows, start, numeric)):
        return _with_next_line(years)
    if worded:
        header = max(reversed(worded), key=lambda row: _contents(row, numeric).words)
        _refuse_rival(header, rows, numeric)
        return _with_next_line(header)
    if mixed:
        raise _names_or_data(mixed[-1])
    first = wordless[0] if wordless else rows[min(start, len(rows) - 1)]
    if _has_numbers_for_names(first, rows[start + 1 :], numeric):
        return _with_next_line(first)
    return None, 1 if first is rows[0] else first.line


def _with_next_line(header: Row) -> tuple[Row, int]:
    return header, header.line + 1 + _line_breaks(header)


def _refuse_rival(header: Row, rows: list[Row], numeric: list[int]) -> None:
    """The row above the header must not look just as much like column names."""
    index = rows.index(header)
    if index == 0:
        return
    upper = rows[index - 1]
    is_across_a_gap = upper.line != header.line - 1
    if is_across_a_gap and len(header.cells) <= _MOST_CELLS_IN_NOTE:
        return  # more likely a note
    is_as_wide = len(upper.cells) == len(header.cells)
    if is_as_wide and _contents(upper, numeric) == _contents(header, numeric):
        raise ValueError(
            f"line {header.line} and the row above it both look like column names. "
            "Say which with --header LINE"
        )


def _given_header(rows: list[Row], numeric: list[int], line: int) -> tuple[Row | None, int]:
    """Rows of words between the names and the first number, such as units, are passed over."""
    header = rows[0] if line else None
    for row in rows[1:] if line else rows:
        numbers, words = _contents(row, numeric)
        is_title = not line and numeric and len(row.cells) == 1
        if numbers or not (words or is_title) or _shares_labels(row, rows, numeric):
            return header, row.line
    return header, rows[-1].line + 1


def _is_note(row: Row, names: Row) -> bool:
    """Such as `Runs,3` above a wider table."""
    is_narrow = len(row.cells) <= _MOST_CELLS_IN_NOTE < len(names.cells)
    return is_narrow and not _is_number(row.cells[0])


def _refuse_second_table(rows: list[Row]) -> None:
    """It shows as a row of names, with rows of numbers both above and below it."""
    are_data = [any(map(_is_number, row.cells)) for row in rows]
    data = [row for row, is_data in zip(rows, are_data, strict=True) if is_data]
    for index, names in enumerate(rows[:-1]):
        if are_data[index] or not are_data[index + 1]:
            continue
        above = [row for row in data if row.line < names.line]
        if sum(len(row.cells) > 1 and not _is_note(row, names) for row in above) < _LEAST_ROWS:
            continue
        numeric = _numeric_columns(rows[index + 1 : index + 2])
        words = [(j, cell) for j, cell in enumerate(names.cells) if cell not in GAPS_AMONG_NUMBERS]
        are_names = (
            _contents(names, numeric).words == len(numeric)
            and len({cell for _, cell in words}) == len(words) > 1
            and not any(_cells_in(row, [j]) == [cell] for j, cell in words for row in data)
        )
        is_set_apart = names.line > _with_next_line(above[-1])[1] or names.cells == rows[0].cells
        if are_names and (is_set_apart or len(numeric) >= _ENOUGH_NUMBERS):
            first = next(row for row in rows if row.line > above[-1].line)
            raise ValueError(
                f"a second table begins at line {first.line}. Keep each table in a file of its "
                f"own, or pass over the first with --header {names.line}"
            )


def find_layout(lines: list[str], separator: str | None, header_line: int | None) -> Layout:
    """Whatever is given is taken as it is; `header_line` 0 means that there is no header."""
    if "\0" in lines[0]:
        raise UnicodeError
    titles = max((header_line or 1) - 1, 0)
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))  # for wide tables
    separator = separator or _find_separator(lines[titles:])
    all_rows, most_fields = _rows(lines, separator)
    rows = [row for row in all_rows if row.line > titles]
    if not all_rows:
        raise ValueError("it is empty")
    if header_line and (not rows or rows[0].line != header_line):
        raise ValueError(f"--header {header_line} names a line that is empty")
    _refuse_second_table(rows)
    numeric = _numeric_columns(rows)
    if header_line is None:
        header, first_line = _find_header(rows, numeric)
    else:
        header, first_line = _given_header(rows, numeric, header_line)
    data = [row for row in rows if row.line >= first_line]
    if not data:
        raise ValueError("it has no rows below the column names")
    names = None
    width = _usual_width(data)
    if header is not None:
        names = _names(header, data, numeric, separator)
        width = len(names)
    elif separator != " ":
        width = max(width, len(data[0].cells))
    skipped_lines = first_line - 1
    breaks = sum(_line_breaks(row) for row in all_rows if row.line < first_line)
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


def _names(header: Row, data: list[Row], numeric: list[int], separator: str) -> list[str]:
    """A name for each column, which may be empty. The header must fit the data."""
    names = header.cells
    width = _usual_width(data)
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
