import numpy as np


def lean(X, y, rate, steps):
    """Two products a step. Small data gets its column of ones and best layout for free."""
    if not isinstance(X, np.ndarray) or X.size > 10**6:
        return _in_place(X, y, rate, steps)
    A = np.asfortranarray(np.column_stack([np.ones(len(X)), X]))
    transposed, scaled = A.T, rate / len(X)

    def run():
        weights = np.zeros(A.shape[1])
        for _ in range(steps):
            weights -= scaled * (transposed @ (A @ weights - y))
        return weights

    return run


def _in_place(X, y, rate, steps):
    transposed, scaled = X.T, rate / X.shape[0]

    def run():
        coef, intercept = np.zeros(X.shape[1], X.dtype), 0.0
        for _ in range(steps):
            residual = X @ coef
            residual -= y
            residual += intercept
            coef -= scaled * (transposed @ residual)
            intercept -= scaled * float(residual.sum())
        return np.append(intercept, coef)

    return run
