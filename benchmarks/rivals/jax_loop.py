import functools
import os

import numpy as np
import pytest


@functools.cache
def started_jax():
    jax = pytest.importorskip("jax", reason="needs the extra `rivals`")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", os.cpu_count())  # each can still use every core
    return jax


@functools.cache
def _compiled():
    jax = started_jax()

    @functools.partial(jax.jit, static_argnames="transposed")
    def run(X, y, rate, steps, transposed):
        def step(_, weights):
            coef, intercept = weights
            residual = (coef @ X if transposed else X @ coef) + intercept - y
            gradient = X @ residual if transposed else residual @ X
            return coef - rate * gradient, intercept - rate * residual.sum()

        zeros = jax.numpy.zeros(X.shape[not transposed], X.dtype)
        return jax.lax.fori_loop(0, steps, step, (zeros, zeros[0]))

    return jax, run


def jitted(X, y, rate, steps):
    """The whole loop jitted, with the data already on the device, in its own order."""
    jax, run = _compiled()
    transposed = X.flags.f_contiguous
    arrays = jax.device_put((X.T if transposed else X, y, X.dtype.type(rate / len(y))))
    return lambda: np.append(*run(*arrays, steps, transposed)[::-1])
