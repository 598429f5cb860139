"""Stateless random numbers: any one of them follows from a counter alone.

Saved fingerprints and the order of mini-batches depend on every bit of these.
"""

import numpy as np

from fastgd._kernels.jit import subroutine

SHUFFLE, REPLACE, CYCLIC = range(3)  # how mini-batches draw their rows

# SplitMix64's constants. All are unsigned, since a signed operand would change the result's type.
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_FIRST_SHIFT = np.uint64(30)
_SECOND_SHIFT = np.uint64(27)
_LAST_SHIFT = np.uint64(31)
_ONE = np.uint64(1)

# A random fraction has the 52 bits that a float64 stores, so it is exact and stays below 1.
_FRACTION_BITS = 52
_SPARE_BITS = np.uint64(64 - _FRACTION_BITS)
_FRACTION_UNIT = 2.0**-_FRACTION_BITS


@subroutine
def scramble(counter: int) -> np.uint64:
    """The output of SplitMix64 at position `counter`, from a seed of zero.

    After Steele, Lea and Flood, "Fast splittable pseudorandom number generators" (2014). As plain
    Python, this takes an array of counters too.
    """
    bits = (np.uint64(counter) + _ONE) * _GOLDEN_GAMMA
    bits = (bits ^ (bits >> _FIRST_SHIFT)) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> _SECOND_SHIFT)) * _SECOND_MULTIPLIER
    return bits ^ (bits >> _LAST_SHIFT)


@subroutine
def odd_key(counter: int) -> np.uint64:
    """A random integer. It is odd, so multiplying by it loses no bit."""
    return scramble(counter) | _ONE


@subroutine
def hash_key(counter: int) -> float:
    """`odd_key`, in the bits of a float64."""
    return np.uint64(odd_key(counter)).view(np.float64)


@subroutine
def _random_below(limit: int, counter: int) -> np.uint64:
    bits = scramble(counter) >> _SPARE_BITS
    fraction = np.int64(bits) * _FRACTION_UNIT
    # Floats convert faster to a signed type, and an unsigned index needs no test of its sign.
    return np.uint64(np.int64(fraction * limit))


@subroutine
def draw_rows(order: np.ndarray, length: int, n: int, sampling: int, seed: int, epoch: int) -> None:
    """Fill `order` with the `length` rows of this epoch, out of `n`, whatever it held.

    The shuffle is the inside-out form of Fisher and Yates's: Knuth, "The Art of Computer
    Programming", volume 2, section 3.4.2.
    """
    seed_counter = np.int64(scramble(seed))
    epoch_counter = np.int64(scramble(seed_counter + epoch))
    if sampling == SHUFFLE:
        for i in range(n):
            other = _random_below(i + 1, epoch_counter + i)
            order[i] = order[other]
            order[other] = i
    elif sampling == REPLACE:
        for i in range(length):
            order[i] = _random_below(n, epoch_counter + i)
    else:
        for i in range(length):
            order[i] = i
