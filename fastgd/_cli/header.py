"""Which row of a text table has the column names, and where its data starts."""

import re

from fastgd._cli.head import (
    ENOUGH_NUMBERS,
    Row,
    cells_in,
    contents,
    count_numbers,
    first_of_numbers,
    is_number,
    numeric_columns,
    usual_width,
)
from fastgd._cli.numerals import GAPS_AMONG_NUMBERS

_YEAR = re.compile(r"(?:19|20)\d\d")
# Cells that run 0, 1, 2, ...: a shorter run is data, and one in between is asked about.
_MAYBE_NUMBERING, _SURELY_NUMBERING = 4, 10
_SURELY_YEARS = 3  # in order, to be names. Two must follow one another.
_LEAST_ROWS = 2  # of a table, above a second one
_MOST_CELLS_IN_NOTE = 2  # above a table, such as "Author, name"


def find_header(rows: list[Row], numeric: list[int]) -> tuple[Row | None, int]:
    """The row of names if there is one, and the line on which the data starts."""
    width = usual_width(rows)
    if not numeric:  # nothing sets names apart from categories, so they are taken to be there
        header = next(row for row in rows if len(row.cells) >= width)
        return header, header.next_line
    start = first_of_numbers(rows, numeric)
    worded, mixed, wordless = _sort_upper_rows(rows, start, numeric)

    has_names = any(len(row.cells) >= width for row in worded)
    if not has_names and (years := _names_of_years(rows, start, numeric)):
        return years, years.next_line
    if worded:
        header = max(reversed(worded), key=lambda row: contents(row, numeric).words)
        _refuse_rival(header, rows, numeric)
        return header, header.next_line
    if mixed:
        raise _names_or_data(mixed[-1])
    first = wordless[0] if wordless else rows[min(start, len(rows) - 1)]
    if _has_numbers_for_names(first, rows[start + 1 :], numeric):
        return first, first.next_line
    return None, 1 if first is rows[0] else first.line


def given_header(rows: list[Row], numeric: list[int], line: int) -> tuple[Row | None, int]:
    """Rows of words between the names and the first number, such as units, are passed over."""
    header = rows[0] if line else None
    for row in rows[1:] if line else rows:
        numbers, words = contents(row, numeric)
        is_title = not line and numeric and len(row.cells) == 1
        if numbers or not (words or is_title) or _shares_labels(row, rows, numeric):
            return header, row.line
    return header, rows[-1].line + 1


def _sort_upper_rows(
    rows: list[Row], start: int, numeric: list[int]
) -> tuple[list[Row], list[Row], list[Row]]:
    """Those above `start`, by their numeric columns: words alone, words and numbers, no words."""
    has_several_columns = usual_width(rows) > 1
    worded: list[Row] = []
    mixed = []
    wordless = []
    for row in rows[:start]:
        numbers, words = contents(row, numeric)
        if has_several_columns and len(row.cells) == 1 and (words or not numbers):
            continue  # a lone word above several columns is a title
        if worded and _shares_labels(row, rows, numeric):
            break
        if not words:
            wordless.append(row)
        elif numbers:
            mixed.append(row)
        else:
            worded.append(row)
    return worded, mixed, wordless


def _shares_labels(row: Row, rows: list[Row], numeric: list[int]) -> bool:
    """Whether its text recurs below. Then it is data, even if its numbers are spoilt."""
    places = [j for j, cell in enumerate(row.cells) if cell and j not in numeric]
    below = [other for other in rows if other.line > row.line]
    return bool(places) and all(
        any(cells_in(other, [j]) == [row.cells[j]] for other in below) for j in places
    )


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
    if is_as_wide and contents(upper, numeric) == contents(header, numeric):
        raise ValueError(
            f"line {header.line} and the row above it both look like column names. "
            "Say which with --header LINE"
        )


