"""Which steps a run records.

By default a longer run's plan is part of a shorter one's, as far as the shorter one goes. A
resumed history can then be thinned to equal an unbroken one.
"""

import functools
import os
from collections.abc import Iterator

import numpy as np

from fastgd._data import Data
from fastgd._objective import Objective
from fastgd._recording.costs import NEVER, Wanted, has_cheap_costs

_MOST_ROWS = 1000  # of a default history, before its last step: more than a picture resolves
_MOST_CELLS = 2**19  # wide data gets fewer rows, to stay within 4 MB...
_DATA_PER_CELL = 50  # ...unless it dwarfs them anyway
# The runs of a sweep share that room, but keep enough rows for a curve if 32 MB holds those.
_CURVE_ROWS, _MOST_SWEEP_CELLS = 64, 2**22
_FINEST_BITS = 10  # every step up to 2**10, which is more than `_MOST_ROWS`
_BATCH_BITS = 4  # eight places to an octave
_OPENING_STEPS = 100  # mini-batches record all of these, since a run may stop at any step
_OCTAVE_STRIDES = 2, 4, 8, 16, 32  # the coarsest grids keep one power of two in so many
_POWERS_OF_TEN = 10 ** np.arange(1, len(str(NEVER)), dtype=np.int64)
_REMEMBERED_PLANS = 64  # making one takes longer than a small fit

_FLOAT_BYTES = 8
_NUMBERS_BESIDE_COEF = 5  # in a row: the intercept, both costs, and the step as planned and as kept
_MEMORY_IF_UNKNOWN = 2**34  # bytes; Windows has no `sysconf`


def default_rows(data: Data, runs: int = 1) -> int:
    """The most rows that a default history may hold before its last step."""
    cells = max(_MOST_CELLS, data.cells // _DATA_PER_CELL)
    row_cells = runs * (data.d + 2)  # with the intercept and the cost
    rows = cells // row_cells
    if runs > 1:
        for_one = cells // (data.d + 2)
        rows = max(rows, min(_CURVE_ROWS, _MOST_SWEEP_CELLS // row_cells, for_one))
    return min(max(rows, 1), _MOST_ROWS)


def planned_steps(
    wanted: Wanted,
    last: int,
    per_epoch: int,
    training: Objective,
    held_out: Objective | None,
    runs: int = 1,
) -> np.ndarray:
    """The steps to record up to `last`, then `NEVER`. The run's final step is added later."""
    data = training.data
    if isinstance(wanted, str):
        if per_epoch == 1:
            return _full_batch_plan(last, default_rows(data, runs))
        is_cheap = has_cheap_costs(training) and (held_out is None or has_cheap_costs(held_out))
        return _mini_batch_plan(last, default_rows(data, runs), per_epoch, is_cheap)
    if isinstance(wanted, int):
        _check_fits(last // wanted + 2, data.d, runs)
        return np.append(np.arange(0, last + 1, wanted, dtype=np.int64), NEVER)
    listed = [step for step in wanted or () if 0 < step <= last]
    _check_fits(len(listed) + 2, data.d, runs)
    return np.array([0, *listed, NEVER], np.int64)


@functools.lru_cache(maxsize=_REMEMBERED_PLANS)
def _full_batch_plan(last: int, rows: int) -> np.ndarray:
    return np.append(_log_spaced(last, rows, _FINEST_BITS, in_pairs=True), NEVER)


@functools.lru_cache(maxsize=_REMEMBERED_PLANS)
def _mini_batch_plan(last: int, rows: int, per_epoch: int, is_cheap: bool) -> np.ndarray:
    """The ends of epochs, and log-spaced steps: many if their costs are cheap, else a few."""
    opening = min(_OPENING_STEPS, rows // 2)
    share = (rows - opening) // 2  # of the rows, for each of the two kinds
    epoch_ends = per_epoch * _log_spaced(last // per_epoch, share, _FINEST_BITS, in_pairs=False)
    if is_cheap:
        spaced = _log_spaced(last, share, _BATCH_BITS, in_pairs=True)
        steps = np.union1d(np.arange(opening, dtype=np.int64), spaced)
    else:
        # The step before the ends of epochs 2, 4, 8, ... shows the other side of a zigzag.
        doublings = np.arange(1, ((last + 1) // per_epoch).bit_length(), dtype=np.int64)
        neighbours = per_epoch * 2**doublings - 1
        steps = np.union1d(_POWERS_OF_TEN, neighbours)[: opening + share]
    return np.append(np.union1d(steps[steps <= last], epoch_ends), NEVER)


def _log_spaced(last: int, rows: int, bits: int, in_pairs: bool) -> np.ndarray:
    """The finest of `_grids` that has at most `rows` steps before `last`, or else step 0.

    Late places are all even, so alone they would show one side of a zigzag. `in_pairs` adds the
    step before each, which shows the other side and the size of a real step.
    """
    for places in _grids(last + 1, bits):
        if places.searchsorted(last) > rows:
            continue  # too many already, so spare the sorting
        steps = np.union1d(places, places[1:] - 1) if in_pairs else places
        if steps.searchsorted(last) <= rows:
            return steps[steps <= last]
    return np.zeros(1, np.int64)


def _grids(last: int, finest_bits: int) -> Iterator[np.ndarray]:
    """Grids from 0 to `last` or beyond, each a part of the one before.

    First come the numbers with ever fewer significant bits, then ever fewer powers of two.
    With 3 bits they are 0 to 7, then 8, 10, 12, 14, then 16, 20, 24, 28, and so on.
    """
    powers = 2 ** np.arange(last.bit_length(), dtype=np.int64)
    for bits in range(finest_bits, 0, -1):
        leading = np.arange(2**bits, dtype=np.int64)
        shifts = powers[1 : max(len(powers) - bits + 1, 0), None]
        yield np.append(leading, shifts * leading[2 ** (bits - 1) :])
    for stride in _OCTAVE_STRIDES:
        yield np.insert(powers[::stride], 0, 0)


def kept_on_resume(earlier: np.ndarray, planned: np.ndarray, room: int) -> np.ndarray:
    """Which `earlier` steps stay in a history that goes on to follow `planned`.

    If all the planned ones are there, those stay, as if the run had never stopped. Otherwise
    another plan recorded them, and as many stay as there is `room` for.
    """
    kept = np.isin(earlier, planned)
    count = int(kept.sum())
    if len(earlier) and count < planned.searchsorted(earlier[-1], side="right"):
        others = np.flatnonzero(~kept)
        spare = min(max(room - count, 0), len(others))
        evenly_spaced = np.linspace(0, len(others) - 1, spare).round().astype(np.int64)
        kept[others[evenly_spaced]] = True
    return kept


def memory_limit() -> int:
    """In bytes: half of the machine's."""
    if not hasattr(os, "sysconf"):
        return _MEMORY_IF_UNKNOWN // 2
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2


def _check_fits(rows: int, d: int, runs: int) -> None:
    size, limit = _FLOAT_BYTES * runs * rows * (d + _NUMBERS_BESIDE_COEF), memory_limit()
    if size > limit:
        each = f" for each of {runs:,} runs" if runs > 1 else ""
        raise ValueError(
            f"this history would take {size / 1e9:,.1f} GB ({rows:,} rows of {d + 1:,} weights"
            f"{each}), and the limit here is {limit / 1e9:,.1f} GB: record fewer steps or use "
            "history='auto'"
        )
