"""How fastgd's time falls with more threads: `python -m benchmarks.scaling`.

It needs none of the extras. It fails if an answer depends on the number of threads.
"""

import functools
import sys

import numpy as np

import fastgd
from benchmarks import problems
from benchmarks.formatting import duration, markdown, times
from benchmarks.problems import relative_error, weights_of
from benchmarks.timing import best_seconds, cores
from benchmarks.worker import worker

# `n_threads` limits fastgd's own kernels. BLAS reads one of these when it is loaded.
BLAS_LIMITS = "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"
BLAS_ROUNDING = 1e-10  # BLAS's sums change with its threads; fastgd's own must not change a bit
ROUNDS = 5


def workloads():
    """Each one's name, its call, the steps that share its time, and how far answers may differ."""
    for n, d, order, steps in (
        (312_500, 100, "C", 40),
        (20_011, 1500, "F", 40),
        (50_000, 50, "C", 300),
    ):
        X, y = problems.dense(n, d, "easy", order)
        options = {"learning_rate": problems.gentle_rate(X), "max_iter": steps, "tol": 0}
        call = functools.partial(fastgd.fit, X, y, engine="fused", **options)
        yield f"A fused step, {problems.label(X)}", call, steps, 0
    for n, d in (2_000_000, 10), (60_000, 430), (15_000, 1700):
        call = functools.partial(fastgd.fit, *problems.dense(n, d, "common factor"))
        yield f"An untuned fit, {n:,} × {d:,}", call, 1, BLAS_ROUNDING
    grid = {"seed": range(8), "learning_rate": np.geomspace(1e-3, 0.05, 8)}
    options = {"batch_size": 32, "max_iter": 6250, "tol": 0}
    call = functools.partial(fastgd.sweep, *problems.dense(20_000, 200), **grid, **options)
    yield "A sweep of 8 seeds × 8 rates, 20,000 × 200, batch 32", call, 1, 0


def measure(threads):
    """By workload: the time, the weights, and how far they may differ."""
    measured = {}
    for name, call, steps, tolerance in workloads():
        run = functools.partial(call, n_threads=threads)
        weights = weights_of(run())  # this also compiles
        measured[name] = best_seconds(run, ROUNDS) / steps, weights, tolerance
    return measured


def thread_counts(most):
    """The powers of two below `most`, and `most`."""
    return [2**power for power in range((most - 1).bit_length())] + [most]


def main():
    counts, runs = thread_counts(cores()), []
    for threads in counts:
        print(f"Timing n_threads={threads}", file=sys.stderr)
        with worker(**dict.fromkeys(BLAS_LIMITS, str(threads))) as call:
            runs.append(call(measure, threads))

    lines, unequal = [["Work", *(f"n_threads={threads}" for threads in counts)]], []
    for name, (alone, expected, tolerance) in runs[0].items():
        cells = [duration(alone)]
        for threads, run in zip(counts[1:], runs[1:], strict=True):
            seconds, weights, _ = run[name]
            cells.append(f"{duration(seconds)}, {times(alone / seconds)}")
            if not (error := relative_error(weights, expected)) <= tolerance:
                unequal.append(f"{name}: {threads} threads differ from one by {error:.1e}")
        lines.append([name, *cells])
    print(markdown(lines), flush=True)
    if unequal:
        sys.exit("\n".join(unequal))
    print(
        "\nEach cell is the time and the speed-up, with BLAS held to as many threads. Steps and "
        f"sweeps gave the same bits on any number, and untuned fits agreed to {BLAS_ROUNDING:g}."
    )


if __name__ == "__main__":
    main()
