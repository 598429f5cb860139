"""The measured times, by table, case and contestant, and the ratios between them."""

import statistics
from collections.abc import Iterable
from typing import Any, NamedTuple

from benchmarks.formatting import times

LIMIT = "reading once"  # shown beside the contestants, but no rival


class Cell(NamedTuple):
    seconds: float
    counts: bool  # an inaccurate answer does not
    memory: int | None


Row = dict[str, Cell]  # by contestant
Cases = dict[str, Row]
Tables = dict[str, Cases]


def collect(measured: Iterable[tuple[dict[str, Any], float]]) -> Tables:
    """From each benchmark's `extra_info` and fastest round, in the order that they ran."""
    tables: Tables = {}
    for info, seconds in measured:
        row = tables.setdefault(info["table"], {}).setdefault(info["case"], {})
        counts = info.get("accurate", True)
        row[info["contestant"]] = Cell(seconds / info["units"], counts, info.get("memory"))
    return tables


def is_ours(contestant: str) -> bool:
    return contestant.startswith("fastgd")


def is_rival(contestant: str) -> bool:
    return not is_ours(contestant) and contestant != LIMIT


def speed(row: Row, of: Iterable[str], against: Iterable[str]) -> float | None:
    """The best time of `against` over the best of `of`; None if a side has no time that counts."""
    own, others = (
        [row[who].seconds for who in side if who in row and row[who].counts]
        for side in (of, against)
    )
    return min(others) / min(own) if own and others else None


def ratio(row: Row) -> float | None:
    """fastgd's speed against the fastest rival."""
    return speed(row, filter(is_ours, row), filter(is_rival, row))


def share_of_limit(row: Row) -> float | None:
    return speed(row, filter(is_ours, row), [LIMIT])


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def span(values: list[float], show=times) -> str:
    mean = statistics.geometric_mean(values)
    return f"{show(min(values))} to {show(max(values))}, geometric mean {show(mean)}"
