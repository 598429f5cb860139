"""Linear steps on a quadratic, in closed form: any step costs about as much as the first.

Along an eigenvector of the Hessian, a step multiplies the error and the velocity by a 2 × 2 matrix
(Goh, "Why momentum really works", 2017). Its powers come from repeated squaring, which needs no
roots, and so has no trouble at critical damping. Each is held less the identity, so that a slow
mode keeps its digits. A single run of plain descent needs only the power of a number.

Arrays by *cell* have an entry for each mode, or in a group for each mode and run.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fastgd._kernels.either import check, combine, forget_movement, pass_over, take_step
from fastgd._kernels.jit import by_class, kernel, subroutine
from fastgd._kernels.layouts import Source
from fastgd._kernels.monitor import NO_STEP, PAUSED, RUNNING, Monitor
from fastgd._kernels.simd import LANES, ONE, Pack, fma, line, load, splat, store
from fastgd._kernels.step import Descent

MATRIX = 4  # rows of cells: the entries of a matrix, column by column

# The search for the first stop. The stop rule fails at `cleared` and holds at `stop`, if known.
# Up to `dense_until` it may hold for one step and then fail again, so each is probed.
SEARCH = np.dtype([("cleared", np.int64), ("stop", np.int64), ("dense_until", np.int64)])
_LARGEST_EXPONENT = 700.0  # `exp` overflows from 709.8
_PROBE_SPACING = 4  # each probe lies a quarter further from the origin than the last


class Course(NamedTuple):
    """The weights, or the velocity: `origin`, plus each mode's change times its direction."""

    origin: np.ndarray
    directions: np.ndarray


class PlainPowers(NamedTuple):
    """By mode. After k steps its error is `(1 - pull) ** k` of what it was."""

    pull: np.ndarray  # rate * eigenvalue
    decay: np.ndarray  # log(abs(1 - pull))


class Trajectory(NamedTuple):
    origin_step: int
    weights: Course
    velocity: Course | None
    errors: np.ndarray  # by cell, at the origin: 1, or 0 for a mode with a velocity of 1 instead
    # A table has, for each bit b, the matrices of 2**b steps and of 2**b - 1 steps.
    powers: np.ndarray | PlainPowers


@subroutine
def _follow(
    matrix: np.ndarray, at: int, error: Pack, velocity: Pack, changes: tuple[Pack, Pack]
) -> tuple[Pack, Pack]:
    """The `changes` of an error and a velocity, after the further steps of this matrix."""
    of_error, of_velocity = changes
    error += of_error
    velocity += of_velocity
    of_error = fma(load(line(matrix, 2), at, None), velocity, of_error)
    of_error = fma(load(line(matrix, 0), at, None), error, of_error)
    of_velocity = fma(load(line(matrix, 1), at, None), error, of_velocity)
    of_velocity = fma(load(line(matrix, 3), at, None), velocity, of_velocity)
    return of_error, of_velocity


def _tabulate(powers: np.ndarray, one_step: np.ndarray) -> None:
    """Fill `powers`, but for its matrix of no steps, which stays zero."""
    for entry in range(MATRIX):
        for at in range(0, one_step.shape[1], LANES):
            store(line(powers[0, 0], entry), at, load(line(one_step, entry), at, None))
    for bit in range(1, len(powers)):
        for kind in range(2):
            half, first, product = powers[bit - 1, 0], powers[bit - 1, kind], powers[bit, kind]
            for column in range(2):
                velocity = splat(column, ONE)
                upper, lower = 2 * column, 2 * column + 1
                for at in range(0, one_step.shape[1], LANES):
                    so_far = load(line(first, upper), at, None), load(line(first, lower), at, None)
                    of_error, of_velocity = _follow(half, at, 1 - velocity, velocity, so_far)
                    store(line(product, upper), at, of_error)
                    store(line(product, lower), at, of_velocity)


def _needs_no_table(powers: PlainPowers, one_step: np.ndarray) -> None:
    pass


def _plain_changes(
    powers: PlainPowers, errors: np.ndarray, steps: int, changes: np.ndarray
) -> None:
    for mode in range(len(powers.pull)):
        change = math.expm1(min(steps * powers.decay[mode], _LARGEST_EXPONENT))
        if powers.pull[mode] > 1 and steps % 2:  # overshooting, so the error changes sign
            change = -2 - change
        changes[0, mode] = change


