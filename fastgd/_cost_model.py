"""Every estimate of time, and the limits of what is worth factoring.

Choices follow from shapes alone, never from timings, so that runs repeat exactly. The constants
are rough seconds on two modern cores, and mostly their ratios matter. Since they choose between
methods, changing one can change the last bits of a result.
"""

import math
from typing import Protocol


class Shape(Protocol):
    """What the estimates know of a `Data`."""

    n: int
    d: int
    cells: int
    is_sparse: bool
    is_distributed: bool
    has_codes: bool
    spans: tuple[range, ...]

    @property
    def pass_seconds(self) -> float: ...


# Gradient passes

_PER_DENSE_CELL = 1.1e-10  # from memory
_PER_CACHED_CELL = 6e-11  # from the outer cache, on all threads
_PER_SERIAL_CELL = 8e-11  # from the inner caches, on one thread
_PER_SPARSE_ENTRY = 8e-10  # and as much for each row
CELLS_PER_CODE = 4  # a category takes as long as so many dense columns
_PER_TALLY = 4e-10  # adding one row to a table by its codes
SERIAL_CELLS = 2**18  # up to so many, starting threads costs more than it gains
_CACHED_CELLS = 2**21  # 16 MB
_PER_TASK = 1e-3  # of Dask's scheduler
_TASKS_PER_GRAPH = 5  # starting a computation takes as long as so many tasks


def pass_seconds(data: Shape) -> float:
    """Reading every stored cell once."""
    if data.has_codes:
        return reading_seconds(cells_with_codes(data))
    if data.is_sparse:
        return _PER_SPARSE_ENTRY * (data.cells + data.n)
    return reading_seconds(data.cells)


def cells_with_codes(data: Shape) -> int:
    """So many dense cells take as long as data with categories, and its y."""
    return data.cells + data.n * (1 + (CELLS_PER_CODE - 1) * len(data.spans))


def by_level_seconds(rows: int, tables: int) -> float:
    return _PER_TALLY * rows * tables


def reading_seconds(dense_cells: int) -> float:
    return _PER_DENSE_CELL * dense_cells


def scheduling_seconds(chunks: int) -> float:
    """What Dask adds to each pass."""
    return _PER_TASK * (chunks + _TASKS_PER_GRAPH)


# Column statistics, in gradient passes

_DENSE_STATISTICS_PASSES, _SPARSE_STATISTICS_PASSES = 2, 3
_COLUMNS_PER_GRAM_PASS = 22  # the Gram matrix takes one more for so many columns


def statistics_seconds(data: Shape, with_gram: bool) -> float:
    passes: float = _SPARSE_STATISTICS_PASSES if data.is_sparse else _DENSE_STATISTICS_PASSES
    if with_gram:
        passes += data.d / _COLUMNS_PER_GRAM_PASS
    return passes * data.pass_seconds


# Steps

_PER_WEIGHT = 2e-9  # the update and the stop rule
_PER_SERIAL_STEP = 2e-8  # within a compiled loop
_PER_PARALLEL_STEP = 1.5e-5  # a launch from Python
_PER_OTHER_STEP = 5e-8  # of any other compiled loop
_PER_SELF_TUNING_STEP = 1e-4  # it works out each step in Python
_PER_ITERATION = 3e-5  # of conjugate gradients alone, in Python
_SHUFFLED_SLOWDOWN = 4  # rows in a random order are read so much more slowly
_PER_COMPRESSED_CELL = 1e-10  # in a pass that only gives a cost
_SHORT_PASS_SECONDS = 8e-5  # a default history's few hundred of these go unnoticed


def step_seconds(data: Shape) -> float:
    """A full-batch step."""
    if data.is_distributed or data.is_sparse:
        return data.pass_seconds + _PER_WEIGHT * data.d + _PER_OTHER_STEP
    return _dense_step_seconds(data.n, data.d)


def _dense_step_seconds(n: int, d: int) -> float:
    cells = n * (d + 1)  # with y
    if cells <= SERIAL_CELLS:
        return _PER_SERIAL_STEP + _PER_WEIGHT * d + _PER_SERIAL_CELL * cells
    per_cell = _PER_CACHED_CELL if cells < _CACHED_CELLS else _PER_DENSE_CELL
    return _PER_PARALLEL_STEP + _PER_WEIGHT * d + per_cell * cells


