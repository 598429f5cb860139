"""The cost that a run lowers, and what is known of its curvature."""

from fastgd._objective.coordinates import Scaling
from fastgd._objective.objective import NO_PENALTY, Objective, Penalty

__all__ = ["NO_PENALTY", "Objective", "Penalty", "Scaling"]
