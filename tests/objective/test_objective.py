"""An objective's value, and that no changed copy of it sees a stale cache."""

import dataclasses

import numpy as np
import pytest

from fastgd._data import as_data
from fastgd._kernels.losses import HALF_SQUARED, Huber, Squared
from fastgd._objective import Objective, Penalty, Scaling
from tests.reference import assert_close, regression

X, y = regression(80, 5)
DESIGN = np.column_stack([X, np.ones(80)])
WEIGHTS = np.linspace(-1, 1, 6)


def hessian(multiple, l2):
    return multiple * DESIGN.T @ DESIGN / 80 + l2 * np.diag([1, 1, 1, 1, 1, 0])


def assert_is_ridge(objective, multiple, l2):
    """This fills each of its caches."""
    residuals, coef = DESIGN @ WEIGHTS - y, WEIGHTS[:-1]
    cost = multiple * np.mean(residuals**2) / 2 + l2 / 2 * coef @ coef
    gradient = multiple * residuals @ DESIGN / 80 + l2 * np.append(coef, 0)
    for evaluate in objective.evaluator(False), objective.compressed_evaluator(False):
        point = evaluate(WEIGHTS)
        assert point.cost == pytest.approx(cost, rel=1e-12)
        assert_close(point.gradient, gradient, 1e-12)
    largest = np.linalg.eigvalsh(hessian(multiple, l2))[-1]
    assert objective.spectrum.largest == pytest.approx(largest, rel=1e-12)
    centred = multiple * np.cov(X.T, ddof=0) + l2 * np.eye(5)
    step = objective.hessian.exact.solve(WEIGHTS)
    assert_close(step[:-1], np.linalg.solve(centred, coef), 1e-12)


def test_another_penalty_has_caches_of_its_own():
    first = Objective(as_data(X, y), HALF_SQUARED, Penalty(l1=0.0, l2=0.1))
    assert_is_ridge(first, 1, 0.1)
    assert_is_ridge(first.with_penalty(Penalty(l1=0.0, l2=7.0)), 1, 7.0)
    assert_is_ridge(first, 1, 0.1)


def test_another_penalty_reads_no_statistics_again(monkeypatch):
    first = Objective(as_data(X, y), HALF_SQUARED)
    assert_is_ridge(first, 1, 0)
    monkeypatch.setattr(first.data, "compute_statistics", None)
    assert_is_ridge(first.with_penalty(Penalty(l1=0.0, l2=7.0)), 1, 7.0)


def test_another_loss_shares_the_factor_only_at_the_same_multiple():
    first = Objective(as_data(X, y), HALF_SQUARED)
    assert_is_ridge(first, 1, 0)
    assert_is_ridge(first.with_loss(Squared(2.0)), 2, 0)
    robust = first.with_loss(Huber(1e-3))
    assert robust.hessian is first.hessian
    cost = 1e-3 * np.mean(np.abs(DESIGN @ WEIGHTS - y) - 5e-4)
    assert robust.evaluator(False)(WEIGHTS).cost == pytest.approx(cost, rel=1e-12)


@pytest.mark.parametrize("scaling", Scaling)
def test_the_scaling_changes_no_cost(scaling):
    objective = Objective(as_data(X, y), HALF_SQUARED, Penalty(l1=0.3, l2=0.1), scaling=scaling)
    coef, intercept = WEIGHTS[:-1], WEIGHTS[-1]
    weights = objective.coordinates.from_user(coef, intercept)
    penalty = 0.3 * np.abs(coef).sum() + 0.05 * coef @ coef
    cost = np.mean((DESIGN @ WEIGHTS - y) ** 2) / 2 + penalty
    assert objective.evaluator(False)(weights).cost == pytest.approx(cost, rel=1e-12)
    assert objective.penalty_at(weights) == pytest.approx(penalty, rel=1e-14)
    assert_close(np.append(*objective.coordinates.to_user(weights)), WEIGHTS, 1e-14)


def test_it_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Objective(as_data(X, y), HALF_SQUARED).penalty = Penalty(l1=0.0, l2=1.0)
