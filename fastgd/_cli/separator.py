"""Which character separates the cells of a text table."""

import re
from statistics import median_high

from fastgd._cli.head import (
    ENOUGH_NUMBERS,
    Row,
    first_of_numbers,
    later_half,
    numeric_columns,
    split_rows,
    usual_width,
)

_SEPARATORS = ",\t;| "  # of those with equal merit, the first is taken
_QUOTED = re.compile(r'"[^"]*"')
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\d*[.,]\d+)(?:[eE][-+]?\d+)?")


def find_separator(lines: list[str]) -> str:
    """The one that yields numbers, and best of all in rows of one width past any title.

    Commas and spaces also occur inside cells, so they come last.
    """

    def merit(separator: str) -> tuple[float, ...]:
        rows, most_fields = split_rows(lines, separator)
        if not rows:
            return (-1,)
        is_space = separator == " "
        numbers = _numbers_between_spaces(rows, lines) if is_space else len(numeric_columns(rows))
        splits = most_fields > 1 if numbers else len(rows[0].cells) > 1
        is_rare = separator not in ", " and splits
        is_even = numbers > 0 and all(row.fields == rows[-1].fields > 1 for row in later_half(rows))
        return is_even, min(numbers, ENOUGH_NUMBERS), is_rare, numbers / usual_width(rows)

    candidates = [each for each in _SEPARATORS if each in ", " or any(each in x for x in lines)]
    return max(candidates, key=merit)


def _numbers_between_spaces(rows: list[Row], lines: list[str]) -> int:
    """In a usual row. None count if the spaces only cut up text, as in `36 months,north`."""
    later = later_half(rows)
    count = median_high(sum(1 for cell in row.cells if _PLAIN.fullmatch(cell)) for row in later)
    above = rows[: first_of_numbers(rows, numeric_columns(rows))]
    if not above or count >= usual_width(rows):
        return count

    def have(separator: str, rows: list[Row]) -> list[bool]:
        return [separator in _QUOTED.sub("", lines[row.line - 1]).strip() for row in rows]

    others = _SEPARATORS.strip(" ")
    has_other = any(any(have(other, above)) and all(have(other, later)) for other in others)
    is_adjacent = any(row.line == above[-1].line + 1 for row in rows)
    has_one_name = len(above[-1].cells) == 1 and is_adjacent and count < ENOUGH_NUMBERS
    return 0 if has_other or has_one_name else count
