"""The same textbook steps, by every means. fastgd is timed through `fit`, checks and all.

A contestant takes `(X, y, rate, steps)`, gets ready, and returns the function to time.
"""

import functools

import numpy as np

import fastgd
from benchmarks.problems import weights_of
from benchmarks.rivals import jax_loop, numpy_loop, python_loops, torch_loop


def ours(X, y, rate, steps, engine="fused"):
    options = {"learning_rate": rate, "max_iter": steps, "tol": 0, "engine": engine}
    return lambda: weights_of(fastgd.fit(X, y, **options))


CONTESTANTS = {
    "fastgd fused": ours,
    "fastgd gram": functools.partial(ours, engine="gram"),
    "fastgd spectral": functools.partial(ours, engine="spectral"),
    "fastgd auto": functools.partial(ours, engine="auto"),
    "Python loops": python_loops.interpreted,
    "NumPy": numpy_loop.lean,
    "Numba loops": python_loops.compiled,
    "JAX": jax_loop.jitted,
    "PyTorch": torch_loop.by_hand,
}


def closed_form(X, y, rate, steps):
    """Descent from zeros by NumPy's eigendecomposition."""
    A = np.column_stack([np.ones(len(X)), X])
    values, vectors = np.linalg.eigh(A.T @ A / len(X))
    values = np.maximum(values, 1e-30)
    return (
        vectors
        @ (-np.expm1(steps * np.log1p(-rate * values)) / values * (y @ A @ vectors))
        / len(X)
    )


def expected_of(name, X, y, rate, steps):
    """Each side is checked against the other, where the closed form would be slow."""
    other = numpy_loop.in_place if "fastgd" in name else ours
    return other(X, y, rate, steps)()


def job_prospects_steps(name):
    """fastgd takes the whole run. The others would need up to minutes, so they take its start."""
    return 2_500_000 if "fastgd" in name else 1000 if name == "Python loops" else 50_000
