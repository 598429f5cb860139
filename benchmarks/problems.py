"""Seeded data for the benchmarks. Only the latest large problem is kept in memory."""

import functools

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.sparse

import fastgd


def joined(intercept, coef):
    """Weights with the intercept first; a row of them for each of several targets or runs."""
    return np.concatenate([np.asarray(intercept)[..., None], coef], axis=-1)


def weights_of(model):
    """Of a fastgd result or sweep, or a scikit-learn style model."""
    if hasattr(model, "coef_"):
        return joined(np.reshape(model.intercept_, model.coef_.shape[:-1]), model.coef_)
    return joined(model.intercept, model.coef)


def relative_error(found, expected):
    assert np.shape(found) == np.shape(expected)
    return float(abs(found - expected).max() / abs(expected).max())


def label(X):
    n, d = X.shape
    size = f"{X.nbytes / 1e6:.0f} MB" if X.nbytes >= 1e6 else f"{X.nbytes / 1e3:.0f} kB"
    return f"{n:,} × {d:,}, {'C' if X.flags.c_contiguous else 'F'}, {size}"


def gentle_rate(X):
    """For easy columns, however many: stable, and too slow to converge in hundreds of steps."""
    n, d = X.shape
    largest_eigenvalue = (1 + (d / n) ** 0.5) ** 2  # the edge of the Marchenko-Pastur law
    return 0.01 / largest_eigenvalue


def as_arrays(X, y):
    return X.to_numpy(copy=True), y.to_numpy(copy=True)


@functools.cache
def job_prospects():
    return as_arrays(*fastgd.datasets.job_prospects())


@functools.cache
def _noise():
    return np.random.default_rng(0).standard_normal(66_000_000, dtype=np.float32)


@functools.lru_cache(maxsize=1)
def dense(n, d, columns="easy", order="C", dtype="float64"):
    """`columns` is one of these:

    - "easy": independent and standard normal.
    - "correlated": 0.9 between neighbours, and means between -1 and 1.
    - "correlated, centred": the same with means of 0.
    - "common factor": half of the first column is added to each.
    - "nearly dependent": in pairs that differ by a thousandth.
    - "badly scaled": scales from 0.01 to 100, and means of up to three times that.
    """
    random = np.random.default_rng(1)
    X = _noise()[: n * d].reshape((n, d), order=order).astype(dtype)
    if columns.startswith("correlated"):
        X[:, 1:] *= np.sqrt(1 - 0.9**2)  # so that each variance stays 1
        X = scipy.signal.lfilter([1], [1, -0.9], X)  # add 0.9 of each column to the next
    if columns == "correlated":
        X += random.uniform(-1, 1, d)
    elif columns == "common factor":
        X += X[:, :1] / 2
    elif columns == "nearly dependent":
        X[:, 1::2] = X[:, :-1:2] + 1e-3 * X[:, 1::2]
    # Not by BLAS, whose last bits change with its threads: `scaling` needs the same data on any.
    y = np.einsum("ij,j->i", X, random.standard_normal(d)) + 3 + random.standard_normal(n)
    if columns == "badly scaled":
        X = (X + random.uniform(-3, 3, d)) * np.geomspace(1e-2, 1e2, d)
    return X, y.astype(dtype)


def _solution(X, y):
    """By the normal equations on z-scores, refined until the digits are all there.

    With fewer rows than columns it is the solution of least norm, by the SVD.
    """
    mean, centred = X.mean(axis=0), y - y.mean(axis=0)
    Z = X - mean
    if len(X) <= len(mean):
        coef = np.linalg.lstsq(Z, centred, rcond=None)[0].T
    else:
        scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z))
        Z /= scale
        factor = scipy.linalg.cho_factor(Z.T @ Z)
        scaled_coef = np.zeros((len(mean), *y.shape[1:]))
        for _ in range(3):
            scaled_coef += scipy.linalg.cho_solve(factor, Z.T @ (centred - Z @ scaled_coef))
        coef = scaled_coef.T / scale
    return joined(y.mean(axis=0) - coef @ mean, coef)


@functools.lru_cache(maxsize=1)
def least_squares(*problem):
    """The true weights of `dense(*problem)`."""
    return _solution(*dense(*problem))


@functools.lru_cache(maxsize=1)
def several_targets(n, d, k):
    """Correlated columns, `k` targets, and their true weights."""
    random = np.random.default_rng(3)
    X, _ = dense(n, d, "correlated")
    Y = X @ random.standard_normal((d, k)) + 3 + random.standard_normal((n, k))
    return X, Y, _solution(X, Y)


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
