"""The layout of each section's table, for the terminal and the manual alike."""

from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.formatting import Lines, duration, figure, times
from benchmarks.results import (
    Cases,
    Cell,
    Tables,
    is_ours,
    known,
    ratio,
    share_of_limit,
    span,
    speed,
)
from benchmarks.sections import SECTIONS

FUSED = "fastgd fused"
# Columns worked out from each row: the heading, the function, and how its values are written.
COMPARISONS = [("Ratio", ratio, times), ("Of the limit", share_of_limit, "{:.0%}".format)]


class Section(NamedTuple):
    title: str
    note: str
    lines: Lines
    summary: str = ""


def _shown(cell: Cell | None) -> str:
    if cell is None:
        return ""
    text = duration(cell.seconds) + (f", {figure(cell.memory / 1e6)} MB" if cell.memory else "")
    return text if cell.counts else f"({text})"


def _or_blank(show, value: float | None) -> str:
    return "" if value is None else show(value)


def _overview(cases: Cases) -> Lines:
    """The fused kernel against each rival in turn."""
    rivals = "Python loops", "Numba loops", "NumPy"
    header = ["Data", "Python loop", "Numba loop", "NumPy", "fastgd"]
    lines = [header + ["vs Python", "vs Numba", "vs NumPy"]]
    for case, row in cases.items():
        durations = [_shown(row.get(who)) for who in (*rivals, FUSED)]
        ratios = [_or_blank(times, speed(row, [FUSED], [who])) for who in rivals]
        lines.append([case, *durations, *ratios])
    return lines


def _by_contestant(cases: Cases) -> Lines:
    """One case, with a line for each contestant."""
    (row,) = cases.values()
    return [["Contestant", "A step", "Speed against NumPy"]] + [
        [who, _shown(cell), _or_blank(times, speed(row, [who], ["NumPy"]))]
        for who, cell in row.items()
    ]


def _by_case(cases: Cases) -> tuple[Lines, str]:
    """A line for each case and a column for each contestant, and the span of the comparisons."""
    rows = cases.values()
    names = sorted({who: None for row in rows for who in row}, key=is_ours, reverse=True)
    columns = {who: [_shown(row.get(who)) for row in rows] for who in names}
    spans = []
    for heading, compare, show in COMPARISONS:
        values = [compare(row) for row in rows]
        if known(values):
            columns[heading] = [_or_blank(show, value) for value in values]
        if len(known(values)) > 1:
            spans.append(f"{heading}: {span(known(values), show)}.")
    lines = [list(line) for line in zip(cases, *columns.values(), strict=True)]
    return [["Case", *columns], *lines], " ".join(spans)


def sections(tables: Tables) -> Iterator[Section]:
    """Those that were measured, in the manual's order. Cells that were not are left blank."""
    for name in sorted(tables, key=list(SECTIONS).index):
        if name == "overview":
            yield Section(*SECTIONS[name], _overview(tables[name]))
        elif name == "job prospects":
            yield Section(*SECTIONS[name], _by_contestant(tables[name]))
        else:
            yield Section(*SECTIONS[name], *_by_case(tables[name]))
