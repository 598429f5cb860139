"""Proximal steps, for the self-tuning descent under an L1 penalty."""

import numpy as np

from fastgd._engines.choice import step_seconds
from fastgd._engines.landscape import Landscape
from fastgd._inputs.convert import Labels
from fastgd._inputs.data import PIECE_CELLS, Data, Piece
from fastgd._inputs.dense import Dense
from fastgd._inputs.hessian import factor_lower, solve_lower
from fastgd._kernels.algebra import quasi_newton, shrink_coordinates
from fastgd._solvers.line_search import Evaluate, Point
from fastgd._solvers.preconditioners import factors_at_once, inner, products

_MAX_WORKING_SET = 4096


def uses_all_columns(data: Data) -> bool:
    """Whether to take the products of all columns at once, rather than of those in use."""
    return data.d <= max(data.n, 64) and not data.is_sparse and factors_at_once(data)


def _least_subgradient(point: Point, l1: float) -> np.ndarray:
    gradient, weights = point.gradient, point.weights
    least = gradient + np.where(weights != 0, l1 * np.sign(weights), -gradient.clip(-l1, l1))
    least[-1] = gradient[-1]
    return least


def _is_progress(trial: Point, point: Point, l1: float) -> bool:
    """Where two costs differ by rounding alone, the gradients still tell which is lower."""
    if abs(trial.cost - point.cost) > 1e-9 * point.cost:
        return trial.cost < point.cost
    smooth = inner(trial.gradient + point.gradient, trial.weights - point.weights) / 2
    return bool(smooth + l1 * (np.abs(trial.weights) - np.abs(point.weights))[:-1].sum() <= 0)


def _working_set(landscape: Landscape, point: Point) -> np.ndarray:
    """The columns in use, and as many again of those that most want to be."""
    scale = landscape.objective.inverse_spread[: landscape.data.d]
    need = np.abs(_least_subgradient(point, landscape.settings.l1)[:-1]) * scale
    need[used := point.weights[:-1] != 0] = np.inf
    size = min(max(2 * int(used.sum()), 64), int(np.count_nonzero(need)))
    return np.sort(np.argpartition(-need, size - 1)[:size])


def _newton_passes(data: Data, columns: int) -> float:
    """What a Newton step on so many columns costs, in sweeps."""
    if columns > _MAX_WORKING_SET:
        return np.inf
    gathering = (
        8 * data.pass_seconds if data.is_sparse else (2e-9 + 2e-11 * columns) * data.n * columns
    )
    return (gathering + 5e-8 * columns**2 + 1e-10 * columns**3) / (step_seconds(data) + 1e-4)


def _products_of(landscape: Landscape, columns: np.ndarray) -> np.ndarray:
    centre = landscape.objective.centre[columns]

    def of_piece(piece: Piece) -> np.ndarray:
        if isinstance(piece.X, np.ndarray):
            chosen = Dense(piece.X[:, columns], piece.y, piece.weight, Labels(), n_threads=1)
            return chosen.products(centre)
        cells = piece.X[:, columns].astype(float)
        weighted = cells.multiply(piece.weight[:, None]).tocsr()
        half = np.outer(cells.T @ piece.weight - piece.weight.sum() / 2 * centre, centre)
        return (cells.T @ weighted).toarray() - half - half.T

    # Pieces must be long, or adding up their products would take longer than finding them.
    data = landscape.data
    cells_in_row = data.cells / data.n if data.is_sparse else len(columns)
    rows = int(max(PIECE_CELLS, 4 * len(columns) ** 2) / max(cells_in_row, 1))
    total = data.fold(of_piece, np.add, rows)
    return total / landscape.summary.weight


