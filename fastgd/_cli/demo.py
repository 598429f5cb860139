"""`fastgd demo`."""

import argparse
import time
from typing import Any

import fastgd
from fastgd import datasets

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


def _timed(X: Any, y: Any, **options: Any) -> tuple[fastgd.Result, str]:
    fastgd.fit(X, y, **(options | {"max_iter": 1} if "max_iter" in options else options))  # compile
    began = time.perf_counter()
    result = fastgd.fit(X, y, **options)
    return result, f"{(time.perf_counter() - began) * 1e3:,.2f} ms"


def _equation(result: fastgd.Result) -> str:
    terms = zip(result.coef, result.feature_names or (), strict=True)
    slopes = "".join(f" {value:+.10g} * {name}" for value, name in terms)
    return f"{result.target_name} = {result.intercept:.10g}{slopes}"


def run(flags: argparse.Namespace) -> None:
    if flags.plot:
        from fastgd._cli import pictures

        folder = pictures.prepare(flags.plot)
    for name, (title, options) in _EXAMPLES.items():
        X, y = getattr(datasets, name)()
        print(f"{title}\n{'=' * len(title)}", flush=True)
        result, elapsed = _timed(X, y, engine="fused", tol=0, **options)
        best, best_elapsed = _timed(X, y, loss=options.get("loss", "half_mse"))
        print(f"{result.summary()}\n\nTime            {elapsed}, once compiled\n")
        print(f"That run stopped short. Untuned, fit(X, y) has {best.status} in {best_elapsed}:")
        print(f"  {_equation(best)}\n  cost {best.cost:.12g}\n", flush=True)
        if flags.plot:
            extras = {"best_cost": best.cost, "step_size": "step_tol" in options}
            pictures.draw_run(folder, f"{name}_", result, X, y, **extras)
            shape = {"loss": options.get("loss", "half_mse")}
            limit = fastgd.curvature(X, **shape).max_learning_rate
            rates = [float(f"{limit * share:.2g}") for share in (0.001, 0.01, 0.1, 0.9, 1.1)]
            runs = fastgd.sweep(X, y, rates, max_iter=2_500_000, init=options.get("init"), **shape)
            pictures.draw(folder / f"{name}_sweep.png", fastgd.plot.sweep, runs)
