"""The limits that `curvature` gives, against the second moments of the steps, written out."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastgd
from fastgd import _cost_model
from tests.reference import regression


def step_matrix(hessian, rate, optimizer, momentum):
    """On the error and the velocity."""
    eye = np.eye(len(hessian))
    velocity = np.hstack([hessian, momentum * eye])
    direction = (
        velocity if optimizer != "nesterov" else np.hstack([hessian, 0 * eye]) + momentum * velocity
    )
    return np.vstack([np.hstack([eye, 0 * eye]) - rate * direction, velocity])


def growth_of_the_mean_square(hessians, *step):
    matrices = [step_matrix(hessian, *step) for hessian in hessians]
    return np.abs(
        np.linalg.eigvals(np.mean([np.kron(each, each) for each in matrices], axis=0))
    ).max()


@pytest.mark.parametrize(
    ("optimizer", "momentum"),
    [("gd", 0), ("momentum", 0.9), ("momentum", 0.3), ("nesterov", 0.7), ("nesterov", 0.99)],
)
@pytest.mark.parametrize("size", [1, 3, 8, 9])
@pytest.mark.parametrize("is_plain", [True, False])
def test_the_limit_is_where_the_mean_square_starts_to_grow(optimizer, momentum, size, is_plain):
    X, _ = regression(9, 3)
    X[0] *= 3
    weight, multiple, l2 = (np.ones(9), 1, 0) if is_plain else (np.linspace(0, 2, 9), 2, 0.4)
    options = {} if is_plain else {"sample_weight": 5 * weight, "loss": "mse", "l2": l2}
    if momentum:
        options["momentum"] = momentum
    limit = fastgd.curvature(X, optimizer=optimizer, batch_size=size, **options).max_learning_rate

    A = np.column_stack([np.ones(9), X]) * (multiple * weight[:, None]) ** 0.5
    batches = map(list, itertools.combinations(range(9), size))
    hessians = [A[rows].T @ A[rows] / size + l2 * np.diag([0, 1, 1, 1]) for rows in batches]
    assert growth_of_the_mean_square(hessians, 0.999 * limit, optimizer, momentum) < 1
    assert growth_of_the_mean_square(hessians, 1.001 * limit, optimizer, momentum) > 1


@pytest.mark.parametrize("is_exact", [True, False])
def test_unit_gaussian_columns_at_batch_size_1(is_exact, monkeypatch):
    if not is_exact:
        monkeypatch.setattr(_cost_model, "fourth_moment_seconds", lambda data: 1e9)
    X = np.random.default_rng(0).standard_normal((20_000, 12))
    found = fastgd.curvature(X, batch_size=1, fit_intercept=False)
    assert found.max_learning_rate == pytest.approx(2 / 14, rel=0.02)
    assert found.best_learning_rate == found.max_learning_rate / 2


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("optimizer", "momentum"), [("momentum", 0.9), ("nesterov", 0.99)])
def test_heavy_momentum_on_a_few_uneven_rows(seed, optimizer, momentum):
    random = np.random.default_rng(seed)
    X = random.normal(size=(6, 3)) * np.exp(random.normal(size=3) / 2)
    limit = fastgd.curvature(
        X, optimizer=optimizer, momentum=momentum, batch_size=1
    ).max_learning_rate
    hessians = [np.outer(row, row) for row in np.column_stack([np.ones(6), X])]
    assert growth_of_the_mean_square(hessians, 0.999 * limit, optimizer, momentum) < 1
    assert growth_of_the_mean_square(hessians, 1.001 * limit, optimizer, momentum) > 1


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("scale", [1e-90, 1e90])
def test_the_limit_follows_the_units(scale, is_exact, monkeypatch):
    if not is_exact:
        monkeypatch.setattr(_cost_model, "fourth_moment_seconds", lambda data: 1e9)
    X, _ = regression(200, 6)
    plain, scaled = (
        fastgd.curvature(each, batch_size=1, fit_intercept=False) for each in (X, scale * X)
    )
    assert scaled.max_learning_rate * scale**2 == pytest.approx(plain.max_learning_rate)


def test_equal_rows_make_no_noise():
    assert fastgd.curvature([2, 2, 2], batch_size=1).max_learning_rate == pytest.approx(2 / 5)


def test_a_divergence_quotes_the_limit_of_its_batches():
    X, y = regression(500, 8)
    limit = fastgd.curvature(X, batch_size=2).max_learning_rate
    with pytest.raises(fastgd.DivergenceError) as caught:
        fastgd.fit(X, y, batch_size=2, learning_rate=3 * limit)
    assert (
        re.search(r"for this batch_size is about (\S+)\. ", str(caught.value))[1] == f"{limit:.3g}"
    )


@pytest.mark.parametrize(("shape", "l2"), [((60, 5), 0), ((4, 30), 0), ((4, 30), 0.1)])
def test_all_the_eigenvalues(shape, l2):
    X, _ = regression(*shape)
    A = np.column_stack([np.ones(len(X)), X])
    expected = np.linalg.eigvalsh(A.T @ A / len(A) + np.diag([0] + [l2] * shape[1]))[::-1]
    assert_allclose(fastgd.curvature(X, l2=l2).eigenvalues, expected, atol=1e-12)


@pytest.mark.parametrize("optimizer", ["momentum", "nesterov"])
def test_the_best_rate_and_the_steps_belong_to_the_optimizer(optimizer):
    found = fastgd.curvature(
        regression(60, 5)[0] * [1, 1, 1, 1, 9], optimizer=optimizer, momentum=0.5
    )

    def radius(rate):
        matrix = step_matrix(np.diag(found.eigenvalues), rate, optimizer, 0.5)
        return np.abs(np.linalg.eigvals(matrix)).max()

    rates = found.max_learning_rate * np.linspace(0.01, 0.99, 99)
    assert radius(found.best_learning_rate) <= min(map(radius, rates))
    assert found.iterations_to_converge(rates[9]) == np.ceil(
        np.log(1e-10) / np.log(radius(rates[9]))
    )
    assert found.iterations_to_converge(1.01 * found.max_learning_rate) == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [({"optimizer": "adam"}, "no stable limit"), ({"momentum": 0.5}, "momentum needs optimizer")],
)
def test_what_has_no_limit(options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.curvature([1, 2, 3], **options)
