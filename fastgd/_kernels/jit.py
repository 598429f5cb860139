"""Compile policy: how every kernel is built, cached and chosen by type."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple, cast

import numba
from numba.extending import intrinsic, overload

# Numba infers the types of calls itself, so annotations on kernels are for readers.
Function = Callable[..., Any]

# Numba checks only the caller's file for staleness, so cache names carry a digest of them all.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]

_OPTIONS: dict[str, Any] = {
    "fastmath": False,  # vectors are explicit, so every build adds in the same order
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so they need no reference counts
}


def _entry_point(function: Function, **options: Any) -> Function:
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **(_OPTIONS | options))(function)
    with contextlib.suppress(RuntimeError):  # no writable folder: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def operation(define: Function) -> Function:
    """Numba's `intrinsic`: `define` gets types, and returns a signature and a code generator."""
    return cast(Function, intrinsic(prefer_literal=False)(define))


def kernel(function: Function) -> Function:
    """Compile a serial function that Python calls: lazily, and cached on disk."""
    return _entry_point(function)


def shared_kernel(function: Function) -> Function:
    """Compile a small function that Python calls and that other kernels build in."""
    return _entry_point(function, forceinline=True)


class Twins(NamedTuple):
    """Two builds of one function with a `prange` loop. Run them with `threads.launch`."""

    serial: Any
    parallel: Any


def parallel_kernel(function: Callable[..., None]) -> Twins:
    """Compile with `@njit(parallel=True)`, and without for when threads are unsafe or no use.

    Only Python may call the parallel build: a cached caller of a cached one can segfault.
    """
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_parallel"  # or the two builds would share a cache entry
    return Twins(_entry_point(function), _entry_point(twin, parallel=True, _nrt=True))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and build it into them."""
    compiled = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def by_class(implementations: dict[type, Function]) -> Function:
    """One compiled name for several functions, chosen by the class of the first argument."""

    def dispatch(*arguments: Any) -> None:
        raise TypeError("only compiled code can call this function")

    @overload(dispatch, jit_options=_OPTIONS | {"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
    def choose(*arguments: Any) -> Function:
        return implementations[arguments[0].instance_class]

    return dispatch
