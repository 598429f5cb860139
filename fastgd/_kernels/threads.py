"""When parallel kernels may run. Otherwise their serial twins do, and give the same bits."""

import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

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


def _timed(
    kernel: Any, note: Callable[[float, float], None], estimate: float, *arguments: Any
) -> None:
    builds, began = len(kernel.overloads), time.perf_counter()
    kernel(*arguments)
    if len(kernel.overloads) == builds:  # or else the time was compilation
        note(time.perf_counter() - began, estimate)


def launch(twins: Twins, threads: int, estimate: float, *arguments: Any) -> None:
    """Run the parallel twin if `threads` allows and the pool and the cores are free.

    `estimate` is about how many seconds two cores should take.
    """
    if threads == 1:
        twins.serial(*arguments)
    elif time.perf_counter() < _pace.crowded_until:
        _timed(twins.serial, _pace.note_serial, estimate, *arguments)
    elif not _pool.acquire(blocking=False):
        twins.serial(*arguments)
    else:
        before = numba.get_num_threads()
        try:
            numba.set_num_threads(threads)
            _timed(twins.parallel, _pace.note_parallel, estimate, *arguments)
        finally:
            _pool.release()
            numba.set_num_threads(before)
