"""`fastgd demo`."""

import argparse
import time
from typing import Any

import fastgd
from fastgd import datasets

# The title and the options of each published example, by its name in `datasets`.
_EXAMPLES: dict[str, tuple[str, dict[str, Any]]] = {
    "job_prospects": (
        "Job prospects: 500 simulated students, 2,500,000 steps",
        {"learning_rate": 1e-4, "max_iter": 2_500_000},
    ),
    "temperatures": (
        "Temperatures: a day's maximum from its minimum, on 499 simulated days",
        {"learning_rate": 1e-4, "max_iter": 1000, "loss": "mse", "init": [1, 1], "step_tol": 1e-4},
    ),
}
# Of the largest stable rate: three that are too slow, and one on each side of the limit.
_RATE_SHARES = 0.001, 0.01, 0.1, 0.9, 1.1
_SWEEP_STEPS = 2_500_000  # as many as the longer example takes


def _timed(X: Any, y: Any, **options: Any) -> tuple[fastgd.Result, str]:
    """A fit and its time, after a first fit that compiles the kernels."""
    warm_up = options.copy()
    if "max_iter" in warm_up:
        warm_up["max_iter"] = 1
    fastgd.fit(X, y, **warm_up)
    began = time.perf_counter()
    result = fastgd.fit(X, y, **options)
    milliseconds = (time.perf_counter() - began) * 1e3
    return result, f"{milliseconds:,.2f} ms"


def _equation(result: fastgd.Result) -> str:
    named = zip(result.coef, result.feature_names or (), strict=True)
    terms = "".join(f" {value:+.10g} * {name}" for value, name in named)
    return f"{result.target_name} = {result.intercept:.10g}{terms}"


def run(flags: argparse.Namespace) -> None:
    if flags.plot:
        from fastgd._cli import pictures

        folder = pictures.prepare(flags.plot)
    for name, (title, options) in _EXAMPLES.items():
        X, y = getattr(datasets, name)()
        print(f"{title}\n{'=' * len(title)}", flush=True)
        result, elapsed = _timed(X, y, engine="fused", tol=0, **options)
        loss = options.get("loss", "half_mse")
        best, best_elapsed = _timed(X, y, loss=loss)
        print(f"{result.summary()}\n\nTime            {elapsed}, once compiled\n")
        print(f"That run stopped short. Untuned, fit(X, y) has {best.status} in {best_elapsed}:")
        print(f"  {_equation(best)}\n  cost {best.cost:.12g}\n", flush=True)
        if flags.plot:
            extras = {"best_cost": best.cost, "step_size": "step_tol" in options}
            pictures.draw_run(folder, f"{name}_", result, X, y, **extras)
            limit = fastgd.curvature(X, loss=loss).max_learning_rate
            rates = [float(f"{limit * share:.2g}") for share in _RATE_SHARES]  # short in a legend
            init = options.get("init")
            runs = fastgd.sweep(X, y, rates, max_iter=_SWEEP_STEPS, init=init, loss=loss)
            pictures.draw(folder / f"{name}_sweep.png", fastgd.plot.sweep, runs)
