"""The optimizers: each turns the gradient into a direction, and never sees the data.

Their steps are those of `torch.optim`. Each is a NamedTuple of its parameters, so that compiled
code can take it and be cached. `_options.OPTIMIZERS` gives them their public names.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels.jit import compiled_method, subroutine
from fastgd._kernels.simd import ONE, Pack, fma, load, root, splat, store, where_above

Arrays = tuple[np.ndarray, ...]  # one for each of `state_names`, with an entry for each weight

# Decaying state is set to zero from here. It would stick at a denormal number (below 2e-308),
# which some processors are slow at.
_TINY = 1e-290

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8  # the defaults of Kingma and Ba
# Powers are slow, and from these steps on each beta's is below half a machine epsilon.
_BETA1_FADED, _BETA2_FADED = 400, 40_000


class Optimizer:
    """`weights -= rate * direction`. Theory and advice follow from the facts declared here."""

    state_names: tuple[str, ...] = ()  # state starts at zero, and is saved under these names
    is_plain = False  # the direction is the gradient, so a closed form and sparse steps apply
    is_adaptive = False  # it divides by the gradient's size, so weights move by about the rate

    @property
    def gain(self) -> float:
        """Unless adaptive: the direction that a steady unit gradient ends in."""
        return 1.0

    @property
    def stability_limit(self) -> float:
        """Unless adaptive: on a quadratic it blows up once `rate * eigenvalue` exceeds this."""
        return 2.0

    def direction(self, state: Arrays, gradient: Pack, j: int, step: int) -> tuple[Pack, Pack]:
        """Compiled: update `state` for the vector of weights from `j` on, at a step from 0.

        Returns the direction and the gain, with which L1 pulls as hard as the gradient does.
        Vectors are padded with zeros, which must give a zero direction and a finite gain.
        """
        raise NotImplementedError


@subroutine
def store_decaying(array: np.ndarray, j: int, values: Pack) -> None:
    store(array, j, where_above(values, _TINY, values, 0.0))


class GradientDescent(NamedTuple("GradientDescent", []), Optimizer):
    """`direction = gradient`"""

    is_plain = True

    def direction(self, state: Arrays, gradient: Pack, j: int, step: int) -> tuple[Pack, Pack]:
        return gradient, 1.0


class Momentum(NamedTuple("Momentum", [("momentum", float)]), Optimizer):
    """The heavy ball (Polyak, 1964): `direction = velocity = momentum * velocity + gradient`."""

    state_names = ("velocity",)

    @property
    def gain(self) -> float:
        return 1 / (1 - self.momentum)

    @property
    def stability_limit(self) -> float:
        return 2 + 2 * self.momentum

    def direction(self, state: Arrays, gradient: Pack, j: int, step: int) -> tuple[Pack, Pack]:
        return _accelerate(state, self.momentum, gradient, j)


class Nesterov(Momentum):
    """`direction = gradient + momentum * velocity` (as in Sutskever and others, 2013)."""

    @property
    def stability_limit(self) -> float:
        return (2 + 2 * self.momentum) / (1 + 2 * self.momentum)

    def direction(self, state: Arrays, gradient: Pack, j: int, step: int) -> tuple[Pack, Pack]:
        velocity, gain = _accelerate(state, self.momentum, gradient, j)
        return fma(velocity, self.momentum, gradient), gain


@subroutine
def _accelerate(state: Arrays, momentum: float, gradient: Pack, j: int) -> tuple[Pack, float]:
    """The new velocity, and the gain."""
    (velocities,) = state
    velocity = fma(load(velocities, j, None), momentum, gradient)
    store_decaying(velocities, j, velocity)
    return velocity, 1 / (1 - momentum)


class Adam(NamedTuple("Adam", []), Optimizer):
    """The running mean of the gradient over the root of its mean square (Kingma and Ba, 2015)."""

    state_names = "mean", "mean_square"
    is_adaptive = True

    def direction(self, state: Arrays, gradient: Pack, j: int, step: int) -> tuple[Pack, Pack]:
        means, squares = state
        mean = load(means, j, None)
        mean = fma(gradient - mean, 1 - _BETA1, mean)
        store_decaying(means, j, mean)
        square = fma(gradient * (1 - _BETA2), gradient, load(squares, j, None) * _BETA2)
        store_decaying(squares, j, square)

        mean_bias = 1 - _BETA1 ** (step + 1.0) if step < _BETA1_FADED else 1.0
        square_bias = 1 - _BETA2 ** (step + 1.0) if step < _BETA2_FADED else 1.0
        gain = splat(1.0, ONE) / (root(square * (1 / square_bias)) + _EPSILON)
        return mean * gain * (1 / mean_bias), gain


direction = compiled_method("direction")
