"""Grids of runs. fastgd is timed through `sweep`, with its default history, which JAX lacks."""

import functools

import numba
import numpy as np
import pytest

import fastgd
from benchmarks import problems
from benchmarks.problems import weights_of
from benchmarks.rivals import jax_many
from fastgd._kernels.scramble import SHUFFLE, draw_rows


@numba.njit
def _shuffled(n, seed, epochs):
    orders = np.zeros((epochs, n), np.uint32)
    for epoch in range(epochs):
        draw_rows(orders[epoch], n, n, SHUFFLE, seed, epoch)
    return orders


def batches_of(n, size, seed, epochs):
    """The rows that fastgd draws, less each short last batch, so that both sides take one path."""
    return _shuffled(n, seed, epochs)[:, : n - n % size].reshape(-1, size).astype(np.int32)


def swept(X, y, **options):
    runs = fastgd.sweep(X, y, tol=0, **options)
    assert runs.cost.shape[:-1] == runs.status.shape
    return weights_of(runs)


def compare(timed, check, table, case, name, ours, theirs, tolerance=1e-9):
    """Each side is checked against the other. `theirs` makes the rival, if it is needed."""
    if "fastgd" in name:
        found, expected = timed(ours, table, case, name), theirs()()
    else:
        expected, found = timed(theirs(), table, case, name), ours()
    is_stable = (np.abs(expected) < 1e3).all(axis=-1)
    assert is_stable.mean() > 0.5
    check(found[is_stable], expected[is_stable], tolerance)


@pytest.mark.parametrize("name", ["fastgd", "JAX"])
@pytest.mark.parametrize("size", [1, 32])
@pytest.mark.parametrize(("n", "d", "epochs"), [(2000, 50, 10), (20_000, 200, 3)])
def test_seeds_by_rates(timed, check, n, d, epochs, size, name):
    X, y = problems.dense(n, d)
    rates = np.geomspace(0.01, 0.5, 8) * size / (d + size)
    batches = np.stack([batches_of(n, size, seed, epochs) for seed in range(8)])
    steps = {"batch_size": size, "drop_last": True, "max_iter": batches.shape[1]}
    ours = functools.partial(swept, X, y, seed=range(8), learning_rate=rates, **steps)
    theirs = functools.partial(jax_many.seeds_by_rates, X, y, batches, rates)
    case = f"{n:,} × {d}, batch {size}, {epochs} epochs"
    compare(timed, check, "seeds", case, name, ours, theirs)


@pytest.mark.parametrize("name", ["fastgd", "JAX"])
@pytest.mark.parametrize("engine", ["spectral", "gram"])
def test_rates_by_momenta(timed, check, engine, name):
    X, y = problems.dense(500, 20, "correlated, centred")
    rates = np.geomspace(1e-3, 5, 32) * fastgd.curvature(X).max_learning_rate
    momenta = np.linspace(0, 0.99, 32)
    grid = {"learning_rate": rates, "momentum": momenta, "optimizer": "momentum"}
    ours = functools.partial(swept, X, y, max_iter=10_000, engine=engine, **grid)
    theirs = functools.partial(jax_many.rates_by_momenta, X, y, rates, momenta, 10_000)
    compare(timed, check, "map", f"`{engine}`", name, ours, theirs)


@pytest.mark.parametrize("name", ["fastgd sweep", "64 fits"])
@pytest.mark.parametrize("order", "CF")
def test_huber_runs(timed, check, order, name):
    X, y = problems.dense(400_000, 30, "easy", order)
    rates, deltas = np.geomspace(0.01, 1, 8), np.geomspace(0.5, 4, 8)
    steps = {"loss": "huber", "max_iter": 30}

    def fit(rate, delta):
        return weights_of(fastgd.fit(X, y, learning_rate=rate, huber_delta=delta, tol=0, **steps))

    def fits():
        return np.array([[fit(rate, delta) for delta in deltas] for rate in rates])

    ours = functools.partial(swept, X, y, learning_rate=rates, huber_delta=deltas, **steps)
    compare(timed, check, "huber sweep", f"400,000 × 30, {order}", name, ours, lambda: fits)


@pytest.mark.parametrize("name", ["fastgd", "JAX"])
@pytest.mark.parametrize(("n", "d"), [(1000, 10), (10_000, 50), (100_000, 200)])
def test_tail_averaged(timed, check, n, d, name):
    X, y = problems.dense(n, d)
    steps, rate = 1_000_000, 0.25 / d
    rows = batches_of(n, 1, 0, steps // n).ravel()
    run = {"batch_size": 1, "max_iter": steps, "average": steps // 2}
    ours = functools.partial(swept, X, y, learning_rate=[rate], **run)
    theirs = functools.partial(jax_many.tail_averaged, X, y, rows, rate, steps // 2)
    compare(timed, check, "averaged", f"{n:,} × {d}", name, lambda: ours()[0], theirs)
