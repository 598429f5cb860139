"""Numbers and users' names as text, and tables of them for terminals and notebooks."""

import html
import re
import unicodedata
from collections.abc import Iterable, Sequence

Table = Sequence[Sequence[str]]

# What would command a terminal, break or reverse a line, or fail to encode.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MOST_WHOLE_DIGITS = 10  # a larger number is easier to read with an exponent
_WHOLE_PART = re.compile(r"[^.e]*")


def printable(text: str) -> str:
    """With control characters spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def readable(value: float, digits: int) -> str:
    """In so many significant digits, or as many more as spare it an exponent."""
    if 10 ** (digits - 1) <= abs(value) < 10**_MOST_WHOLE_DIGITS:
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding turns -0.0 into 0.0


def on_the_point(numbers: Iterable[str]) -> list[str]:
    """Padded, so that their decimal points line up once they are set to the right."""
    tails = [(text, len(_WHOLE_PART.sub("", text, count=1))) for text in numbers]
    longest = max((length for _, length in tails), default=0)
    return [text + " " * (longest - length) for text, length in tails]


def _width(text: str) -> int:
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    spacing = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in spacing)


def aligned(table: Table) -> list[str]:
    """Lines of text, with the first column set to the left and the others to the right."""
    columns = []
    for number, cells in enumerate(zip(*table, strict=True)):
        texts = list(map(printable, cells))
        widths = list(map(_width, texts))
        widest = max(widths)
        gaps = (" " * (widest - width) for width in widths)
        pairs = zip(texts, gaps, strict=True)
        columns.append([gap + text if number else text + gap for text, gap in pairs])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]


def as_html(table: Table, has_numbers: bool) -> str:
    """With numbers, the columns after the first keep their padding."""

    def cell(number: int, text: str) -> str:
        # Notebooks would typeset what stands between two dollars.
        content = html.escape(printable(text)).replace("$", "<span>$</span>")
        is_number = has_numbers and number > 0
        style = "right;white-space:pre;font-family:monospace" if is_number else "left"
        return f'<td style="text-align:{style}">{content}</td>'

    rows = ("".join(cell(number, text) for number, text in enumerate(row)) for row in table)
    return f'<table class="tex2jax_ignore">{"".join(f"<tr>{row}</tr>" for row in rows)}</table>'
