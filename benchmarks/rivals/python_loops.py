import numba
import numpy as np


def _descend(X, y, rate, steps, weights, gradient):
    n, d = len(X), len(X[0])
    for _ in range(steps):
        for j in range(d + 1):
            gradient[j] = 0.0
        for i in range(n):
            row = X[i]
            residual = weights[0] - y[i]
            for j in range(d):
                residual += row[j] * weights[j + 1]
            gradient[0] += residual
            for j in range(d):
                gradient[j + 1] += residual * row[j]
        for j in range(d + 1):
            weights[j] -= rate * gradient[j] / n
    return weights


_compiled = numba.njit(fastmath=True)(_descend)


def interpreted(X, y, rate, steps):
    rows, targets, width = X.tolist(), y.tolist(), X.shape[1] + 1
    return lambda: np.array(_descend(rows, targets, rate, steps, [0.0] * width, [0.0] * width))


def compiled(X, y, rate, steps):
    """The same loops under Numba."""
    return lambda: _compiled(X, y, rate, steps, *np.zeros((2, X.shape[1] + 1)))
