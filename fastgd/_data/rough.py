"""A covariance from products in float32, which take half the time. It can serve to precondition."""

import functools

import numpy as np

from fastgd._cost_model import is_rough_quicker
from fastgd._data.convert import ColumnList
from fastgd._data.data import Data
from fastgd._data.dense import GRAM_LINE_BYTES, Dense
from fastgd._data.statistics import RoughCovariance
from fastgd._kernels.simd import LANES
from fastgd._linalg.factor import cholesky
from fastgd._linalg.gram import MOST_ROUGH_CONDITION

# The most that a sum of float32 products can be off (Higham, 2002, section 3.1). A lane adds up so
# many, and then float64 takes over. Rounding the cells and adding the lanes take six more steps.
_LANE_PRODUCTS = GRAM_LINE_BYTES // (8 * LANES)
_RELATIVE_ERROR = (_LANE_PRODUCTS + 6) * 2.0**-24
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 512, 128  # a fraction of a millisecond


def rough_covariance(data: Data) -> RoughCovariance | None:
    """Worked out once, by a pass that takes `statistics` along.

    None if the exact one is at hand or is as quick, or if float32 will not do.
    """
    if data.has_covariance or data.origin is not None:  # several targets share the exact one
        return None
    if not (isinstance(data, Dense) and is_rough_quicker(data)):
        return None
    if not data.has_tried_rough:
        data.rough = _in_float32(data) if _looks_well_conditioned(data) else None
        data.has_tried_rough = True
    return data.rough


def covariance_with_target(data: Data) -> np.ndarray | None:
    """Of each column, once they have been factored: exact, or else rough."""
    rough = rough_covariance(data)
    covariance = data.statistics().covariance if rough is None else rough.matrix
    return data.target_covariance if covariance is None else covariance[-1, :-1]


def _looks_well_conditioned(data: Dense) -> bool:
    """By the first and last columns, in rows from all over. More columns can only be worse.

    This decides nothing but whether to spend a pass.
    """
    rows = slice(0, data.n, max(data.n // _SAMPLE_ROWS, 1))
    columns = np.arange(data.d)
    if data.d > _SAMPLE_COLUMNS:
        columns = np.append(columns[: _SAMPLE_COLUMNS // 2], columns[-_SAMPLE_COLUMNS // 2 :])
    if isinstance(data.X, ColumnList):
        sample = ColumnList([data.X.columns[j] for j in columns])[rows]
    else:
        sample = data.X[rows][:, columns]
    with np.errstate(all="ignore"):  # it is for the statistics to report bad cells
        centred = sample - sample.mean(axis=0, dtype=float)
    gram = Dense(centred, np.zeros(len(centred)), None, data.labels, 1).gram_matrix()
    return cholesky(gram, MOST_ROUGH_CONDITION, n_threads=1) is not None


def _in_float32(data: Dense) -> RoughCovariance | None:
    """None if the products left its range, which the exact variances show."""
    sums_about = functools.partial(data.shifted_sums, with_gram=True, product_type=np.float32)
    found, sums = data.statistics_from(sums_about, data.typical_row())
    if found.covariance is None:  # no row has any weight
        return None
    data.adopt(found._replace(covariance=None))
    _, squares_about_shift, _ = sums.moments
    errors = np.sqrt(_RELATIVE_ERROR * squares_about_shift / sums.weight)
    is_in_range = np.abs(found.covariance.diagonal() - found.variance) <= errors**2
    return RoughCovariance(found.covariance, errors) if is_in_range.all() else None
