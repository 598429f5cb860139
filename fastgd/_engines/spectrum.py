"""The eigenvalues of the Hessian that a descent sees, and the rates that follow from them."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastgd._data.compression import compress
from fastgd._data.data import Block
from fastgd._data.gram import cell_errors, hessian_product
from fastgd._engines.choice import modes_seconds, step_seconds
from fastgd._engines.landscape import Landscape, shared
from fastgd._linalg import lanczos
from fastgd._linalg.vectors import EPS, inner
from fastgd._options import Settings


class Modes(NamedTuple):
    """The cost is half of `|design @ v - target|²`, where `v = weights / inverse_scale`."""

    design: np.ndarray
    target: np.ndarray
    left: np.ndarray  # the SVD of the design, without the zero singular values
    singular: np.ndarray
    right: np.ndarray
    # For wide data with l2, all that `right` leaves out is one more mode, of this eigenvalue.
    rest: float


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Without the singular values that are rounding noise: many steps would magnify them."""
    norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    rows, columns = matrix.shape
    noise: np.ndarray | float = norms.max()
    if noise > 1e4 * norms[norms > 0].min(initial=np.inf) and columns <= max(2 * rows, 500):
        # Jacobi's method keeps the small singular values of badly scaled columns.
        tall = np.vstack([matrix, np.zeros((max(columns - rows, 0), columns))])
        singular, left, right, work, _, _ = lapack.dgejsv(tall, joba=0, jobr=0, jobp=0)
        left, singular, right = left[:rows], singular * (work[0] / work[1]), right.T
        noise = np.abs(right) @ norms
    else:
        left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    real = singular > 8 * EPS * columns**0.5 * noise
    return left[:, real], singular[real], right[real]


@shared
def modes(landscape: Landscape) -> Modes:
    compression, settings, objective = (
        compress(landscape.data),
        landscape.settings,
        landscape.objective,
    )
    d, count = landscape.data.d, len(compression.rows) + 1
    design = np.empty((count, d + 1))
    design[0] = (compression.mean - objective.centre[: d + 1]) + compression.mean_error
    design[1:] = compression.rows
    design *= settings.loss_factor**0.5
    target = design[:, d].copy()
    design[0, d], design[1:, d] = settings.loss_factor**0.5 * settings.fit_intercept, 0
    design *= objective.inverse_scale[: d + 1]
    if not settings.l2:
        return Modes(design, target, *_svd(design), 0.0)
    if 2 * count > d or settings.standardize:
        ridge = settings.l2**0.5 * np.eye(d, d + 1) * objective.inverse_scale[: d + 1]
        design, target = np.vstack([design, ridge]), np.append(target, np.zeros(d))
        return Modes(design, target, *_svd(design), 0.0)
    # Wide: the data acts within its row space, and outside it only the penalty does.
    basis = np.zeros((count + 1, d + 1))
    basis[:-1, :d], basis[-1, d] = np.linalg.qr(design[:, :d].T)[0].T, 1
    design = np.vstack([design, settings.l2**0.5 * basis[:-1]])
    left, singular, right = _svd(design @ basis.T)
    target = np.append(target, np.zeros(count))
    return Modes(design, target, left, singular, right @ basis, settings.l2)