def compressed_step_seconds(data: Shape) -> float:
    """A full-batch step on the compressed rows."""
    return _dense_step_seconds(_largest_rank(data) + 1, data.d)


def compressed_cost_seconds(data: Shape) -> float:
    """One cost from the compressed rows."""
    return _PER_COMPRESSED_CELL * (data.d + 2) ** 2


def has_short_passes(data: Shape) -> bool:
    return step_seconds(data) <= _SHORT_PASS_SECONDS


def batch_step_seconds(data: Shape, steps_per_epoch: int) -> float:
    in_order = step_seconds(data) / steps_per_epoch + _PER_OTHER_STEP
    return _SHUFFLED_SLOWDOWN * in_order + _PER_WEIGHT * data.d


def self_tuning_seconds(data: Shape, steps: float) -> float:
    return steps * (step_seconds(data) + _PER_SELF_TUNING_STEP)


# Sweeps

_LANE_SHARE = 1 / 3  # of a single run's time, that one takes in a cohort
LEAST_COHORT = 4  # fewer runs leave so many lanes idle that they are quicker one by one
_PER_SOLO_RUN = 2e-4  # in Python, which a run in a cohort is spared
_LEAST_THREAD_SECONDS = 5e-4  # a shorter job is mostly Python, at which threads only take turns
_NARROW = 4  # columns: up to so many, a single run's pass is as quick as a lane of a group's


def cohort_pays(runs: int, sharing: int, seconds_each: float) -> bool:
    """For so many runs, in lots of `sharing` that would gain from reading the same rows."""
    return runs >= LEAST_COHORT and (sharing >= LEAST_COHORT or seconds_each < _PER_SOLO_RUN)


def gains_from_sharing(data: Shape) -> bool:
    """Whether full-batch passes over it do."""
    return data.is_sparse or data.d > _NARROW or data.cells > SERIAL_CELLS


def thread_pays(seconds: float) -> bool:
    return seconds >= _LEAST_THREAD_SECONDS


def as_single_runs(runs: int) -> float:
    """So many single runs take as long as these, if they read the same rows."""
    return runs if runs < LEAST_COHORT else runs * _LANE_SHARE


# What is factored

MAX_FACTOR_CELLS = 2**26  # 512 MB: 8,192 columns
_MAX_GATHERED_CELLS = 2**22  # 32 MB: the factor of wide Dask data is all of it, on one machine
_FEW_ROWS = 500  # dense data with no more is always factored: at worst that is one copy of it
_NEARLY_SQUARE = 1.25  # columns for each row, up to which sparse data counts as tall
_FEW_COLUMNS = 64  # an L1 fit gains nothing from a smaller working set
FILL_FROM = 0.15  # the density from which a Gram matrix is quicker with the zeros filled in
# Conjugate gradients need about so many passes even on easy data, and more to prove it if sparse.
_EASY_PASSES, _EASY_SPARSE_PASSES = 25, 40
# Squarer data needs more: this over the logarithm of its aspect (Marchenko and Pastur, 1967).
_EASY_PASSES_BY_ASPECT = 150
_RANK_SECONDS = 0.5  # worth spending to learn whether categories are nested, as they often are
_UNNOTICED_SECONDS = 3e-3  # a factor this quick is not worth avoiding


def _largest_rank(data: Shape) -> int:
    """Of X with y."""
    return min(data.n, data.d + 1)


def can_factor(data: Shape) -> bool:
    """Whether a factor, or the compressed rows, fit in memory."""
    if data.n <= _FEW_ROWS and not (data.is_sparse or data.is_distributed):
        return True
    is_gathered = data.is_distributed and data.n <= data.d
    most_cells = _MAX_GATHERED_CELLS if is_gathered else MAX_FACTOR_CELLS
    return _largest_rank(data) * data.d <= most_cells


def factors_by_columns(data: Shape) -> bool:
    """Whether to factor the Gram matrix of the columns, or else that of the rows."""
    is_as_if_dense = data.has_codes and data.n <= _FEW_ROWS
    if data.is_sparse and not is_as_if_dense and data.d**2 <= MAX_FACTOR_CELLS:
        return _NEARLY_SQUARE * data.n > data.d  # that of the columns needs no zeros filled in
    return data.n > data.d


def _is_quick_if_sparse(data: Shape, seconds: float) -> bool:
    return seconds <= _UNNOTICED_SECONDS or _in_passes(data, seconds) <= _EASY_SPARSE_PASSES


