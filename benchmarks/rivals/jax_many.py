"""Many runs in JAX: `vmap` over `scan`, shared out over a device for each core.

Each gets its data ready, with a column of ones for the intercept, and its rows already drawn.
"""

import functools
import math

import numpy as np

from benchmarks.rivals.jax_loop import started_jax


def _with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def _on_devices(jax, run, shared_out, *common):
    """`run` is mapped over the first axis of `shared_out`."""
    devices = math.gcd(jax.device_count(), len(shared_out))
    mapped = jax.pmap(jax.vmap(run, (0, *[None] * len(common))))
    parts = shared_out.reshape(devices, -1, *shared_out.shape[1:])
    place = jax.pmap(lambda array: array)
    arrays = [place(parts), *(place(np.stack([each] * devices)) for each in common)]
    return lambda: np.concatenate(np.asarray(mapped(*arrays)))


def seeds_by_rates(X, y, batches, rates):
    """`batches` has the row numbers by seed, step and place in the batch."""
    jax = started_jax()

    def of_seed(own_batches, A, y, rates):
        def step(weights, rows):
            cells = A[rows]
            residuals = weights @ cells.T - y[rows]
            return weights - (rates[:, None] / len(rows) * residuals) @ cells, None

        return jax.lax.scan(step, jax.numpy.zeros((len(rates), A.shape[1])), own_batches)[0]

    return _on_devices(jax, of_seed, batches, _with_ones(X), y, rates)


def rates_by_momenta(X, y, rates, momenta, steps):
    """On the Gram matrix."""
    jax, A = started_jax(), _with_ones(X)

    def of_rate(rate, gram, right, momenta):
        def step(_, state):
            weights, velocity = state
            velocity = momenta[:, None] * velocity + (weights @ gram - right)
            return weights - rate * velocity, velocity

        zeros = jax.numpy.zeros((len(momenta), len(gram)))
        return jax.lax.fori_loop(0, steps, step, (zeros, zeros))[0]

    return _on_devices(jax, of_rate, rates, A.T @ A / len(A), y @ A / len(A), momenta)


def tail_averaged(X, y, rows, rate, after):
    """One run at batch size 1. The steps before `after` do no averaging."""
    jax = started_jax()

    @jax.jit
    def run(A, y, rows):
        def step(weights, row):
            return weights - rate * (A[row] @ weights - y[row]) * A[row], None

        def adding_step(state, row):
            weights, _ = step(state[0], row)
            return (weights, state[1] + weights), None

        zeros = jax.numpy.zeros(A.shape[1])
        weights, _ = jax.lax.scan(step, zeros, rows[:after])
        (_, total), _ = jax.lax.scan(adding_step, (weights, zeros), rows[after:])
        return total / (len(rows) - after)

    on_device = functools.partial(run, *jax.device_put((_with_ones(X), y, rows)))
    return lambda: np.asarray(on_device())
