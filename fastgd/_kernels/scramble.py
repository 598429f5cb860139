"""Stateless random numbers: any one of them follows from a counter alone.

Saved fingerprints and the order of mini-batches depend on every bit of these.
"""

import numpy as np

from fastgd._kernels.jit import subroutine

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
def hash_key(counter: int) -> float:
    """A random integer, in the bits of a float64. It is odd, so multiplying by it loses no bit."""
    odd = np.uint64(scramble(counter) | _ONE)
    return odd.view(np.float64)


@subroutine
def shuffle(order: np.ndarray, n: int, seed: int, epoch: int) -> None:
    """Fill `order[:n]` with this epoch's permutation, whatever it held.

    This is the inside-out form of the Fisher-Yates shuffle: Knuth, "The Art of Computer
    Programming", volume 2, section 3.4.2.
    """
    seed_counter = np.int64(scramble(seed))
    epoch_counter = np.int64(scramble(seed_counter + epoch))
    for i in range(n):
        bits = scramble(epoch_counter + i) >> _SPARE_BITS
        fraction = np.int64(bits) * _FRACTION_UNIT
        # One of 0..i. Floats convert faster to a signed type; an unsigned index needs no sign test.
        other = np.uint64(np.int64(fraction * (i + 1)))
        order[i] = order[other]
        order[other] = i
