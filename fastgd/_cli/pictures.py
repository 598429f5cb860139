"""The pictures that `--plot` draws."""

import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from fastgd import plot
from fastgd._cli.outputs import check_output
from fastgd._result import Result
from fastgd._run import is_untuned
from fastgd.plot._canvas import picture_file
from fastgd.plot._model import scene_for

_OF_DESCENT = "cost.png", "path.png", "weights.png", "cost.gif", "fit.gif"
_FILES = "fit.png", "residuals.png", "coefficients.png", *_OF_DESCENT
_NAME_CHARACTERS = 40  # of a target, in the name of a file


def prefixes_for(targets: list[str]) -> dict[str, str]:
    """Of each one's files. They are numbered, since two names may be alike once made safe."""
    if len(targets) == 1:
        return {targets[0]: ""}
    words = (re.sub(r"\W+", "_", name)[:_NAME_CHARACTERS] for name in targets)
    return dict(zip(targets, (f"{n}_{word}_" for n, word in enumerate(words, 1)), strict=True))


def prepare(
    folder: str, inputs: Iterable[str | None] = (), prefixes: Iterable[str] = ("",)
) -> Path:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for prefix in prefixes:
        for name in _FILES:
            check_output(Path(folder, prefix + name), inputs)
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
    """Every picture that helps with one run. An untuned one has no descent worth showing."""
    paths = {name: folder / f"{prefix}{name}" for name in _FILES}
    draw(paths["fit.png"], plot.fit, result, X, y, solid=scene_for(result).is_solid)
    if is_untuned(result):
        draw(paths["residuals.png"], plot.residuals, result, X, y)
        draw(
            paths["coefficients.png"], plot.coefficients, result, X, y, sample_weight=sample_weight
        )
    else:
        draw(paths["cost.png"], plot.cost, result, **cost_options)
        draw(paths["weights.png"], plot.weights, result)
        if len(result.coef) + result._settings.fit_intercept > 1:
            draw(paths["path.png"], plot.path, result, X, y, sample_weight=sample_weight)
        plot.animate_cost(result, paths["cost.gif"])
        plot.animate_fit(result, X, y, paths["fit.gif"])
    print(f"Pictures are in {folder / prefix}{'*' if prefix else ''}", file=sys.stderr)
