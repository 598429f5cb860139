"""Completing a factor of the trusted columns by QR of what they leave of the others.

This is block Gram-Schmidt with a second round (Barlow and Smoktunowicz, 2013), in two passes. The
remainders come from the cells themselves, so their errors do not grow with the number of rows, as
those of QR do.
"""

import functools

import numpy as np
import scipy.linalg
from scipy.linalg import blas

from fastgd._data.data import BLOCK_CELLS, TALL_BLOCK, Block, Data
from fastgd._linalg.factor import Factor, Resolution, column_norms, pivoted_qr
from fastgd._linalg.gram import remainder_resolution, triangle
from fastgd._linalg.schur import Elimination, SchurFactor


def completed(
    data: Data,
    factor: Factor,
    centre: np.ndarray,
    ridge: float,
    elimination: Elimination | None = None,
) -> Factor:
    """`factor`, with those of its doubtful columns that prove independent.

    It is that of all columns, or of those that an `elimination` leaves.
    """
    if factor.rank == len(factor.order):
        return factor
    of_all = factor if elimination is None else SchurFactor(elimination, factor)
    columns = np.arange(data.d) if elimination is None else elimination.columns
    null = factor.null_vectors()
    if elimination is not None:
        null = elimination.back(0.0, null)
    remainders = _remainders(data, of_all, null, centre[:-1], ridge)
    of_columns = remainder_resolution(data.statistics().mean, of_all.scale, centre)
    errors = [column_norms(each[:, None] * null) for each in of_columns]
    whole = _joined(factor, null[columns], pivoted_qr(remainders, Resolution(*errors)))
    relative = of_columns.usual[columns[whole.order]] / factor.scale[whole.order]
    whole.noise = relative.max() * whole.condition**0.5
    return whole


def _remainders(
    data: Data, factor: Factor | SchurFactor, null: np.ndarray, centre: np.ndarray, ridge: float
) -> np.ndarray:
    """A few rows with their Gram matrix. The coefficients that give each, `null`, are improved."""
    weight = data.statistics().weight
    width = null.shape[1] if data.is_sparse else data.d  # of the dense arrays that a block makes
    block_rows = max(BLOCK_CELLS // width, TALL_BLOCK * width, data.d)  # as tall as its overlaps
    if factor.rank:
        task = functools.partial(_overlaps, null, centre)
        overlaps = data.map_reduce(task, np.add, block_rows) / weight + ridge * null
        null -= factor.solve_columns(overlaps)

    task = functools.partial(_triangle_of_remainders, null, centre)
    rows = data.map_reduce(task, lambda a, b: triangle(np.vstack([a, b])), block_rows)
    (rows,) = scipy.linalg.qr(rows, mode="r")
    if centre.any():
        rows = rows[1:]  # without their means
    rows = rows[:, 1:] / weight**0.5
    if ridge:
        rows = np.vstack([rows, ridge**0.5 * null])
    return rows


def _joined(factor: Factor, null: np.ndarray, corner: Factor) -> Factor:
    """One factor from that of the trusted columns and that of the remainders."""
    rank, trusted, doubtful = factor.rank, factor.independent, factor.order[factor.rank :]
    order = np.append(corner.order, np.flatnonzero(corner.scale == 0))
    dependence = (null[trusted] * factor.scale[trusted, None])[:, order]
    upper = np.zeros((rank + corner.rank, len(factor.order)), order="F")
    upper[:rank, :rank] = factor.square
    upper[:rank, rank:] = blas.dtrmm(-1.0, factor.square, dependence)
    upper[rank:, rank:] = corner.rows()[:, order]
    return Factor(upper, np.append(trusted, doubtful[order]), factor.scale)


def _overlaps(null: np.ndarray, centre: np.ndarray, block: Block) -> np.ndarray:
    """The inner products of the columns with the remainders."""
    cells, centre = block.centred(centre)
    weighted = (cells @ null - centre @ null) * block.weight[:, None]
    return cells.T @ weighted - np.outer(centre, weighted.sum(axis=0))


def _triangle_of_remainders(null: np.ndarray, centre: np.ndarray, block: Block) -> np.ndarray:
    """A first column of ones takes up the rounding error of the centre."""
    cells, centre = block.centred(centre)
    rows = np.column_stack([np.ones(len(block.y)), cells @ null - centre @ null])
    rows *= np.sqrt(block.weight)[:, None]
    return triangle(rows)
