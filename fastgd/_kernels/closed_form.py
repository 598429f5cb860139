"""Plain descent at a fixed rate, in closed form: any step costs as much as the first."""

import math
from typing import NamedTuple

import numpy as np

from fastgd._kernels.gradient import sweep
from fastgd._kernels.jit import kernel, subroutine
from fastgd._kernels.layouts import Layout, Samples
from fastgd._kernels.loop import State, take_step
from fastgd._kernels.optimizers import Plain
from fastgd._kernels.simd import LANES, fma, line, load, store
from fastgd._kernels.step import (
    FAR,
    MOVED,
    RUNNING,
    STEP,
    Monitor,
    Objective,
    measure,
    review,
    verdict,
)


class Path(NamedTuple):
    """After k steps the weights are `origin + sum(travel[i] * (1 - (1 - pull[i]) ** k))`."""

    origin: np.ndarray
    origin_step: int
    travel: np.ndarray  # for each eigenvector, the way along it from the origin to the optimum
    pull: np.ndarray  # rate * eigenvalue
    decay: np.ndarray  # log(abs(1 - pull))
    rate: float


@subroutine
def _jump(path: Path, step: int, weights: np.ndarray) -> None:
    steps = step - path.origin_step
    for j in range(0, len(weights), LANES):
        store(weights, j, load(path.origin, j, None))
    for mode in range(len(path.pull) if steps else 0):
        covered = -math.expm1(min(steps * path.decay[mode], 700.0))
        if path.pull[mode] > 1 and steps % 2:  # overshooting: the error changes sign each step
            covered = 2 - covered
        travel = line(path.travel, mode)
        for j in range(0, len(weights), LANES):
            store(weights, j, fma(load(travel, j, None), covered, load(weights, j, None)))


@kernel
def visit(
    X: Layout,
    samples: Samples,
    path: Path,
    objective: Objective,
    rule: Plain,
    state: State,
    monitor: Monitor,
    steps: np.ndarray,
    recording: bool,
) -> int:
    """Go to each of `steps` until the stop rule says so, and return the status.

    Cost and gradient come from a sweep of the reduced data, as in the other engines.
    """
    weights, sums, status = state.weights, state.sums, RUNNING
    for step in steps:
        moved = FAR if step > path.origin_step else int(monitor.levels[MOVED])
        first = step - 1 if monitor.step_tol > 0 and step > path.origin_step else step
        for at in range(first, step + 1):
            _jump(path, at, weights)
            sweep(X, samples, weights, 0, samples.n, sums)
            if at < step:
                moved = take_step(
                    objective, rule, state, sums, 1.0, path.rate, at, monitor.step_tol, True
                )
        cost, gap = measure(objective, weights, sums, state.gradient)
        monitor.counts[STEP] = step
        if recording:
            status = review(objective, monitor, weights, step, cost, gap, moved)
        else:
            status = verdict(monitor, step, cost, gap, moved)
        if status != RUNNING:
            break
    return status
