"""Running Polars' lazy queries, so that their rows stay paired."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastgd._data.convert import instance_of

# Steps of a printed plan that return their rows in another order each time they run.
_UNORDERED_STEP = re.compile(r"^\s*(?:\w+ JOIN:|AGGREGATE|UNIQUE)", re.MULTILINE)
_RANDOM_STEP = re.compile(r"\.(?:shuffle|sample)\(")
_NO_FIXED_ORDER = (
    "a LazyFrame that is joined, grouped, made unique or shuffled has no fixed order, so "
    "its rows cannot be paired. Call .collect() once, and pass columns of the result"
)


def is_query(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and instance_of(value, "polars", "LazyFrame")


def collected(*values: Any) -> tuple[Any, ...]:
    """The same values, with a frame in place of each query."""
    places = [j for j, value in enumerate(values) if value is not None and is_query(value)]
    if not places:
        return values
    _refuse_separate_orders([value for value in values if value is not None])
    frames = _collect_together([values[j] for j in places])
    replaced = list(values)
    for j, frame in zip(places, frames, strict=True):
        replaced[j] = frame
    return tuple(replaced)


def _refuse_separate_orders(values: list[Any]) -> None:
    plans = [value.explain(optimized=False) if is_query(value) else "" for value in values]
    have_different_steps = len({_unordered_steps(plan) for plan in plans}) > 1
    is_random = any(map(_RANDOM_STEP.search, plans))  # Polars draws anew for each use
    if have_different_steps or (is_random and len(plans) > 1):
        raise ValueError(_NO_FIXED_ORDER)


def _unordered_steps(plan: str) -> tuple[str, ...]:
    return tuple(step.strip() for step in _UNORDERED_STEP.findall(plan))


def _collect_together(queries: list[Any]) -> list[Any]:
    """Side by side in one query, the steps that they share run once, and so in one order."""
    import polars as pl

    if len(queries) == 1:
        return [queries[0].collect()]
    packed = [query.select(pl.struct(pl.all()).alias(str(j))) for j, query in enumerate(queries)]
    together = pl.concat(packed, how="horizontal")
    if any(map(_UNORDERED_STEP.match, _unshared_steps(together.explain()))):
        raise ValueError(_NO_FIXED_ORDER)
    try:
        whole = together.collect()
    except pl.exceptions.ShapeError as error:
        raise ValueError(f"the LazyFrames have different numbers of rows: {error}") from error
    return [column.struct.unnest() for column in whole.get_columns()]


def _unshared_steps(plan: str) -> Iterator[str]:
    """The lines of an optimised plan, but for those indented under a cache, which run once."""
    cache_indent = None
    for line in filter(str.strip, plan.splitlines()):
        step = line.lstrip()
        indent = len(line) - len(step)
        if cache_indent is None or indent <= cache_indent:
            cache_indent = indent if step.startswith("CACHE") else None
            yield step
