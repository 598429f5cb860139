"""The pictures that `--plot` draws."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fastgd import plot
from fastgd._cli.outputs import check_output
from fastgd._result import Result
from fastgd.plot._canvas import picture_file

_FILES = ("cost.png", "fit.png", "path.png", "weights.png", "cost.gif", "fit.gif")


def prepare(folder: str, inputs: Iterable[str | None] = ()) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        check_output(Path(folder, name), inputs)
    return Path(folder)


def draw(
    path: Path, picture: Callable[..., Any], *arguments: Any, solid: bool = False, **options: Any
) -> None:
    with picture_file(path, solid) as ax:
        picture(*arguments, ax=ax, **options)


def draw_run(
    folder: Path,
    prefix: str,
    result: Result,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    **cost_options: Any,
) -> None:
    """Every picture that applies to one run."""
    paths = {name: folder / f"{prefix}{name}" for name in _FILES}
    draw(paths["cost.png"], plot.cost, result, **cost_options)
    draw(paths["fit.png"], plot.fit, result, X, y, solid=len(result.coef) == 2)
    draw(paths["weights.png"], plot.weights, result)
    if len(result.coef) + result._settings.fit_intercept > 1:
        draw(paths["path.png"], plot.path, result, X, y, sample_weight=sample_weight)
    plot.animate_cost(result, paths["cost.gif"])
    plot.animate_fit(result, X, y, paths["fit.gif"])
    print(f"Pictures are in {folder / prefix}{'*' if prefix else ''}", file=sys.stderr)
