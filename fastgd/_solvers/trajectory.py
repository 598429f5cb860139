"""What the closed form needs to know of a run, or of a cohort's runs: their modes and matrices."""

from typing import Any

import numpy as np

from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.closed_form import MATRIX, SEARCH, Course, Trajectory
from fastgd._kernels.optimizers import Recurrence
from fastgd._linalg.vectors import EPS
from fastgd._objective import Objective

_DENSE_PROBES = 32  # steps at the start, in which the fast modes die
# Oscillations shrink by at least the root of the velocity's decay in each step. So they are below
# a machine epsilon after this many steps over `1 - decay`.
_TRANSIENT = 80
_LONGEST_TRANSIENT = 1e18  # it must fit an integer
_VANISHED = 4 * EPS  # of a mode's error, relative to what it was


class LinearModes:
    """Those of the Hessian along which a run moves from `origin`, at `velocity` or from rest.

    Runs from rest may have `targets` of their own, each a row like `Modes.target`. Each then moves
    by its row of `amplitudes` times the common directions.
    """

    def __init__(
        self,
        objective: Objective,
        origin: np.ndarray,
        velocity: np.ndarray | None,
        targets: np.ndarray | None = None,
    ) -> None:
        spectrum = objective.spectrum
        self._origin, self._velocity = origin, velocity
        self._inverse_scale = objective.coordinates.inverse_scale
        eigenvalues, travel = spectrum.travel_from(origin, is_unit=targets is not None)
        directions, errors = -travel, np.ones(len(travel))
        if velocity is not None and velocity.any():
            directions = np.vstack([directions, spectrum.split(velocity) * self._inverse_scale])
            eigenvalues, errors = np.tile(eigenvalues, 2), np.append(errors, 0 * errors)
        moves = directions.any(axis=1)  # an unstable mode that is at rest stays so
        if not moves.all():
            directions, eigenvalues, errors = directions[moves], eigenvalues[moves], errors[moves]
        self.eigenvalues, self.errors, self._directions = eigenvalues, errors, directions
        self.amplitudes = None
        if targets is not None:
            amplitudes = np.ones((len(targets), len(travel)))  # no target bears on `Modes.rest`
            amplitudes[:, : len(spectrum.modes.right)] = spectrum.distances(origin, targets)
            self.amplitudes = amplitudes[:, moves]

    def trajectory(self, origin_step: int, errors: np.ndarray, powers: Any) -> Trajectory:
        """`errors` has those of the modes for each cell, in whole vectors."""
        velocity = None
        if self._velocity is not None:
            velocity = _course(self._velocity, self._directions / self._inverse_scale)
        weights = _course(self._origin, self._directions)
        return Trajectory(origin_step, weights, velocity, errors, powers)


def room_for_powers(steps: int, cells: int) -> np.ndarray:
    bits = steps.bit_length() + 1
    return aligned_zeros(bits * 2 * MATRIX, cells).reshape(bits, 2, MATRIX, cells)


def _course(origin: np.ndarray, directions: np.ndarray) -> Course:
    table = aligned_zeros(1 + len(directions), len(origin))
    table[0, : len(origin)] = origin
    table[1:, : len(origin)] = directions
    return Course(table[0], table[1:])


def fill_step_matrix(out: np.ndarray, recurrence: Recurrence, rate: Any, eigenvalues: Any) -> None:
    """Along the first axis of `out`: what a step adds to an error and to a velocity of 1 each."""
    of_gradient, of_velocity, decay = recurrence
    np.multiply(-rate * of_gradient, eigenvalues, out[0])
    out[1] = eigenvalues
    out[2] = -rate * of_velocity
    out[3] = decay - 1


def transient_steps(decay: float) -> int:
    """For so long the gradient and the steps can dip, as the weights swing past the optimum."""
    return int(min(_TRANSIENT / (1 - decay), _LONGEST_TRANSIENT)) if decay else _DENSE_PROBES


def new_searches(step: int, origin_step: int, decays: list[float]) -> np.ndarray:
    """One for each decay. They begin by checking `step` itself."""
    searches = [(step - 1, step, origin_step + transient_steps(decay)) for decay in decays]
    return np.array(searches, SEARCH)


def has_arrived(errors: np.ndarray, changes: np.ndarray) -> Any:
    """Whether only rounding keeps the gradient above its threshold. Modes are the first axis."""
    return (np.abs(errors + changes) <= _VANISHED).all(axis=0)
