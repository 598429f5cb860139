"""The optimizers: each turns the gradient into a direction, and never sees the data.

Their steps are those of `torch.optim`. Each is a NamedTuple of its parameters, so that compiled
code can take it and be cached. `_options.OPTIMIZERS` gives them their public names.
"""

from typing import Any, NamedTuple

import numpy as np

from fastgd._kernels.jit import compiled_method, subroutine
from fastgd._kernels.simd import Pack, fma, load, root, store, where_above

Arrays = tuple[np.ndarray, ...]  # one for each of `state_names`, with an entry for each weight

# Decaying state is set to zero from here. It would stick at a denormal number (below 2e-308),
# which some processors are slow at.
_TINY = 1e-290

# Powers are slow, and after so many times `1 / (1 - beta)` steps they are below a machine epsilon.
_FADED = 40


class Recurrence(NamedTuple):
    """`direction = of_gradient * gradient + of_velocity * velocity`, and then
    `velocity = decay * velocity + gradient`. On a quadratic, such steps have a closed form.
    """

    of_gradient: Any  # each is a number, or an array of them for many runs
    of_velocity: Any
    decay: Any


class Optimizer:
    """`weights -= rate * direction`. Theory and advice follow from the facts declared here."""

    state_names: tuple[str, ...] = ()  # state starts at zero, and is saved under these names
    is_plain = False  # the direction is the gradient, so sparse steps apply
    is_adaptive = False  # it divides by the gradient's size, so weights move by about the rate

    @property
    def gain(self) -> float:
        """Unless adaptive: the direction that a steady unit gradient ends in."""
        return 1.0

    @property
    def stability_limit(self) -> float:
        """Unless adaptive: on a quadratic it blows up once `rate * eigenvalue` exceeds this."""
        return 2.0

    @property
    def recurrence(self) -> Recurrence | None:
        """If it has this form. Its state is then the velocity, or nothing."""
        return None

    def at_step(self, step: int) -> Any:
        """Compiled: what `direction` needs to know of a step from 0, worked out once for it."""
        return step

    def direction(self, state: Arrays, gradient: Pack, j: int, timing: Any) -> tuple[Pack, Pack]:
        """Compiled: update `state` for the vector of weights from `j` on.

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
    recurrence = Recurrence(1.0, 0.0, 0.0)

    def direction(self, state: Arrays, gradient: Pack, j: int, timing: Any) -> tuple[Pack, Pack]:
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

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(1.0, self.momentum, self.momentum)

    def direction(self, state: Arrays, gradient: Pack, j: int, timing: Any) -> tuple[Pack, Pack]:
        return _accelerate(state, self.momentum, gradient, j)


class Nesterov(Momentum):
    """`direction = gradient + momentum * velocity` (as in Sutskever and others, 2013)."""

    @property
    def stability_limit(self) -> float:
        return (2 + 2 * self.momentum) / (1 + 2 * self.momentum)

    @property
    def recurrence(self) -> Recurrence:
        return Recurrence(1 + self.momentum, self.momentum**2, self.momentum)

    def direction(self, state: Arrays, gradient: Pack, j: int, timing: Any) -> tuple[Pack, Pack]:
        velocity, gain = _accelerate(state, self.momentum, gradient, j)
        return fma(velocity, self.momentum, gradient), gain


@subroutine
def _accelerate(state: Arrays, momentum: float, gradient: Pack, j: int) -> tuple[Pack, float]:
    """The new velocity, and the gain."""
    (velocities,) = state
    velocity = fma(load(velocities, j, None), momentum, gradient)
    store_decaying(velocities, j, velocity)
    return velocity, 1 / (1 - momentum)


class Adam(NamedTuple("Adam", [("betas", tuple[float, float]), ("eps", float)]), Optimizer):
    """The running mean of the gradient over the root of its mean square (Kingma and Ba, 2015)."""

    state_names = "mean", "mean_square"
    is_adaptive = True

    def at_step(self, step: int) -> tuple[float, float]:
        return _correction(self.betas[0], step), _correction(self.betas[1], step)

    def direction(self, state: Arrays, gradient: Pack, j: int, timing: Any) -> tuple[Pack, Pack]:
        means, squares = state
        beta1, beta2 = self.betas
        mean = load(means, j, None)
        mean = fma(gradient - mean, 1 - beta1, mean)
        store_decaying(means, j, mean)
        square = fma(gradient * (1 - beta2), gradient, load(squares, j, None) * beta2)
        store_decaying(squares, j, square)

        of_mean, of_square = timing
        gain = 1 / (root(square * of_square) + self.eps)
        return mean * gain * of_mean, gain


@subroutine
def _correction(beta: float, step: int) -> float:
    """Of the bias of a running mean that began at zero."""
    if step * (1 - beta) >= _FADED:
        return 1.0
    return 1 / (1 - beta ** (step + 1.0))


at_step = compiled_method("at_step")
direction = compiled_method("direction")