def travel_from(landscape: Landscape, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's eigenvalue, and the way along it from `weights` to the optimum."""
    found, inverse_scale = modes(landscape), landscape.objective.inverse_scale[: len(weights)]
    start = weights / inverse_scale
    distance = (found.target - found.design @ start) @ found.left / found.singular
    eigenvalues, travel = found.singular**2, distance[:, None] * found.right
    if found.rest:
        outside = start - (found.right @ start) @ found.right
        eigenvalues, travel = np.append(eigenvalues, found.rest), np.vstack([travel, -outside])
    return eigenvalues, travel * inverse_scale


def decay(pull: np.ndarray) -> np.ndarray:
    """`log(abs(1 - pull))`, accurate near 0 and 2, and finite at 1."""
    return np.log1p(np.maximum(-np.minimum(pull, 2 - pull), EPS / 2 - 1))


def has_cheap_modes(landscape: Landscape, seconds: float) -> bool:
    known = modes.__name__ in landscape.shared
    return known or modes_seconds(landscape.data, landscape.settings) <= seconds


def _hessian(landscape: Landscape) -> tuple[lanczos.Product, np.ndarray]:
    """The Hessian's product with a vector, which takes one pass, and a vector to start from."""
    d, settings, objective = landscape.data.d, landscape.settings, landscape.objective
    of_data = hessian_product(landscape.data, objective.centre)
    scale = objective.inverse_scale[: d + 1] * (objective.norm[: d + 1] > 0)

    def product(vector: np.ndarray) -> np.ndarray:
        weights = vector * scale
        of_loss = settings.loss_factor * of_data(weights)[: d + 1]
        return scale * (of_loss + objective.l2[: d + 1] * weights)

    # A random start: a plain one, such as all ones, can be orthogonal to the top eigenvector.
    return product, np.random.default_rng(0).standard_normal(d + 1) * (scale > 0)


def _column_rounding(landscape: Landscape) -> np.ndarray:
    """How far each column, as the descent sees it, may be off for the type in which it came."""
    scale = landscape.objective.inverse_scale[: landscape.data.d]
    return landscape.settings.loss_factor**0.5 * cell_errors(landscape.data) * scale


def exact_extremes(landscape: Landscape) -> tuple[float, float]:
    """The smallest eigenvalue that the rounding of X cannot explain, and the largest."""
    found = modes(landscape)
    values = np.append(found.singular**2, [found.rest] if found.rest else [])
    largest = float(values.max(initial=0))
    if not landscape.settings.l2:
        rounding = np.abs(found.right[:, :-1]) @ _column_rounding(landscape)
        values = values[found.singular > rounding]
    return float(values.min(initial=largest)), largest


def estimated_extremes(landscape: Landscape, most_passes: int) -> tuple[float, float]:
    """`exact_extremes`, approached from between them by passes alone."""
    rounding = _column_rounding(landscape)
    zero = None if landscape.settings.l2 else inner(rounding, rounding)
    return lanczos.extremes(*_hessian(landscape), most_passes, zero)


@shared
def largest_eigenvalue(landscape: Landscape) -> float:
    if has_cheap_modes(landscape, 2e-3 + 30 * step_seconds(landscape.data)):
        return float(modes(landscape).singular.max(initial=0) ** 2)
    return lanczos.largest(*_hessian(landscape), most_steps=100)


def stable_limit(landscape: Landscape, settings: Settings) -> float:
    """The largest rate at which full-batch descent, with this momentum, does not blow up."""
    beta = settings.momentum
    reach = {"momentum": 2 + 2 * beta, "nesterov": (2 + 2 * beta) / (1 + 2 * beta)}
    largest = largest_eigenvalue(landscape)
    return reach.get(settings.optimizer, 2.0) / largest if largest else math.inf


@shared
def _largest_row(landscape: Landscape) -> float:
    """The greatest curvature that any one row has on its own."""
    d, objective = landscape.data.d, landscape.objective
    centre, squared_scale = objective.centre[:d].copy(), objective.inverse_scale[:d] ** 2
    ones = float(landscape.settings.fit_intercept)

    def of_block(block: Block) -> float:
        if isinstance(block.X, np.ndarray):
            cells = block.X - centre
            lengths = np.einsum("ij,ij,j->i", cells, cells, squared_scale)
        else:
            cells, pull = block.X.astype(float), centre * squared_scale
            lengths = cells.power(2) @ squared_scale - 2 * (cells @ pull) + inner(centre, pull)
        return float(((lengths + ones) * block.weight).max())

    mean_weight = landscape.statistics.weight / landscape.data.n
    settings = landscape.settings
    longest = landscape.data.map_reduce(of_block, max) / mean_weight
    return settings.loss_factor * longest + settings.l2 * float(squared_scale.max())


def automatic_rate(landscape: Landscape, settings: Settings) -> float:
    """A safe rate, to three digits so that no engine or layout changes it."""
    largest, n = largest_eigenvalue(landscape), landscape.data.n
    size = min(settings.batch_size or n, n)
    if not largest:
        return 1.0
    if settings.optimizer == "adam":
        # Adam moves each weight by about its rate, so that must be small in the units of y.
        mean, variance = landscape.statistics.mean[-1], landscape.statistics.variance[-1]
        typical = (settings.loss_factor * (mean**2 + variance) / largest) ** 0.5 or 1.0
        return float(f"{0.02 * typical * min(size / min(n, 1000), 1) ** 0.5:.3g}")
    if size < n:
        # A batch's expected curvature lies between the whole data's and the largest row's.
        # Momentum adds the noise of many batches up, and the last batch may be a short one.
        def noise(rows: int) -> float:
            return (n - rows) / (rows * (n - 1)) * _largest_row(landscape)

        memory = 1 if settings.optimizer == "gd" else 1 / (1 - settings.momentum)
        largest += memory * max(2 * noise(size), noise(n % size or size) / 2)
    return float(f"{1 / largest:.3g}")


def steps_needed(landscape: Landscape, rate: float, weights: np.ndarray, threshold: float) -> float:
    """About how many more steps of plain descent bring the gradient under `threshold`."""
    eigenvalues, travel = travel_from(landscape, weights)
    objective, width = landscape.objective, len(weights)
    gradients = eigenvalues[:, None] * travel / objective.inverse_scale[:width] ** 2
    gradients -= gradients[:, -1:] * objective.mean[:width]
    sizes = np.linalg.norm(gradients * objective.inverse_spread[:width], axis=1)
    allowed = threshold**0.5 / max(len(sizes), 1)  # then they cannot add up to more
    rates = decay(rate * eigenvalues)[sizes > allowed]
    if (rates >= 0).any():
        return math.inf
    return float(np.max(np.log(allowed / sizes[sizes > allowed]) / rates, initial=0))
