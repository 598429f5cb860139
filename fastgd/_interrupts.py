"""Holding Ctrl-C back during work that cannot be stopped halfway.

An exception in the middle of Numba's imports or registries leaves the compiler broken for the
process, and one inside a callback from LLVM is lost.
"""

import contextlib
import ctypes
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

Handler = Callable[[int, FrameType | None], object]

_SIGACTION_BYTES = 512  # room for any system's `struct sigaction`; Linux's takes 152


@contextlib.contextmanager
def holding_interrupts() -> Iterator[None]:
    """Run the block to its end, and then hand any SIGINT to the program's own handler."""
    handler = signal.getsignal(signal.SIGINT)
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not (is_main_thread and callable(handler)):  # then no Python handler can run in the block
        yield
        return

    arrivals: list[FrameType | None] = []
    try:
        _set_handler(lambda _, frame: arrivals.append(frame))
        yield
    finally:
        _set_handler(handler)
        if arrivals:
            # Called, not signalled again: an event loop has seen this signal already.
            handler(signal.SIGINT, arrivals[0])


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _set_handler(handler: Handler) -> None:
    """Replace Python's handler, and keep any that C code has put in front of it, as Polars does."""
    if os.name != "posix":
        signal.signal(signal.SIGINT, handler)
        return
    sigaction = _c_library().sigaction
    native = ctypes.create_string_buffer(_SIGACTION_BYTES)
    sigaction(signal.SIGINT, None, native)
    try:
        signal.signal(signal.SIGINT, handler)
    finally:
        sigaction(signal.SIGINT, native, None)
