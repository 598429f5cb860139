"""Proximal Newton steps, for the self-tuning descent under an L1 penalty."""

import numpy as np
from scipy.linalg import lapack

from fastgd._engines.line_search import Evaluate, Point, is_no_worse
from fastgd._engines.landscape import Landscape
from fastgd._engines.preconditioners import inner, products
from fastgd._inputs.convert import Labels
from fastgd._inputs.dense import Dense
from fastgd._inputs.data import PIECE_CELLS, Data, Piece
from fastgd._inputs.factor import factor_lower
from fastgd._kernels.algebra import shrink_coordinates

_ALL_COLUMNS_UP_TO = 256
_MAX_WORKING_SET = 4096


def uses_all_columns(data: Data) -> bool:
    """Whether to take the products of all columns at once, rather than of those in use."""
    return data.d <= min(_ALL_COLUMNS_UP_TO, max(data.n, 64)) and not data.is_sparse


def _working_set(landscape: Landscape, point: Point) -> np.ndarray:
    """The columns in use, and as many again of those that most want to be."""
    coef, gradient, l1 = point.weights[:-1], point.gradient[:-1], landscape.settings.l1
    used = coef != 0
    excess = np.where(used, np.abs(gradient + l1 * np.sign(coef)), np.abs(gradient) - l1)
    excess *= landscape.objective.inverse_spread[: len(coef)]
    if (count := int(used.sum())) < _MAX_WORKING_SET * 3 // 4:
        excess[used] = np.inf
    size = min(max(2 * count, 64), _MAX_WORKING_SET, int(np.sum(excess > 0)))
    return np.sort(np.argpartition(-excess, size - 1)[:size])


def _products_of(landscape: Landscape, columns: np.ndarray) -> np.ndarray:
    centre = landscape.objective.centre[columns]

    def of_piece(piece: Piece) -> np.ndarray:
        if isinstance(piece.X, np.ndarray):
            chosen = Dense(piece.X[:, columns], piece.y, piece.weight, Labels(), n_threads=1)
            return chosen.deviations(np.append(centre, 0.0), True).products[:-1, :-1]  # type: ignore[index]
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
    step = lapack.dtrtrs(block.T, -gradient[support] - l1 * np.sign(coef[support]), trans=1)[0]
    step = lapack.dtrtrs(block.T, step)[0]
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
    evaluate: Evaluate, landscape: Landscape, point: Point, pairs: np.ndarray, threshold: float
) -> Point:
    """Go to the minimum of a quadratic model plus the penalty.

    For squared loss the model is exact. Huber's curvature is less, by a share that the last
    of `pairs` shows.
    """
    settings, data = landscape.settings, landscape.data
    if uses_all_columns(data):
        columns, curvature = np.arange(data.d), products(landscape)
    else:
        columns = _working_set(landscape, point)
        curvature = _products_of(landscape, columns) if len(columns) else np.empty((0, 0))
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
        if share == 1 or is_no_worse(trial, point):
            return trial
        share = min(4 * share, 1.0)
