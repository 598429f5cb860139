"""Stateless random numbers: any one of them follows from a counter alone."""

import numpy as np

from fastgd._kernels.jit import subroutine


@subroutine
def scramble(counter: int) -> np.uint64:
    """The output function of SplitMix64."""
    bits = (np.uint64(counter) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@subroutine
def hash_key(counter: int) -> float:
    """An odd random integer, as the bits of a float64."""
    return np.uint64(scramble(counter) | np.uint64(1)).view(np.float64)


@subroutine
def shuffle(order: np.ndarray, n: int, seed: int, epoch: int) -> None:
    """Fill `order[:n]` with this epoch's permutation, whatever it held (Fisher-Yates)."""
    counter = np.int64(scramble(np.int64(scramble(seed)) + epoch))
    for i in range(n):
        fraction = np.int64(scramble(counter + i) >> np.uint64(12)) * 2.0**-52
        other = np.uint64(np.int64(fraction * (i + 1)))
        order[i] = order[other]
        order[other] = i
