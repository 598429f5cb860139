"""Seeded data at the edge of rank, and independent solvers to hold fastgd to."""

import math
import warnings

import numpy as np
import scipy.linalg
from sklearn.linear_model import lars_path

from tests.reference import loss_and_derivative


def polynomial(random, n):
    x = random.uniform(*random.choice([(0, 1), (-1, 1), (0, 10)]), n)
    X = x[:, None] ** np.arange(1, random.integers(8, 30))
    return X, np.sin(6 * x / np.abs(x).max())


def years(random, n):
    t = random.integers(1990, 2025, n).astype(float)
    return t[:, None] ** np.arange(1, random.integers(4, 9)), np.sin(t / 5)


def radial_bases(random, n):
    x, centres = random.uniform(0, 1, n), np.linspace(0, 1, random.integers(15, 60))
    X = np.exp(-(((x[:, None] - centres) / random.uniform(0.1, 0.6)) ** 2))
    return X, np.abs(x - 0.4) * 4


def near_copies(random, n):
    X, hidden = random.standard_normal((n, 8)), random.standard_normal((n, 3))
    X[:, 5:] = X[:, :3] + hidden * 10.0 ** -random.uniform(4, 13, 3)
    X[:, 4] = X[:, 3]
    return X * 10.0 ** random.integers(-3, 4, 8), X[:, 0] + X[:, 3] + hidden[:, 0]


def offsets(random, n):
    start, duration = 1.7e9 + random.uniform(0, 3e7, n), random.exponential(0.1, n)
    Z = random.standard_normal((n, 3))
    X = np.column_stack([start, start + duration, Z + 10.0 ** random.uniform(3, 12, 3)])
    return X, 10 * duration + Z[:, 0]


def one_hot_blocks(random, n):
    X, y = years(random, n)
    blocks = [np.eye(k)[random.integers(k, size=n)] for k in (3, 20)]
    return np.hstack([X[:, :5], *blocks]), y + np.hstack(blocks) @ random.standard_normal(23)


def narrow_cells(random, n):
    shares, Z = random.dirichlet(random.uniform(1, 4, 5), n), random.standard_normal((n, 2))
    X = np.column_stack([shares, Z + [0, 1e4], Z[:, 0] + 3 * shares[:, 0]])
    return X.astype(np.float32), shares @ np.arange(5.0) + Z.sum(axis=1)


KINDS = [polynomial, years, radial_bases, near_copies, offsets, one_hot_blocks, narrow_cells]


def hard_problem(kind, seed, n=300):
    random = np.random.default_rng(seed)
    X, y = kind(random, n)
    return X, y + 0.1 * random.standard_normal(n) + 3 * (random.random(n) < 0.03)


def _halves(values):
    """Veltkamp's split into two parts of 26 bits, whose products are exact."""
    magnified = values * (2**27 + 1)
    high = magnified - (magnified - values)
    return high, values - high


def residuals(weights, X, y):
    """Rounded only once, because terms of 1e13 cancel at the edge of rank."""
    products = [a * b for a in _halves(X.astype(float)) for b in _halves(weights[1:])]
    terms = np.column_stack([*products, np.full(len(y), weights[0]), -y])
    return np.array([math.fsum(row) for row in terms.tolist()])


def cost_of(weights, X, y, loss="half_mse", huber_delta=None, l1=0.0, l2=0.0):
    """From the weights, intercept first."""
    coef = weights[1:]
    losses, _ = loss_and_derivative(residuals(weights, X, y), loss, huber_delta)
    return losses.mean() + l2 / 2 * coef @ coef + l1 * np.abs(coef).sum()


def _by_svd(A, b, scale, l1):
    return np.linalg.lstsq(A / scale, b, rcond=None)[0] / scale


def _by_unscaled_svd(A, b, scale, l1):
    return np.linalg.lstsq(A, b, rcond=None)[0]


def _by_pivoted_qr(A, b, scale, l1):
    return scipy.linalg.lstsq(A / scale, b, cond=1e-14, lapack_driver="gelsy")[0] / scale


def _by_lars(A, b, scale, l1):
    # It stops once within 1e-7 of the penalty, so the problem is magnified to make that 1.
    with warnings.catch_warnings(action="ignore"):
        return lars_path(A, b * len(b) / l1, method="lasso", alpha_min=1)[2][:, -1] * l1 / len(b)


def _by_reweighed_ridge(A, b, scale, l1):
    """|w| lies below w² / (2 |v|) + |v| / 2, and touches it at v."""
    root = 1 / np.sqrt(scale)
    for _ in range(60):
        coef = root * _by_svd(*_with_ridge(A * root, b, l1), l1)
        root = np.sqrt(np.abs(coef))
    return coef


def _with_ridge(A, b, l2):
    A = np.vstack([A, np.sqrt(l2) * np.eye(A.shape[1])])
    scale = np.linalg.norm(A, axis=0)
    return A, np.append(b, np.zeros(A.shape[1])), np.where(scale > 0, scale, 1)


def reference_fits(X, y, loss="half_mse", huber_delta=None, l1=0.0, l2=0.0):
    """The weights that each solver finds, with Huber's loss by reweighted least squares."""
    X, factor = X.astype(float), 2 if loss == "mse" else 1
    solvers = [_by_svd, _by_unscaled_svd, _by_pivoted_qr]
    for solve in [_by_svd, _by_lars, _by_reweighed_ridge] if l1 else solvers:
        weight = np.full(len(y), factor / len(y))
        for _ in range(1 if huber_delta is None else 8 if l1 else 30):
            x_mean, y_mean = weight @ X / weight.sum(), weight @ y / weight.sum()
            A, b = (X - x_mean) * np.sqrt(weight)[:, None], (y - y_mean) * np.sqrt(weight)
            coef = solve(*_with_ridge(A, b, l2), l1)
            if huber_delta is not None:
                sizes = np.abs((X - x_mean) @ coef + y_mean - y)
                weight = huber_delta / np.maximum(sizes, huber_delta) / len(y)
        yield np.append(y_mean - x_mean @ coef, coef)
