"""Seeded data for the benchmarks. Only the latest large problem is kept in memory."""

import functools

import numpy as np
import scipy.linalg
import scipy.sparse


def weights_of(model):
    """Of a fastgd result or a scikit-learn style model, intercept first."""
    if hasattr(model, "coef_"):
        return np.append(model.intercept_, model.coef_)
    return np.append(model.intercept, model.coef)


@functools.cache
def _noise():
    return np.random.default_rng(0).standard_normal(66_000_000, dtype=np.float32)


@functools.lru_cache(maxsize=1)
def dense(n, d, columns="easy", order="C", dtype="float64"):
    """`columns` is easy, correlated (0.9 between neighbours), badly scaled or nearly dependent."""
    random = np.random.default_rng(1)
    X = _noise()[: n * d].reshape((n, d), order=order).astype(dtype)
    if columns == "correlated":
        X = X @ scipy.linalg.cholesky(scipy.linalg.toeplitz(0.9 ** np.arange(d)))
    elif columns == "nearly dependent":
        X[:, 1::2] = X[:, :-1:2] + 1e-3 * X[:, 1::2]
    y = X @ random.standard_normal(d).astype(dtype) + 3 + random.standard_normal(n)
    if columns == "badly scaled":
        X = (X + random.uniform(-3, 3, d)) * np.geomspace(1e-2, 1e2, d)
    return X, y.astype(dtype)


@functools.lru_cache(maxsize=1)
def least_squares(*problem):
    """By NumPy's normal equations on z-scores, refined until the digits are all there."""
    X, y = dense(*problem)
    mean, scale = X.mean(axis=0), X.std(axis=0)
    Z, coef = (X - mean) / scale, np.zeros(len(mean))
    factor = scipy.linalg.cho_factor(Z.T @ Z)
    for _ in range(3):
        coef += scipy.linalg.cho_solve(factor, (y - y.mean() - Z @ coef) @ Z)
    return np.append(y.mean() - mean @ (coef / scale), coef / scale)


@functools.lru_cache(maxsize=1)
def sparse(n, d, per_row, columns="even"):
    """`columns` is even, or skewed: used as unevenly as the words of a language."""
    random = np.random.default_rng(2)
    draws = random.random(n * per_row)
    places = (d * draws if columns == "even" else d**draws - 1).astype(np.int32)
    starts = np.arange(n + 1, dtype=np.int32) * per_row
    X = scipy.sparse.csr_array((random.uniform(0.5, 1.5, n * per_row), places, starts), (n, d))
    X.sum_duplicates()
    return X, X @ random.standard_normal(d) + 3 + random.standard_normal(n)