def _names_or_data(row: Row) -> ValueError:
    return ValueError(
        f"line {row.line} could be column names or data. "
        f"Say which with --header {row.line} or --no-header"
    )


def _names_of_years(rows: list[Row], start: int, numeric: list[int]) -> Row | None:
    """A row such as `Country,2019,2020`, at or above the first row of numbers."""
    for index, row in enumerate(rows[: start + 1]):
        years = _years_in(row, rows[index + 1 :], numeric)
        are_telling = len(years) >= _SURELY_YEARS or (years and years[1] == years[0] + 1)
        if are_telling and not is_number(row.cells[0]):
            return row
    return None


def _years_in(row: Row, below: list[Row], numeric: list[int]) -> list[int]:
    """The row's numbers, if they are years in order and those below are not."""
    places = [j for j in numeric if count_numbers(cells_in(row, [j]))]
    cells = cells_in(row, places)
    if not all(map(_YEAR.fullmatch, cells)):
        return []
    under = [cell for other in below for cell in cells_in(other, places)]
    are_unlike = sum(1 for cell in under if _YEAR.fullmatch(cell)) < len(under) / 2
    return (_rising(cells) or _rising(cells[::-1])) if are_unlike else []


def _has_numbers_for_names(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Whether the row numbers the columns, as pandas does. If it only may, that is an error."""
    values = _rising([cell for cell in cells_in(row, numeric) if cell])
    if not values or not below:
        return False
    counts_from_zero = values == list(range(len(values)))
    is_alone = not _rising(cells_in(below[0], numeric))
    if counts_from_zero and is_alone and len(values) >= _SURELY_NUMBERING:
        return True
    has_index = not row.cells[0]
    under = (cell for other in below for cell in cells_in(other, numeric))
    is_unlike = (
        (counts_from_zero and (has_index or len(values) >= _MAYBE_NUMBERING))
        or bool(_years_in(row, below, numeric))
        or not any(map(str.isdecimal, under))
    )
    if is_unlike and not has_index:
        raise _names_or_data(row)
    return is_unlike


def _rising(cells: list[str]) -> list[int]:
    """Their values if they are several whole numbers in rising order, and otherwise nothing."""
    values = [int(cell) for cell in cells if cell.isdecimal()]
    return values if len(values) == len(cells) > 1 and values == sorted(set(values)) else []


def refuse_second_table(rows: list[Row]) -> None:
    """It shows as a row of names, with rows of numbers both above and below it."""
    are_data = [any(map(is_number, row.cells)) for row in rows]
    data = [row for row, is_data in zip(rows, are_data, strict=True) if is_data]
    for index, names in enumerate(rows[:-1]):
        if are_data[index] or not are_data[index + 1]:
            continue
        above = [row for row in data if row.line < names.line]
        if sum(len(row.cells) > 1 and not _is_note(row, names) for row in above) < _LEAST_ROWS:
            continue
        numeric = numeric_columns(rows[index + 1 : index + 2])
        words = [(j, cell) for j, cell in enumerate(names.cells) if cell not in GAPS_AMONG_NUMBERS]
        are_names = (
            contents(names, numeric).words == len(numeric)
            and len({cell for _, cell in words}) == len(words) > 1
            and not any(cells_in(row, [j]) == [cell] for j, cell in words for row in data)
        )
        is_set_apart = names.line > above[-1].next_line or names.cells == rows[0].cells
        if are_names and (is_set_apart or len(numeric) >= ENOUGH_NUMBERS):
            first = next(row for row in rows if row.line > above[-1].line)
            raise ValueError(
                f"a second table begins at line {first.line}. Keep each table in a file of its "
                f"own, or pass over the first with --header {names.line}"
            )


def _is_note(row: Row, names: Row) -> bool:
    """Such as `Runs,3` above a wider table."""
    is_narrow = len(row.cells) <= _MOST_CELLS_IN_NOTE < len(names.cells)
    return is_narrow and not is_number(row.cells[0])