def eliminates_levels(data: Shape) -> bool:
    """Whether a Schur complement is noticeably quicker than a factor of all columns."""
    return (
        bool(data.spans) and _elimination_seconds(data) < factor_seconds(data) - _UNNOTICED_SECONDS
    )


def eliminates_at_once(data: Shape, needs_rank: bool) -> bool:
    seconds = _elimination_seconds(data)
    return _is_quick_if_sparse(data, seconds) or (needs_rank and seconds <= _RANK_SECONDS)


def factors_at_once(data: Shape) -> bool:
    """Whether to factor without first trying conjugate gradients."""
    if data.is_sparse:
        return _is_quick_if_sparse(data, factor_seconds(data)) and not eliminates_levels(data)
    if data.n <= _FEW_ROWS:
        return can_factor(data)
    if data.n <= data.d:
        return False
    aspect = max(data.n / data.d, _ROUGH_ASPECT)
    return factor_passes(data) <= max(_EASY_PASSES, _EASY_PASSES_BY_ASPECT / math.log(aspect))


def factor_pays(data: Shape, targets: int) -> bool:
    """Whether it does for so many targets, each of which it spares the conjugate gradients."""
    if eliminates_levels(data):
        return False  # they share the Schur complement instead
    return factor_passes(data) <= _EASY_PASSES * targets or factors_at_once(data)


def uses_all_columns(data: Shape) -> bool:
    """Whether an L1 fit takes the Gram matrix of all columns at once, or of those in use."""
    if data.is_sparse or data.n <= _FEW_ROWS:
        return data.d <= max(data.n, _FEW_COLUMNS) and factors_at_once(data)
    iteration = step_seconds(data) + _PER_ITERATION
    return data.n > data.d and factor_seconds(data) <= _EASY_PASSES * iteration


# Factors

_PER_COPIED_CELL = 2e-9  # filling zeros in, transposing or gathering columns
_PER_GRAM_PRODUCT = 5e-12  # dense
_ROUGH_SHARE = 1 / 2  # of that time, in float32
_ROUGH_TRIAL_SECONDS = 4e-4  # on a sample of the rows
_ROUGH_ASPECT = 2  # rows for each column; squarer data is too badly conditioned for float32
_ROUGH_STEPS = 1.5  # that a fit takes in addition with such a factor: one, and sometimes two
_PER_SPARSE_GRAM_ENTRY, _PER_SPARSE_GRAM_PRODUCT = 5e-9, 1e-9
_NUMBERS_PER_TALLY = 4  # numeric columns that are added up by level in the time of one
LEAST_FACTOR_SECONDS = 4e-5  # the calls of NumPy and LAPACK, however small the matrix
_CHOLESKY = 1e-8, 2e-12  # for the square and the cube of the order
_LASSO = 5e-8, 1e-10  # for the square and the cube of the working set's size
_PER_WORKING_SET_PRODUCT = 2e-11
_SPARSE_WORKING_SET_PASSES = 8  # to gather its columns and form their Gram matrix
_MAX_WORKING_SET = 4096  # a step on more columns takes over seven seconds


def factor_seconds(data: Shape) -> float:
    """A Gram matrix and its Cholesky factor, beyond the statistics that every run takes."""
    if not can_factor(data):
        return math.inf
    return _gram_seconds(data) + _cholesky_seconds(_largest_rank(data))


def _cholesky_seconds(order: int) -> float:
    per_square, per_cube = _CHOLESKY
    return LEAST_FACTOR_SECONDS + per_square * order**2 + per_cube * order**3


def _cross_tab_seconds(data: Shape) -> float:
    count = len(data.spans)
    numbers = data.cells // max(data.n, 1) - count
    tables = count * (count - 1) // 2 + count * (1 + numbers // _NUMBERS_PER_TALLY)
    return (
        bool(count) * data.pass_seconds
        + by_level_seconds(data.n, tables)
        + gram_seconds(data.n, numbers)
    )


def _elimination_seconds(data: Shape) -> float:
    """The cross-tabs, the Schur complement of the widest category, and its factor."""
    levels = max(map(len, data.spans))
    others = data.d - levels
    if others * data.d > MAX_FACTOR_CELLS:
        return math.inf
    complement = _PER_COPIED_CELL * levels * others + gram_seconds(levels, others)
    return _cross_tab_seconds(data) + complement + _cholesky_seconds(others)


