"""The linear algebra under the solvers, against NumPy and the optimality conditions."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastgd._linalg import active_set, row_space
from fastgd._linalg.cholesky import factor_lower
from fastgd._linalg.conjugate_gradients import ConjugateGradients
from fastgd._linalg.factor import Resolution, column_norms, pivoted_qr
from fastgd._linalg.solves import back_solve_all, half_solve_all
from fastgd._linalg.vectors import EPS, add_inner_exactly
from tests.reference import assert_close

seeds = st.integers(0, 10**6)
ranks = st.integers(1, 12)


def of_rank(seed, rank, n=15, d=12):
    random = np.random.default_rng(seed)
    rows = random.standard_normal((n, rank)) @ random.standard_normal((rank, d))
    return rows * 10 ** random.uniform(-1, 1, d), random.standard_normal(n)


def errors_of(rows):
    return 100 * EPS * column_norms(rows)


@given(seeds, ranks)
def test_a_factor_finds_the_rank_and_the_shortest_solution(seed, rank):
    rows, y = of_rank(seed, rank)
    factor = pivoted_qr(rows, Resolution(errors_of(rows), errors_of(rows)))
    assert factor.rank == rank
    shortest = factor.minimum_norm(factor.solve(y @ rows))
    assert_close(shortest, np.linalg.pinv(rows, 1e-12) @ y, 1e-7)


@given(seeds, st.integers(1, 8), st.sampled_from([0, 0.5]))
def test_the_row_space_inverts_wide_data_with_dependent_rows(seed, rank, ridge):
    rows, y = of_rank(seed, rank, n=8, d=40)
    space = row_space.by_gram(rows.copy(), rows @ rows.T, ridge, errors_of(rows), np.zeros(40), 1)
    expected = np.linalg.pinv(rows.T @ rows + ridge * np.eye(40), 1e-12) @ (y @ rows)
    assert_close(space.solve(y @ rows), expected, 1e-6)


@given(seeds, ranks, st.sampled_from([1e-6, 0.1, 3]))
def test_the_active_set_method_meets_the_optimality_conditions(seed, rank, l1):
    rows, y = of_rank(seed, rank)
    start = np.random.default_rng(seed).integers(-1, 2, 12).astype(float)
    minimum = active_set.minimise(rows, (rows @ start - y) @ rows, start, l1, errors_of(rows), 1.0)
    gradient, is_used = (rows @ minimum.coef - y) @ rows, minimum.coef != 0
    assert minimum.is_exact
    assert_allclose(gradient[is_used], -l1 * np.sign(minimum.coef[is_used]), atol=1e-9)
    assert np.abs(gradient).max() <= l1 + 1e-9
    assert minimum.decrement == pytest.approx(np.sum((rows @ (minimum.coef - start)) ** 2))


def test_conjugate_gradients_take_a_step_for_each_distinct_eigenvalue():
    eigenvalues, gradient = np.repeat([1.0, 4, 9], 5), np.arange(1.0, 16)
    search = ConjugateGradients(lambda vector: eigenvalues * vector, np.copy, gradient)
    moves, falls = zip(*(search.advance() for _ in range(3)), strict=True)
    assert_close(sum(moves), -gradient / eigenvalues, 1e-13)
    assert sum(falls) == pytest.approx(gradient @ (gradient / eigenvalues) / 2)


@given(seeds)
def test_an_exact_inner_product_is_rounded_once(seed):
    a, b = np.random.default_rng(seed).standard_normal((2, 9)) * 1e8
    start = -(a @ b)
    exact = Fraction(start) + sum(Fraction(x) * Fraction(y) for x, y in zip(a, b, strict=True))
    assert add_inner_exactly(start, a, b) == float(exact)


@pytest.mark.parametrize("size", [1, 9, 383, 384, 385, 517])
def test_cholesky(size):
    rows = np.random.default_rng(size).standard_normal((2 * size, size))
    matrix = rows.T @ rows
    serial, parallel = np.tril(matrix), np.tril(matrix)
    assert factor_lower(serial, n_threads=1)
    assert factor_lower(parallel, n_threads=None)
    assert_close(np.tril(serial), np.linalg.cholesky(matrix), 1e-13)
    np.testing.assert_array_equal(np.tril(serial), np.tril(parallel))
    for place in 0, size // 2, size - 1:
        indefinite = matrix.copy()
        indefinite[place, place] = -1
        assert not factor_lower(indefinite, n_threads=None)


@pytest.mark.parametrize("count", [1, 64, 65])
@pytest.mark.parametrize("rank", [1, 7, 12])
def test_solves_for_many_vectors(rank, count):
    rows, _ = of_rank(0, rank)
    factor = pivoted_qr(rows, Resolution(errors_of(rows), errors_of(rows)))
    gradients = np.random.default_rng(1).standard_normal((count, len(rows))) @ rows
    steps = back_solve_all(factor, half_solve_all(factor, gradients, None), None)
    assert_close(steps @ rows.T @ rows, gradients)
