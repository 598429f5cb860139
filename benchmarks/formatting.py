"""Numbers and tables as text. A table is a list of lines of cells, and the first is its header."""

Lines = list[list[str]]


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def times(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}x" if value >= 3 else f"{value:.2f}x"


def duration(seconds: float) -> str:
    units = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")
    size, unit = next((each for each in units if seconds >= each[0]), units[-1])
    return f"{figure(seconds / size)} {unit}"


def markdown(lines: Lines) -> str:
    header, *rows = lines
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def aligned(lines: Lines) -> str:
    """For a terminal: the first column to the left, and the others to the right."""
    header, *rows = lines
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rule = ["-" * width for width in widths]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in (header, rule, *rows)
    )