def elimination_passes(data: Shape) -> float:
    return _in_passes(data, _elimination_seconds(data))


def _gram_seconds(data: Shape) -> float:
    n, d = data.n, data.d
    if data.has_codes and factors_by_columns(data):
        return _cross_tab_seconds(data)
    if data.is_sparse and factors_by_columns(data) and data.cells < FILL_FROM * n * d:
        return _PER_SPARSE_GRAM_ENTRY * data.cells + _PER_SPARSE_GRAM_PRODUCT * data.cells**2 / n
    copying = _PER_COPIED_CELL * n * d if data.is_sparse or n <= d else 0
    return copying + gram_seconds(max(n, d), _largest_rank(data))


def gram_seconds(rows: int, columns: int) -> float:
    """Of a dense table, in float64."""
    return _PER_GRAM_PRODUCT * rows * columns**2


def _seconds_saved_if_rough(data: Shape) -> float:
    if data.is_sparse or data.is_distributed or data.n <= _ROUGH_ASPECT * data.d:
        return 0.0
    saved = (1 - _ROUGH_SHARE) * gram_seconds(data.n, data.d)
    return max(saved - self_tuning_seconds(data, _ROUGH_STEPS) - _ROUGH_TRIAL_SECONDS, 0.0)


def is_rough_quicker(data: Shape) -> bool:
    """Whether an untuned fit should first try a Gram matrix in float32."""
    return _seconds_saved_if_rough(data) > 0


def factor_passes(data: Shape) -> float:
    """The time of the quickest factor, in iterations of conjugate gradients."""
    return _in_passes(data, factor_seconds(data) - _seconds_saved_if_rough(data))


def _in_passes(data: Shape, seconds: float) -> float:
    return seconds / (step_seconds(data) + _PER_ITERATION)


def working_set_seconds(data: Shape, columns: int) -> float:
    """A proximal Newton step on so many columns."""
    if columns > _MAX_WORKING_SET:
        return math.inf
    if data.is_sparse:
        gram = _SPARSE_WORKING_SET_PASSES * data.pass_seconds
    else:
        gram = (_PER_COPIED_CELL + _PER_WORKING_SET_PRODUCT * columns) * data.n * columns
    per_square, per_cube = _LASSO
    return gram + per_square * columns**2 + per_cube * columns**3


# The closed form

_SVD = 8e-5, 2e-7, 2.5e-10  # fixed, for each cell, and for each cell and singular value
_UNNOTICED_SVD_SECONDS, _USUAL_LANCZOS_STEPS = 2e-3, 30
_FOURTH_MOMENT = 5e-9, 6e-11, 4e-7  # for each cell, each cell and mode, and each pair of modes
_PER_MODE = 1e-8  # an exponential
_PER_VISITED_CELL = 3e-10  # of the eigenvectors: a jump, and a pass over as many compressed cells
_PROBES = 150  # steps that are visited to find where a run stops


def svd_seconds(data: Shape, has_uneven_ridge: bool) -> float:
    """Of the compressed rows. An uneven ridge gives even wide data as many modes as columns."""
    modes = data.d if has_uneven_ridge else _largest_rank(data)
    fixed, per_cell, per_product = _SVD
    return fixed + per_cell * modes * data.d + per_product * modes**2 * data.d


def lanczos_seconds(data: Shape) -> float:
    """The largest eigenvalue by passes, and as much again as would go unnoticed."""
    return _UNNOTICED_SVD_SECONDS + _USUAL_LANCZOS_STEPS * step_seconds(data)


def fourth_moment_seconds(data: Shape) -> float:
    """One iteration towards the stable limit of mini-batches: a pass in NumPy, and a bisection."""
    per_cell, per_product, per_pair = _FOURTH_MOMENT
    modes = _largest_rank(data)
    return (
        (per_cell + per_product * modes) * data.n * data.d + per_pair * modes**2 + data.pass_seconds
    )


def visit_seconds(eigenvector_cells: int) -> float:
    """One step in closed form, once the modes are known."""
    return _PER_OTHER_STEP + _PER_VISITED_CELL * eigenvector_cells


def closed_form_seconds(data: Shape, visited_steps: int) -> float:
    """A whole run in closed form, but for its modes."""
    each = 2 * compressed_step_seconds(data) + _PER_MODE * data.d  # a jump, and a pass
    return (visited_steps + _PROBES) * each
