"""Proximal steps on a quadratic model, one coordinate at a time."""

import numpy as np

from fastgd._kernels.jit import kernel


@kernel
def shrink_coordinates(
    hessian: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    l1: float,
    sweeps: int,
    threshold: float,
) -> bool:
    """Lower `model(coef) + l1 * sum(abs(coef))` in place, keeping the model's `gradient` true.

    Returns whether a sweep moved the fitted values by less than the root of `threshold`.
    """
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(coef)):
            curvature = hessian[j, j]
            if curvature <= 0:
                continue
            pull = coef[j] * curvature - gradient[j]
            shrunk = (pull - min(max(pull, -l1), l1)) / curvature
            change = shrunk - coef[j]
            if change != 0:
                coef[j] = shrunk
                moved += change * change * curvature
                for k in range(len(coef)):
                    gradient[k] += hessian[j, k] * change
        if moved <= threshold:
            return True
    return False