def _tabled_changes(
    powers: np.ndarray, errors: np.ndarray, steps: int, changes: np.ndarray
) -> None:
    of_errors, of_velocities = line(changes, 0), line(changes, 1)
    # Recorded steps have few bits set, but for a trail of ones, which one matrix covers.
    bit = trailing_zeros(~steps)
    steps >>= bit
    trail = powers[bit, 1]
    zero = splat(0.0, ONE)
    for at in range(0, len(errors), LANES):
        error = load(errors, at, None)
        of_error, of_velocity = _follow(trail, at, error, 1 - error, (zero, zero))
        store(of_errors, at, of_error)
        store(of_velocities, at, of_velocity)
    while steps:
        skipped = trailing_zeros(steps)
        bit += skipped
        steps = (steps >> skipped) - 1
        matrix = powers[bit, 0]
        for at in range(0, len(errors), LANES):
            error = load(errors, at, None)
            so_far = load(of_errors, at, None), load(of_velocities, at, None)
            of_error, of_velocity = _follow(matrix, at, error, 1 - error, so_far)
            store(of_errors, at, of_error)
            store(of_velocities, at, of_velocity)


tabulate = by_class({np.ndarray: _tabulate, PlainPowers: _needs_no_table})
# Of each cell's error and velocity in so many steps from the origin, as the two rows of `changes`.
_find_changes = by_class({np.ndarray: _tabled_changes, PlainPowers: _plain_changes})


@subroutine
def _set_velocity(descent: Descent, course: Course | None, changes: np.ndarray) -> None:
    if course is not None:
        combine(descent, course.origin, course.directions, changes[1], descent.state[0])


@subroutine
def _visit(
    source: Source,
    trajectory: Trajectory,
    changes: np.ndarray,
    descent: Descent,
    monitor: Monitor,
    rate: Any,
    step: int,
    is_recording: bool,
) -> int:
    """Cost and gradient come from a pass over the compressed rows, as in the `gram` engine."""
    course, sums = trajectory.weights, descent.sums
    # `step_tol` judges a real step, so one is taken from the step before.
    judges_step = monitor.step_tol > 0 and step > trajectory.origin_step
    for at in range(step - judges_step, step + 1):
        _find_changes(trajectory.powers, trajectory.errors, at - trajectory.origin_step, changes)
        combine(descent, course.origin, course.directions, changes[0], descent.weights)
        pass_over(descent, source, 0, source.samples.n, sums)
        if at < step:
            _set_velocity(descent, trajectory.velocity, changes)
            monitor.counters["movement"] = take_step(descent, monitor, sums, 1.0, rate, at)
    monitor.counters["step"] = step
    return check(descent, monitor, True, is_recording)


@subroutine
def _next_probe(trajectory: Trajectory, monitor: Monitor, search: Any) -> int:
    cleared = search["cleared"]
    before_last = monitor.max_iter - 1  # it shows a rising cost
    if cleared >= before_last:
        return monitor.max_iter
    if monitor.counters["threshold"] < 0 and not monitor.step_tol:
        return before_last  # only an overflow could stop the run, and that lasts
    if cleared < search["dense_until"]:
        return cleared + 1
    return min(cleared + 1 + (cleared - trajectory.origin_step) // _PROBE_SPACING, before_last)


@subroutine
def march(
    source: Source,
    trajectory: Trajectory,
    changes: np.ndarray,
    search: Any,
    descent: Descent,
    monitor: Monitor,
    rate: Any,
    visits: int,
) -> int:
    """Find the first stop by probes and bisection, and visit the recorded steps on the way.

    It pauses after so many `visits`, at the last step that it has reached for good.
    """
    reached, status = monitor.counters["step"], RUNNING
    for left in range(visits, -1, -1):
        cleared, stop = search["cleared"], search["stop"]
        planned = monitor.records.steps[monitor.counters["recorded"]]
        is_probe = left > 0 and stop != cleared + 1 and planned > cleared
        if left == 0:
            step = reached
            forget_movement(descent, monitor)  # a probe's; at the origin no step would replace it
        elif not is_probe:
            step = min(planned, cleared + 1)
        elif stop == NO_STEP:
            step = _next_probe(trajectory, monitor, search)
        else:
            step = cleared + (stop - cleared) // 2
        status = _visit(source, trajectory, changes, descent, monitor, rate, step, not is_probe)
        if is_probe and status == RUNNING:
            search["cleared"] = step
        elif is_probe:
            search["stop"] = step
        elif status != RUNNING:  # the run may yet go on, if its proof fails
            search["cleared"], search["stop"] = step - 1, step
            break
        else:
            reached = step
            if step == stop:
                search["cleared"], search["stop"] = step, NO_STEP
    _set_velocity(descent, trajectory.velocity, changes)
    return PAUSED if status == RUNNING else status


@kernel
def descend(
    source: Source,
    trajectory: Trajectory,
    one_step: np.ndarray,
    changes: np.ndarray,
    search: Any,
    descent: Descent,
    monitor: Monitor,
    rate: float,
    visits: int,
) -> int:
    tabulate(trajectory.powers, one_step)
    return march(source, trajectory, changes, search, descent, monitor, rate, visits)
