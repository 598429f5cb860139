"""When parallel kernels may run. Otherwise their serial twins do, and give the same bits."""

import functools
import multiprocessing
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC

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


def launch(
    serial: Callable[..., None], parallel: Callable[..., None], threads: int, *arguments: Any
) -> None:
    """Run one of two twin kernels: the parallel one if `threads` allows and the pool is free."""
    if threads == 1 or not _pool.acquire(blocking=False):
        serial(*arguments)
        return
    try:
        before = numba.get_num_threads()
        try:
            numba.set_num_threads(threads)
            parallel(*arguments)
        finally:
            numba.set_num_threads(before)
    finally:
        _pool.release()
