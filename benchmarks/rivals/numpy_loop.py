"""Descent in NumPy: two products a step. `dot` costs less to call than `@`."""

import functools

import numpy as np

from benchmarks.timing import best_seconds

_LARGEST_COPY = 50_000_000  # bytes; larger data is read where it lies, as fastgd reads it
_TRIAL_STEPS = 10


def lean(X, y, rate, steps):
    """The fastest form, by trial. A copy with a column of ones, in either order, comes free."""
    if X.nbytes > _LARGEST_COPY:
        return in_place(X, y, rate, steps)
    forms = [in_place, *(functools.partial(_with_ones, order=order) for order in "CF")]
    best = min(forms, key=lambda form: best_seconds(form(X, y, rate, _TRIAL_STEPS), rounds=10))
    return best(X, y, rate, steps)


def _ones_and(X, order):
    A = np.empty((len(X), X.shape[1] + 1), X.dtype, order)
    A[:, 0], A[:, 1:] = 1, X
    return A


def _with_ones(X, y, rate, steps, order):
    A = _ones_and(X, order)
    transposed, scaled = A.T, rate / len(X)

    def run():
        weights = np.zeros(A.shape[1], A.dtype)
        for _ in range(steps):
            residual = A.dot(weights)
            residual -= y
            weights -= scaled * transposed.dot(residual)
        return weights

    return run


def in_place(X, y, rate, steps):
    """With no copy of `X`, which may be sparse."""
    transposed, scaled = X.T, rate / X.shape[0]

    def run():
        coef, intercept = np.zeros(X.shape[1], X.dtype), 0.0
        for _ in range(steps):
            residual = X.dot(coef)
            residual -= y
            residual += intercept
            coef -= scaled * transposed.dot(residual)
            intercept -= scaled * float(residual.sum())
        return np.append(intercept, coef)

    return run


def until_still(X, y, learning_rate, max_iter, init, step_tol):
    """A whole run on the mean squared error, with `fit`'s rule for `step_tol`, and its steps."""
    A, weights = _ones_and(X, "F"), np.array(init, float)
    transposed, scaled = A.T, 2 * learning_rate / len(X)
    for step in range(1, max_iter + 1):
        change = scaled * transposed.dot(A.dot(weights) - y)
        weights -= change
        if max(map(abs, change.tolist())) < step_tol:  # on a few weights, quicker than NumPy's
            return weights, step
    return weights, max_iter
