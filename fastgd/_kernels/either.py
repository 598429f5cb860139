"""What the loops ask of a descent, which is either a single run or a group of a cohort's runs."""

from fastgd._kernels import group, single
from fastgd._kernels.group import Group
from fastgd._kernels.jit import Function, by_class
from fastgd._kernels.step import Descent


def _either(name: str) -> Function:
    return by_class({Descent: getattr(single, name), Group: getattr(group, name)})


# (descent, source, start, stop, sums): the gradient pass over these rows.
pass_over = _either("pass_over")
# (descent, source, i, intercept_cell, sums): the same over one dense row, which gives `RowSums`.
pass_over_row = _either("pass_over_row")
# (descent, monitor, sums, boost, rate, step): update the weights from sums over `1 / boost` of the
# rows, and say how far they moved.
take_step = _either("take_step")
# (descent, monitor, tests_gradient, is_recording): after a pass over all rows, record the step if
# it is planned, and ask the stop rule.
check = _either("check")
# (descent, monitor): record the weights without their cost.
record_unmeasured = _either("record_unmeasured")
# (descent, monitor): as if no step had been judged.
forget_movement = _either("forget_movement")
# (descent, sums): whether the loss in these sums has overflowed.
is_blowing_up = _either("is_blowing_up")
# (descent, origin, directions, shares, out): `out = origin + shares @ directions`.
combine = _either("combine")
