"""When parallel kernels may run. Otherwise their serial twins do, and give the same bits."""

import functools
import multiprocessing
import os
import threading
import time
from pathlib import Path
from typing import Any

import numba

from fastgd._interrupts import holding_interrupts
from fastgd._kernels.jit import Twins

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_TOLERATED_SECONDS = 0.01

# The workqueue layer aborts the process if two Python threads launch kernels at once.
_pool = threading.Lock()
_forked = False


def _note_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


@functools.cache
def _imported_after_fork() -> bool:
    stat = Path("/proc/self/stat")
    if not stat.exists():
        return False
    flags = stat.read_bytes().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


@functools.cache
@holding_interrupts()
def _start_pool() -> None:
    unset = multiprocessing.get_start_method(allow_none=True) is None
    numba.get_num_threads()
    if unset:  # starting the pool fixes the start method, which is the host program's to choose
        multiprocessing.set_start_method(None, force=True)


def usable_threads(requested: int | None) -> int:
    """How many threads a pass may use; `None` asks for Numba's current setting."""
    # GNU OpenMP dies in a forked child, even if only another library used it in the parent.
    if requested == 1 or _forked or _imported_after_fork():
        return 1
    _start_pool()
    if requested is None:
        return int(numba.get_num_threads())
    return min(requested, int(numba.config.NUMBA_NUM_THREADS))


class _Pace:
    """Notices when threads are slower than one thread would be.

    With a core taken by something else, each launch waits milliseconds for its last thread.
    Times are compared as multiples of the caller's estimate, and each serial run corrects that.
    """

    def __init__(self) -> None:
        self.crowded_until = 0.0
        self._lost, self._serial, self._parallel = 0.0, 2.5, 0.0

    def note_serial(self, seconds: float, estimate: float) -> None:
        self._serial = seconds / estimate
        if self._serial > self._parallel:  # the machine is slow, not crowded
            self.crowded_until = 0.0

    def note_parallel(self, seconds: float, estimate: float) -> None:
        self._lost = max(self._lost + seconds - self._serial * estimate, 0.0)
        if self._lost > _TOLERATED_SECONDS:
            self.crowded_until = time.perf_counter() + min(20 * self._lost, 0.3)
            self._lost, self._parallel = 0.0, seconds / estimate


_pace = _Pace()


def launch(twins: Twins, threads: int, estimate: float, *arguments: Any) -> None:
    """Run the parallel twin if `threads` allows and the pool is free; otherwise the serial one.

    `estimate` is about how many seconds two cores should take.
    """
    if threads == 1 or not _pool.acquire(blocking=False):
        twins.serial(*arguments)
        return
    try:
        before, builds = numba.get_num_threads(), len(twins.parallel.overloads)
        began = time.perf_counter()
        is_crowded = began < _pace.crowded_until
        try:
            numba.set_num_threads(1 if is_crowded else threads)
            twins.parallel(*arguments)
        finally:
            numba.set_num_threads(before)
        if len(twins.parallel.overloads) == builds:  # or else the time was compilation
            note = _pace.note_serial if is_crowded else _pace.note_parallel
            note(time.perf_counter() - began, estimate)
    finally:
        _pool.release()