def _solve_on_support(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float
) -> bool:
    """Newton's step with the signs held, as far as the first zero. Says whether it got there."""
    support = np.flatnonzero(coef)
    if not len(support):
        return True
    rows = hessian[support]
    block = rows.take(support, axis=1)
    block.flat[:: len(support) + 1] *= 1 + 1e-13  # along dependent columns, run on to a zero
    if not factor_lower(block):
        return True
    step = solve_lower(block, -gradient[support] - l1 * np.sign(coef[support]))
    closing = -step / coef[support]
    if not (arrived := closing.max() <= 1):
        step /= closing.max()
        step[closing.argmax()] = -coef[support[closing.argmax()]]
    coef[support] += step
    gradient += np.einsum("i,ij->j", step, rows)
    return bool(arrived)


def _minimise(
    hessian: np.ndarray, gradient: np.ndarray, coef: np.ndarray, l1: float, threshold: float
) -> None:
    """Coordinate steps find which columns to use; Newton's then does not mind their correlation."""
    for _ in range(20):
        settled = shrink_coordinates(hessian, gradient, coef, l1, 30 + len(coef) // 8, threshold)
        if any(_solve_on_support(hessian, gradient, coef, l1) for _ in range(10)) and settled:
            return


def proximal_step(
    evaluate: Evaluate,
    landscape: Landscape,
    point: Point,
    pairs: np.ndarray,
    step: int,
    threshold: float,
) -> Point:
    """Newton's step where it is cheap, or once cheaper steps have added up to its cost."""
    data = landscape.data
    if uses_all_columns(data):
        columns, curvature = np.arange(data.d), products(landscape)
    else:
        columns = _working_set(landscape, point)
        if not len(columns) or _newton_passes(data, len(columns)) > 10 + step:
            return _orthant_step(evaluate, landscape, point, pairs)
        curvature = _products_of(landscape, columns)
    return _newton_step(evaluate, landscape, point, pairs, columns, curvature, threshold)


def _orthant_step(
    evaluate: Evaluate, landscape: Landscape, point: Point, pairs: np.ndarray
) -> Point:
    """A quasi-Newton step on the coefficients that are free to move, each stopping at zero."""
    least, weights = _least_subgradient(point, landscape.settings.l1), point.weights
    signs = np.sign(np.where(weights != 0, weights, -least))
    plain = -least * landscape.objective.inverse_spread[: len(least)] ** 2
    pairs = pairs * (signs != 0)
    pairs, heading = pairs[np.einsum("kj,kj->k", pairs[:, 0], pairs[:, 1]) > 0], plain.copy()
    if len(pairs):
        quasi_newton(pairs, -least, heading)
    signs[-1] = 0  # the intercept may cross zero
    for attempt in range(60):
        moved = weights + (heading if attempt < 4 else 16 * plain) / 2**attempt
        moved[moved * signs < 0] = 0
        if _is_progress(trial := evaluate(moved), point, landscape.settings.l1):
            return trial
    return point


def _newton_step(
    evaluate: Evaluate,
    landscape: Landscape,
    point: Point,
    pairs: np.ndarray,
    columns: np.ndarray,
    curvature: np.ndarray,
    threshold: float,
) -> Point:
    """Go to the minimum of a quadratic model, in these columns, plus the penalty.

    For squared loss the model is exact. Huber's curvature is less, by a share that the last of
    `pairs` shows.
    """
    settings = landscape.settings
    share = 1.0
    if len(pairs) and settings.loss == "huber":
        step, change, _ = pairs[-1]
        full = inner(step[columns], curvature @ step[columns]) + step[-1] ** 2
        seen = inner(step, change) - settings.l2 * inner(step[:-1], step[:-1])
        share = min(max(seen / full, 1e-12), 1.0) if full > 0 else 1.0
    while True:
        hessian = curvature * (settings.loss_factor * share)
        hessian.flat[:: len(columns) + 1] += settings.l2
        weights, coef = point.weights.copy(), point.weights[columns]
        _minimise(hessian, point.gradient[columns], coef, settings.l1, threshold / 100)
        weights[columns] = coef
        weights[-1] -= point.gradient[-1] / (settings.loss_factor * share)
        trial = evaluate(weights)
        if _is_progress(trial, point, settings.l1):
            return trial
        if share == 1:  # rounding has spoilt the model
            return _orthant_step(evaluate, landscape, point, pairs)
        share = min(4 * share, 1.0)
