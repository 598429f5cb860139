"""Which steps a run records."""

import functools
import os

import numpy as np

from fastgd._inputs import Data
from fastgd._options import Settings

_AUTO_ROWS = 1000
_AUTO_CELLS = 2**19  # wide data gets fewer rows, unless it dwarfs them anyway
NEVER = np.iinfo(np.int64).max


def steps_per_epoch(settings: Settings, data: Data) -> int:
    return 1 if settings.batch_size is None else -(-data.n // settings.batch_size)


def default_max_iter(settings: Settings, data: Data) -> int:
    return max(10_000, 10 * steps_per_epoch(settings, data))


def planned_steps(settings: Settings, data: Data) -> np.ndarray:
    """The steps to record up to `max_iter`, then `NEVER`. A run adds its last step itself."""
    last, history = settings.max_iter or 0, settings.history
    if history == "auto":
        epoch = steps_per_epoch(settings, data)
        rows = min(max(_AUTO_CELLS, data.cells // 50) // (data.d + 2), _AUTO_ROWS)
        return _thinning_steps(last // epoch, epoch, rows)
    if isinstance(history, int):
        _check_fits(last // history + 2, data.d)
        return np.append(np.arange(0, last + 1, history), NEVER)
    listed = [step for step in history or () if isinstance(step, int) and 0 < step <= last]
    _check_fits(len(listed) + 2, data.d)
    return np.array([0, *listed, NEVER])


@functools.lru_cache(maxsize=64)
def _thinning_steps(last: int, unit: int, rows: int) -> np.ndarray:
    """The numbers with as many significant bits as `rows` allows: all at first, then log-spaced.

    A longer run's grid is part of a shorter one's, so a resumed history equals an unbroken one.
    """
    for bits in range(10, 0, -1):
        octaves = [range(min(2**bits, last + 1))]
        octaves += [
            range(2**top, min(2 ** (top + 1), last + 1), 2 ** (top + 1 - bits))
            for top in range(bits, last.bit_length())
        ]
        if sum(map(len, octaves)) - (last in octaves[-1]) <= rows:
            break
    steps = [np.arange(octave.start, octave.stop, octave.step) * unit for octave in octaves]
    return np.concatenate([*steps, [NEVER]])


def _check_fits(rows: int, d: int) -> None:
    size = 8 * rows * (d + 5)
    has_sysconf = hasattr(os, "sysconf")
    limit = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2 if has_sysconf else 2**33
    if size > limit:
        raise ValueError(
            f"this history would take {size / 1e9:,.1f} GB ({rows:,} rows of {d + 1:,} weights), "
            f"and the limit here is {limit / 1e9:,.1f} GB: record fewer steps or use history='auto'"
        )
