"""Least squares at its fastest in NumPy: products of the raw columns, centred afterwards.

That squares the condition number, and loses more digits where means are large beside the spread.
"""

import functools
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from benchmarks.problems import joined
from benchmarks.timing import cores

_BLOCK_CELLS = 2**18  # a block stays in the cache from one product to the next
_LEAST_ROWS_A_COLUMN = 16  # or adding up the blocks' products would cost more than that saves


def _sums(X, y):
    """Of products and of columns. BLAS adds up a column faster than `sum` does."""
    ones = np.ones(len(X))
    return X.T @ X, y.T @ X, ones @ X, ones @ y


def _cholesky_solve(matrix, right):
    factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right, overwrite_b=True, check_finite=False)


def _solve(n, gram, cross, x_sum, y_sum):
    mean = x_sum / n
    gram -= np.outer(x_sum, mean)
    cross -= np.multiply.outer(y_sum, mean)
    # SciPy has a BLAS of its own, whose threads fight NumPy's: many targets are quicker without it.
    coef = _cholesky_solve(gram, cross) if cross.ndim == 1 else cross @ np.linalg.inv(gram)
    return joined(y_sum / n - coef @ mean, coef)


def _least_norm(X, y):
    """With fewer rows than columns, from the products of the rows."""
    products = X @ X.T
    with_mean = products.mean(axis=0)
    products += with_mean.mean() - np.add.outer(with_mean, with_mean)
    # Once centred, it is singular along the ones. A constant mends that, and changes no answer.
    products += products.trace() / products.size
    dual = _cholesky_solve(products, y - y.mean())
    return joined(y.mean() - with_mean @ dual, dual @ X)


def whole(X, y):
    """Each product over all rows, on BLAS's own threads."""
    X, y = np.asarray(X), np.asarray(y)
    return _least_norm(X, y) if len(X) <= X.shape[1] else _solve(len(X), *_sums(X, y))


@functools.cache
def _threads():
    """Made once, in the call that warms up: finding the BLAS libraries takes milliseconds."""
    return ThreadpoolController().select(user_api="blas"), ThreadPoolExecutor(cores())


def _added(parts):
    """Several answers of `_sums` as one, added up in place."""
    return functools.reduce(lambda totals, part: list(map(operator.iadd, totals, part)), parts)


def _sums_by_block(X, y):
    n, d = X.shape
    rows = max(_BLOCK_CELLS // d, _LEAST_ROWS_A_COLUMN * d)
    return _added(_sums(X[top : top + rows], y[top : top + rows]) for top in range(0, n, rows))


def in_blocks(X, y):
    """A share of the rows for each core, with BLAS on one thread."""
    blas, pool = _threads()
    shares = (np.array_split(np.asarray(each), cores()) for each in (X, y))
    with blas.limit(limits=1):
        sums = _added(pool.map(_sums_by_block, *shares))
    return _solve(len(X), *sums)
