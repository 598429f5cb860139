"""Slow, obviously right versions of what fastgd computes, and data to try them on."""

from fractions import Fraction

import numpy as np


def regression(n, d, seed=0, noise=0.5):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d)) + random.uniform(-1, 1, d)
    return X, X @ random.uniform(-2, 2, d) + 1.5 + noise * random.standard_normal(n)


def weights_of(result):
    return np.append(result.intercept, result.coef)


def path_of(result):
    return np.column_stack([result.history.intercept, result.history.coef])


def assert_close(actual, expected, tolerance=1e-9):
    """Equal to within `tolerance` of the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def assert_same_bits(a, b):
    assert (a.status, a.n_iter) == (b.status, b.n_iter)
    for name in "iteration", "cost", "intercept", "coef", "validation_cost":
        np.testing.assert_array_equal(getattr(a.history, name), getattr(b.history, name))


def loss_and_derivative(residual, loss, huber_delta):
    if loss == "huber":
        size = np.abs(residual)
        values = np.where(size <= huber_delta, size**2 / 2, huber_delta * (size - huber_delta / 2))
        return values, np.clip(residual, -huber_delta, huber_delta)
    return (residual**2, 2 * residual) if loss == "mse" else (residual**2 / 2, residual)


def descend(
    X, y, learning_rate, max_iter, *, optimizer="gd", momentum=0.9, init=None, loss="half_mse",
    huber_delta=None, l2=0.0, l1=0.0, sample_weight=None, fit_intercept=True, standardize=False,
    batches=None, betas=(0.9, 0.999), eps=1e-8, average=None,
):  # fmt: skip
    """The weights (intercept first) and the cost after each of 0..max_iter steps."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    n, d = X.shape
    weight = np.ones(n) if sample_weight is None else sample_weight / np.mean(sample_weight)
    centre, scale = np.zeros(d), np.ones(d)
    if standardize:
        mean = weight @ X / n
        scale = np.sqrt(weight @ (X - mean) ** 2 / n)
        scale[scale < 1e-14] = 1
        centre = mean * fit_intercept
    Z = np.column_stack([np.full(n, float(fit_intercept)), (X - centre) / scale])
    per_unit = np.append(0, 1 / scale)  # v * per_unit is what the penalties see
    v = np.zeros(d + 1)
    if init is not None:
        w = np.array(init if fit_intercept else [0, *init], float)
        v = np.append(w[0] + w[1:] @ centre, w[1:] * scale)
    first, second, path, costs = np.zeros(d + 1), np.zeros(d + 1), [], []
    iterates, (beta1, beta2) = [], betas
    for step in range(max_iter + 1):
        iterates.append(v)
        shown = (
            v if average is None or step <= average else np.mean(iterates[average + 1 :], axis=0)
        )
        coef = shown[1:] / scale
        values, _ = loss_and_derivative(Z @ shown - y, loss, huber_delta)
        _, derivative = loss_and_derivative(Z @ v - y, loss, huber_delta)
        path.append(np.append(shown[0] - coef @ centre, coef))
        costs.append(weight @ values / n + l2 / 2 * coef @ coef + l1 * np.abs(coef).sum())
        rows = np.arange(n) if batches is None else batches(step)
        gradient = (weight * derivative)[rows] @ Z[rows] / len(rows) + l2 * v * per_unit**2
        rate = learning_rate(np.array([step]))[0] if callable(learning_rate) else learning_rate
        direction, gain = gradient, 1.0
        if optimizer in ("momentum", "nesterov"):
            first = momentum * first + gradient
            direction = first if optimizer == "momentum" else gradient + momentum * first
            gain = 1 / (1 - momentum)
        elif optimizer == "adam":
            first = beta1 * first + (1 - beta1) * gradient
            second = beta2 * second + (1 - beta2) * gradient**2
            gain = 1 / (np.sqrt(second / (1 - beta2 ** (step + 1))) + eps)
            direction = gain * first / (1 - beta1 ** (step + 1))
        v = v - rate * direction
        v = np.sign(v) * np.maximum(np.abs(v) - rate * gain * l1 * per_unit, 0)
    return np.array(path), np.array(costs)


def least_squares(X, y, sample_weight=None, l2=0.0, fit_intercept=True):
    """The shortest coefficients by LAPACK's SVD, intercept first."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    share = np.ones(len(y)) if sample_weight is None else sample_weight
    share = share / share.sum()
    x_mean, y_mean = share @ X * fit_intercept, share @ y * fit_intercept
    A, b = (X - x_mean) * np.sqrt(share)[:, None], (y - y_mean) * np.sqrt(share)
    if l2:
        A, b = np.vstack([A, np.sqrt(l2) * np.eye(X.shape[1])]), np.append(b, np.zeros(X.shape[1]))
    coef = np.linalg.lstsq(A, b, rcond=1e-12)[0]
    return np.append(y_mean - x_mean @ coef, coef)


def exact_least_squares(X, y):
    """The normal equations in rational arithmetic, intercept first."""
    A = np.array([[Fraction(cell) for cell in (1.0, *row, t)] for row, t in zip(X, y, strict=True)])
    system = A[:, :-1].T @ A
    for pivot in range(len(system)):
        system[pivot] /= system[pivot, pivot]
        for other in set(range(len(system))) - {pivot}:
            system[other] -= system[other, pivot] * system[pivot]
    return system[:, -1].astype(float)
