"""Compile policy: how every kernel is built, cached and chosen by type."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, overload

from fastgd._interrupts import holding_interrupts
from fastgd._kernels.cache import KernelCache

# Numba infers the types of calls itself, so annotations on kernels are for readers.
Function = Callable[..., Any]

_SYMBOL_NUMBER_BYTES = 8

_OPTIONS: dict[str, Any] = {
    "fastmath": False,  # vectors are explicit, so every build adds in the same order
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so they need no reference counts
}


@contextlib.contextmanager
def _unique_symbols() -> Iterator[None]:
    """Number the functions compiled in this block from a random start.

    A symbol is made of a function's name, its number in the process and the names of its
    argument types. Counting from 1, two processes can cache different code under one symbol, as
    with closures from one factory. A caller that builds in both then runs one for the other.
    """
    start = int.from_bytes(os.urandom(_SYMBOL_NUMBER_BYTES))
    with global_compiler_lock:
        numbers = FunctionIdentity._unique_ids
        FunctionIdentity._unique_ids = itertools.count(start)
        try:
            yield
        finally:
            FunctionIdentity._unique_ids = numbers


def _interpreted(function: Function) -> Function:
    """The kernel as plain Python, if it calls no helper: those lead to vector instructions."""
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    if any(callable(value) for value in used):
        raise ValueError("fastgd needs Numba's compiler for this: unset NUMBA_DISABLE_JIT")
    return function


class _EntryPoint(CPUDispatcher):
    """What `numba.njit` returns, with guards. Calls of compiled code reach none of them."""

    def enable_caching(self) -> None:
        self._cache = KernelCache(self.py_func, self.targetoptions)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls this when Python passes types that have no build in memory."""
        if numba.config.DISABLE_JIT:
            return _interpreted(self.py_func)
        with holding_interrupts(), _unique_symbols():
            return super()._compile_for_args(*arguments)


def _entry_point(function: Function, **options: Any) -> Function:
    options = _OPTIONS | {"nopython": True, "nogil": True} | options
    compiled = _EntryPoint(function, locals={}, targetoptions=options)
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
    twin.__qualname__ += "_parallel"  # tells them apart in profiles and error messages
    return Twins(_entry_point(function), _entry_point(twin, parallel=True, _nrt=True))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, and build it into them."""
    compiled = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """As `subroutine`, but pasted in before typing: only so can it return a view or a record."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def as_subroutine(compiled: Any) -> Function:
    """A kernel without its entry for Python, which is slow to compile if it takes many arrays."""
    return subroutine(compiled.py_func)


def _by_first_argument(implementation_for: Callable[[type], Function]) -> Function:
    """One compiled name for several functions, chosen by the class of a NamedTuple or an array."""

    def dispatch(*arguments: Any) -> None:
        raise TypeError("only compiled code can call this function")

    @overload(dispatch, jit_options=_OPTIONS | {"forceinline": True}, strict=False)  # type: ignore[untyped-decorator]
    def choose(*arguments: Any) -> Function:
        first = arguments[0]
        is_array = isinstance(first, numba.types.Array)
        return implementation_for(np.ndarray if is_array else first.instance_class)

    return dispatch


def by_class(implementations: dict[type, Function]) -> Function:
    """For kernels: calls the function that this table has for the first argument's class."""
    return _by_first_argument(implementations.__getitem__)


def compiled_method(name: str) -> Function:
    """For kernels, which cannot write `value.name(...)`: they write `name(value, ...)`."""
    return _by_first_argument(lambda kind: getattr(kind, name))
