"""What the tests of the vector instructions share.

Operations exist only in compiled code, so each test calls a *probe*: a small kernel that applies
several operations and stores their results. Compiling takes the time, so probes are few.
"""

import ctypes
import mmap

import numba
import numpy as np

from fastgd._kernels.simd import LANES

# Not `jit.kernel`: nothing is cached, so a probe is always compiled from the present sources.
probe = numba.njit(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)

UNWRITTEN = -777.0
_PROT_NONE = 0


def results(*shape):
    """Room for a probe's vectors, in which a missing store shows."""
    return np.full((*shape, LANES), UNWRITTEN)


def random_vectors(*shape, seed=0):
    """Numbers of many sizes, so that the order of a sum shows in its last bits."""
    random = np.random.default_rng(seed)
    shape = (*shape, LANES)
    return random.standard_normal(shape) * 2.0 ** random.integers(-8, 8, shape)


def in_vectors(values):
    """These values, repeated as far as it takes to fill whole vectors."""
    count = -(-len(values) // LANES)
    return np.resize(np.asarray(values, float), (count, LANES))


def zero_padded(values, count):
    """These values as float64 in `count` vectors, cut short or filled up with zeros."""
    cells = np.zeros(count * LANES)
    kept = values[: len(cells)]
    cells[: len(kept)] = kept
    return cells.reshape(count, LANES)


def assert_identical(actual, expected):
    """Equal to the bit, signs of zeros included, except that any NaN matches any other."""
    expected = np.broadcast_to(np.asarray(expected, float), np.shape(actual))
    np.testing.assert_array_equal(actual, expected)
    is_number = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual) & is_number, np.signbit(expected) & is_number)


def page_before_a_guard():
    """A page of bytes. Touching the byte after it kills the process. POSIX only."""
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(pages.ctypes.data + mmap.PAGESIZE)
    failed = ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), _PROT_NONE)
    assert not failed
    return pages[: mmap.PAGESIZE]
