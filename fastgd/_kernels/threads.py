"""When parallel kernels may run. Otherwise their serial twins do, and give the same bits."""

import contextlib
import functools
import multiprocessing
import os
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numba

from fastgd._interrupts import holding_interrupts
from fastgd._kernels.jit import Twins

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC
_FLAGS_FIELD = 6  # of /proc/self/stat, counted from the end of the program's name: see proc(5)

# Time lost to threads before launches drop to one. A stall lasts milliseconds, so it takes several.
_TOLERATED_SECONDS = 0.01
# They then stay on one thread for so many times the loss: trying again costs about 5% of the time.
_PAUSE_PER_SECOND_LOST = 20
_LONGEST_PAUSE_SECONDS = 0.3  # so that one long stall does not keep a freed core idle for long
_WARY_SECONDS = 1.0  # after a pause
# One thread's time over the estimate, until it is measured: twice that of two cores, and a margin.
_ASSUMED_SERIAL_RATIO = 2.5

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
    """Whether Linux knows this process as a forked child. `_note_fork` misses an earlier fork."""
    stat = Path("/proc/self/stat")
    if not stat.exists():
        return False
    _, _, after_name = stat.read_bytes().rpartition(b")")  # the name may hold spaces or brackets
    flags = int(after_name.split()[_FLAGS_FIELD])
    return bool(flags & _FORKED_WITHOUT_EXEC)


@functools.cache
@holding_interrupts()
def _start_pool() -> None:
    was_unset = multiprocessing.get_start_method(allow_none=True) is None
    numba.get_num_threads()  # starts the pool
    if was_unset:  # starting the pool fixes the start method, which is the host program's to choose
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
    Times are compared as ratios to the caller's estimate, since launches differ in size.
    """

    def __init__(self) -> None:
        self.crowded_until = 0.0  # by `time.perf_counter`; till then, launches use one thread
        self._seconds_lost = 0.0
        self._serial_ratio = _ASSUMED_SERIAL_RATIO
        self._stalled_ratio = 0.0  # of the parallel launch that began the last pause

    def note_serial(self, seconds: float, estimate: float) -> None:
        """Learn what one thread takes, and end the pause if the threads did better."""
        self._serial_ratio = seconds / estimate
        if self._serial_ratio > self._stalled_ratio:  # the machine is slow, not crowded
            self.crowded_until = 0.0

    def note_parallel(self, seconds: float, estimate: float) -> None:
        """Add up the time lost against one thread, and begin a pause when it is too much."""
        serial_seconds = self._serial_ratio * estimate
        self._seconds_lost = max(self._seconds_lost + seconds - serial_seconds, 0.0)
        if self._seconds_lost > _TOLERATED_SECONDS:
            pause = min(_PAUSE_PER_SECOND_LOST * self._seconds_lost, _LONGEST_PAUSE_SECONDS)
            self.crowded_until = time.perf_counter() + pause
            self._seconds_lost = 0.0
            self._stalled_ratio = seconds / estimate


_pace = _Pace()


@contextlib.contextmanager
def only_serial_launches() -> Iterator[None]:
    """For a caller whose own threads take all the cores."""
    is_ours = _pool.acquire(blocking=False)
    try:
        yield
    finally:
        if is_ours:
            _pool.release()


def is_steady() -> bool:
    """Whether no launch has stalled of late. Only then should one hold many parallel loops."""
    return time.perf_counter() > _pace.crowded_until + _WARY_SECONDS


def launch(twins: Twins, threads: int, estimate: float, *arguments: Any) -> None:
    """Run the parallel twin if `threads` allows and the pool is free; otherwise the serial one.

    `estimate` is about how many seconds two cores should take.
    """
    if threads == 1 or not _pool.acquire(blocking=False):
        twins.serial(*arguments)
        return
    try:
        _launch_parallel(twins.parallel, threads, estimate, arguments)
    finally:
        _pool.release()


def _launch_parallel(
    parallel: Any, threads: int, estimate: float, arguments: tuple[Any, ...]
) -> None:
    """Call a parallel kernel and time it. On a crowded machine it gets one thread."""
    threads_before = numba.get_num_threads()
    builds_before = len(parallel.overloads)
    began = time.perf_counter()
    is_crowded = began < _pace.crowded_until
    try:
        numba.set_num_threads(1 if is_crowded else threads)
        parallel(*arguments)
    finally:
        numba.set_num_threads(threads_before)
    seconds = time.perf_counter() - began
    if len(parallel.overloads) != builds_before:
        return  # the time went into compiling
    if is_crowded:
        _pace.note_serial(seconds, estimate)
    else:
        _pace.note_parallel(seconds, estimate)
