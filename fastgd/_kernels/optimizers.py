"""Update rules: each turns a vector of the gradient into a direction, and never sees the data.

The steps are those of `torch.optim`. A rule also gives its *gain*, the direction that a steady
unit gradient ends in, so that the L1 penalty can pull as hard as the gradient does.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.jit import by_class
from fastgd._kernels.simd import ONE, Pack, fma, line, load, root, splat, store, where_above

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_TINY = 1e-290  # a decaying buffer would stick at a denormal, which some processors are slow at


class Plain(NamedTuple):
    """`direction = gradient`"""

    memory: np.ndarray  # no rows, unless sparse batches keep the weights there


class Momentum(NamedTuple):
    """`v = momentum * v + gradient`; the direction is `v`, or `gradient + momentum * v`."""

    memory: np.ndarray  # v
    momentum: float
    nesterov: bool


class Adam(NamedTuple):
    """The running mean of the gradient over the root of its running mean square."""

    memory: np.ndarray  # the two means


Rule = Plain | Momentum | Adam


def _plain(rule: Plain, gradient: Pack, j: int, step: int) -> Pack:
    return gradient, 1.0


def _momentum(rule: Momentum, gradient: Pack, j: int, step: int) -> Pack:
    velocities = line(rule.memory, 0)
    velocity = fma(load(velocities, j, None), rule.momentum, gradient)
    store(velocities, j, where_above(velocity, _TINY, velocity, 0.0))
    if rule.nesterov:
        velocity = fma(velocity, rule.momentum, gradient)
    return velocity, 1 / (1 - rule.momentum)


def _adam(rule: Adam, gradient: Pack, j: int, step: int) -> Pack:
    means, squares = line(rule.memory, 0), line(rule.memory, 1)
    mean = fma(gradient - load(means, j, None), 1 - _BETA1, load(means, j, None))
    square = fma(gradient * (1 - _BETA2), gradient, load(squares, j, None) * _BETA2)
    store(means, j, where_above(mean, _TINY, mean, 0.0))
    store(squares, j, where_above(square, _TINY, square, 0.0))
    # Powers are slow, and these are lost in rounding after so many steps.
    mean_bias = 1 - _BETA1 ** (step + 1.0) if step < 400 else 1.0
    square_bias = 1 - _BETA2 ** (step + 1.0) if step < 40_000 else 1.0
    gain = splat(1.0, ONE) / (root(square * (1 / square_bias)) + _EPSILON)
    return mean * gain * (1 / mean_bias), gain


direction = by_class({Plain: _plain, Momentum: _momentum, Adam: _adam})
