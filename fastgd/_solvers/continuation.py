"""Lowering an L1 penalty in stages, as in the homotopy method of Xiao and Zhang (2013).

On wide data a small penalty lets a step fit y with any columns, and it then takes very long to
find the right ones. A stage that starts near its own minimum keeps few columns in use.
"""

import math

import numpy as np

from fastgd._objective.point import Point
from fastgd._solvers.proof import Proof

STAGE_RATIO = 10.0  # few stages, each still near enough to the last to start well
_STAGE_SLACK = 0.2  # a stage is over when no derivative is off by this share of its penalty


def current_stage(proof: Proof, point: Point, l1: float, highest: float) -> float:
    """The largest penalty up to `highest` whose minimum is not yet reached, or else `l1`."""
    if highest <= l1:
        return l1
    # Rounding alone can give a column in large units any derivative.
    noise = proof.rounding.gap_error(point, 0.0) ** 0.5
    scale = proof.hessian.inverse_spread

    def largest(gradient: np.ndarray) -> float:
        sizes = np.abs(gradient[:-1])
        return float(sizes.max(initial=0, where=sizes * scale[:-1] > noise))

    stage = highest
    if highest == math.inf:
        stage = largest(point.gradient) / STAGE_RATIO
    while stage > l1 and largest(point.least_subgradient(stage)) <= _STAGE_SLACK * stage:
        stage /= STAGE_RATIO
    return max(stage, l1)
