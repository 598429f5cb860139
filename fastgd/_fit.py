"""`fastgd.fit`."""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol, Unpack, overload

from fastgd._data import has_several_columns
from fastgd._diagnostics import divergence_message, warning_message
from fastgd._driver import run
from fastgd._interrupts import holding_interrupts
from fastgd._multi_result import MultiResult
from fastgd._options import Options
from fastgd._plan import make_plan
from fastgd._progress import Progress
from fastgd._result import Result
from fastgd._status import ConvergenceWarning, DivergenceError, Status


class _Frame(Protocol):
    @property
    def columns(self) -> object: ...

    @property
    def shape(self) -> tuple[int, int]: ...


# An array's type does not tell its shape, so checkers take it for one target.
@overload
def fit(
    X: Any, y: _Frame | Sequence[Sequence[float]], **options: Unpack[Options]
) -> MultiResult: ...


@overload
def fit(X: Any, y: object, **options: Unpack[Options]) -> Result: ...


def fit(X: Any, y: Any, **options: Unpack[Options]) -> Result | MultiResult:
    """Fit `y = intercept + X @ coef` by gradient descent.

    With no `learning_rate` and no `optimizer`, the descent tunes itself and returns the best
    weights, whatever the units of the columns. With either, it takes the textbook steps
    `w <- w - learning_rate * gradient` on the data as given. The cost is

        weighted mean of loss(residual) + l2 / 2 * sum(coef**2) + l1 * sum(abs(coef))

    Args:
        X: Rows by columns, or one column: an array, memory map, pandas or Polars object,
            Arrow table, xarray `DataArray`, SciPy sparse matrix or Dask collection. It is
            never changed. A table's text and categorical columns are categories, with a
            coefficient for each level. Without a penalty, the first level is the baseline.
        y: One number for each row, or a column for each of several targets. These share the
            passes over X and its factor, and give a `MultiResult` with a `Result` for each.

    Keyword Args:
        learning_rate: A number, or a function from an array of steps (from 0) to their rates.
            A named optimizer without one takes a stable rate from the data.
        optimizer: "auto", "gd", "momentum", "nesterov" or "adam", as in `torch.optim`.
        momentum: For "momentum" and "nesterov". Default 0.9.
        betas, eps: For "adam". Default (0.9, 0.999) and 1e-8.
        average: A step k, or True for 0. After it, the model, the history and the costs are those
            of the mean of the iterates k + 1, k + 2, ... The descent itself is unchanged.
        max_iter: Most steps. Default 10,000, or ten epochs if that is more.
        tol: Convergence test, relative to the spread of y. Default 1e-10; 0 turns it off.
        step_tol: Stop after a step that moves every weight by less than this.
        init: Starting weights, intercept first. Default zeros. Several targets may have a
            row each.
        resume: A `Result` or `MultiResult` to carry on from, on the same data, up to step
            `max_iter`.
        loss: "half_mse" (default), "mse" or "huber".
        huber_delta: In the units of y. Default 1.345 robust deviations of the residuals.
        l2, l1: Penalties on the coefficients. Default 0.
        sample_weight: Weight 2 equals the row twice.
        categories: Names or positions of further category columns, such as integer codes.
        fit_intercept: Default True.
        standardize: Descend on z-scored columns; weights stay in the data's units.
        batch_size, seed: Mini-batches, drawn from `seed`.
        sampling: "shuffle" each epoch (default), "replace" (independent draws) or "cyclic".
        drop_last: Leave out an epoch's short last batch.
        history: "auto" (log-spaced, 1,001 steps at most), N for every N-th, a sequence, or None.
        validation: `(X_val, y_val)`, whose mean loss is recorded with the history.
        engine: "auto", "fused", "gram" or "spectral". All give the same iterates.
        n_threads: Most threads for this call. The result does not depend on it.
        progress: Show a bar. By default only on a terminal, after two seconds.

    Raises:
        DivergenceError: The cost blew up. Its `result` holds the run so far.
        KeyboardInterrupt: Its `result` can be resumed; it is None if no step had begun.

    Warns:
        ConvergenceWarning: `max_iter` ran out, or progress stalled, before `tol` was met.

    Example:
        >>> result = fit([1, 2, 3, 4], [3, 5, 7, 9])
        >>> round(result.intercept, 9), result.coef.round(9).tolist()
        (1.0, [2.0])
    """
    result = options.get("resume")
    if has_several_columns(y) or isinstance(result, MultiResult):
        with holding_interrupts():  # only now, so that a single fit does not wait for it
            from fastgd._targets.fitting import fit_several

        return fit_several(X, y, options)
    try:
        plan = make_plan(X, y, options)
        with Progress(plan.settings.progress, plan.task.stop.max_iter) as progress:
            result = run(plan, progress.show)
        end = result._checkpoint
        if result.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if result.status == Status.DIVERGED:
            raise DivergenceError(divergence_message(plan, end), result)
        if result.status in (Status.MAX_ITER, Status.STALLED) and plan.task.stop.tol:
            message = warning_message(plan, end, result.status, result.history)
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
    except KeyboardInterrupt as interrupt:
        interrupt.result = result  # type: ignore[attr-defined]
        raise
    return result
