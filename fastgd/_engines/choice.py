"""What can be combined with what, and which engine is cheapest.

Choices follow from shapes and settings alone, never from timings, so that runs repeat exactly.
"""

from collections.abc import Callable

from fastgd._data import Data
from fastgd._data.sparse import FILL_FROM
from fastgd._options import Settings

SHORTEST_UP_TO = 500  # dense data with no more rows is always factored
MAX_FACTOR_CELLS = 2**26  # 512 MB: 8,192 columns
_MAX_GATHERED_CELLS = 2**22  # the factor of wide data is as large as the data
_NEARLY_SQUARE = 1.25
_MAX_WORKING_SET = 4096
# Conjugate directions need about so many passes even on easy data, and more to prove it if sparse.
_CHEAP_PASSES, _CHEAP_SPARSE_PASSES = 25, 40
_BRIEF_SECONDS = 3e-3

_USES: dict[str, Callable[[Settings, Data], bool]] = {
    "engine='gram'": lambda settings, _: settings.engine == "gram",
    "engine='spectral'": lambda settings, _: settings.engine == "spectral",
    "the self-tuning descent": lambda settings, _: settings.self_tuning,
    "momentum or Adam": lambda settings, _: settings.optimizer not in ("auto", "gd"),
    "a rate schedule": lambda settings, _: settings.scheduled,
    "loss='huber'": lambda settings, _: settings.loss == "huber",
    "a squared loss": lambda settings, _: settings.loss != "huber",
    "huber_delta": lambda settings, _: settings.huber_delta is not None,
    "l1": lambda settings, _: settings.l1 > 0,
    "batch_size": lambda settings, _: settings.batch_size is not None,
    "full-batch descent": lambda settings, _: settings.batch_size is None,
    "seed": lambda settings, _: settings.seed != 0,
    "Dask input": lambda _, data: data.is_distributed,
    "this many columns": lambda _, data: not can_factor(data),
    "l2 and standardize on this many columns": lambda settings, data: (
        settings.l2 > 0 and settings.standardize and data.d**2 > MAX_FACTOR_CELLS
    ),
}
_NOT_REDUCIBLE = ("loss='huber'", "batch_size", "this many columns")

# The capability table: a feature, what it cannot be combined with, and what to do instead.
_CONFLICTS: dict[str, tuple[tuple[str, ...], str]] = {
    "engine='gram'": (_NOT_REDUCIBLE, "use engine='auto' or 'fused'"),
    "engine='spectral'": (
        (
            *_NOT_REDUCIBLE,
            "the self-tuning descent",
            "momentum or Adam",
            "a rate schedule",
            "l1",
            "l2 and standardize on this many columns",
        ),
        "it runs plain descent at a fixed learning_rate; use engine='auto'",
    ),
    "batch_size": (("the self-tuning descent",), "give a learning_rate or name an optimizer"),
    "Dask input": (("batch_size",), "leave batch_size out, or compute the data first"),
    "huber_delta": (("a squared loss",), "set loss='huber' or leave it out"),
    "seed": (("full-batch descent",), "it only shuffles mini-batches; set batch_size"),
}


def _conflict(feature: str, settings: Settings, data: Data) -> str | None:
    return next((other for other in _CONFLICTS[feature][0] if _USES[other](settings, data)), None)


def check_compatible(settings: Settings, data: Data) -> None:
    for feature, (_, advice) in _CONFLICTS.items():
        if _USES[feature](settings, data) and (other := _conflict(feature, settings, data)):
            raise ValueError(f"{feature} cannot be combined with {other}: {advice}")


def _factor_rows(data: Data) -> int:
    return min(data.n, data.d + 1)


def can_factor(data: Data) -> bool:
    """Whether the data's compression fits in memory."""
    if data.n <= SHORTEST_UP_TO and not (data.is_sparse or data.is_distributed):
        return True  # at worst it is one copy of the data
    gathers = data.is_distributed and data.n <= data.d
    return _factor_rows(data) * data.d <= (_MAX_GATHERED_CELLS if gathers else MAX_FACTOR_CELLS)


def factors_by_columns(data: Data) -> bool:
    """Whether to factor the products of the columns, or else those of the rows."""
    if data.is_sparse and data.d**2 <= MAX_FACTOR_CELLS:
        return _NEARLY_SQUARE * data.n > data.d  # the columns' products need no zeros filled in
    return data.n > data.d


def factors_at_once(data: Data) -> bool:
    """Whether to factor without first trying conjugate directions."""
    if data.is_sparse:
        return factor_seconds(data) <= _BRIEF_SECONDS or factor_passes(data) <= _CHEAP_SPARSE_PASSES
    if data.n <= SHORTEST_UP_TO:
        return can_factor(data)
    return factor_passes(data) <= (_CHEAP_PASSES if data.n > data.d else 0)


def uses_all_columns(data: Data) -> bool:
    """Whether an L1 fit takes the products of all columns at once, or of those in use."""
    return data.d <= max(data.n, 64) and factors_at_once(data)


# Rough times on two modern cores. Only their ratios matter.


def step_seconds(data: Data) -> float:
    if data.is_distributed or data.is_sparse:
        return data.pass_seconds + 2e-9 * data.d + 5e-8
    return _dense_step_seconds(data.n, data.d)


def _dense_step_seconds(n: int, d: int) -> float:
    cells = n * (d + 1)
    in_cache = 2e-8 + 2e-9 * d + 8e-11 * cells
    return (
        in_cache
        if cells <= 2**18
        else 1.5e-5 + 2e-9 * d + (6e-11 if cells < 2**21 else 1.1e-10) * cells
    )


def factor_seconds(data: Data) -> float:
    """Products and their Cholesky factor, beyond the survey that every run makes."""
    if not can_factor(data):
        return float("inf")
    short, long = _factor_rows(data), max(data.n, data.d)
    filling = 2e-9 * data.n * data.d if data.is_sparse or data.n <= data.d else 0
    products = filling + 8e-12 * long * short**2
    if data.is_sparse and factors_by_columns(data) and data.cells < FILL_FROM * data.n * data.d:
        products = 5e-9 * data.cells + 1e-9 * data.cells**2 / data.n
    return 4e-5 + products + 1.5e-8 * short**2 + 5e-12 * short**3


def seconds_of_steps(data: Data, steps: float) -> float:
    """Of the self-tuning descent, which works out each step in Python."""
    return steps * (step_seconds(data) + 1e-4)


def factor_passes(data: Data) -> float:
    return factor_seconds(data) / (step_seconds(data) + 3e-5)


def working_set_seconds(data: Data, columns: int) -> float:
    """A proximal Newton step on so many columns."""
    if columns > _MAX_WORKING_SET:
        return float("inf")
    gathering = (2e-9 + 2e-11 * columns) * data.n * columns
    if data.is_sparse:
        gathering = 8 * data.pass_seconds
    return gathering + 5e-8 * columns**2 + 1e-10 * columns**3


def modes_seconds(data: Data, settings: Settings) -> float:
    """The compression, unless it is already known, and its SVD."""
    # An uneven ridge gives even wide data as many modes as columns.
    short = data.d if settings.l2 and settings.standardize else _factor_rows(data)
    svd = 8e-5 + 2e-7 * short * data.d + 2.5e-10 * short**2 * data.d
    return svd + (0 if data.compression else factor_seconds(data))


def _engine_seconds(engine: str, settings: Settings, data: Data, steps: int, rows: int) -> float:
    """For `steps` in all, of which `rows` are recorded."""
    if engine == "fused":
        return steps * step_seconds(data)
    reduced_step = _dense_step_seconds(_factor_rows(data) + 1, data.d)
    if engine == "gram":
        return factor_seconds(data) + steps * reduced_step
    return modes_seconds(data, settings) + (rows + 150) * (2 * reduced_step + 1e-8 * data.d)


def choose_engine(
    settings: Settings, data: Data, steps: int, rows: int, earlier: str | None = None
) -> str:
    """The engine for so many steps and history rows. A resumed run had an `earlier` one."""
    if settings.engine != "auto":
        return settings.engine
    if settings.self_tuning and not (data.is_distributed and data.d <= 1000):
        return "fused"  # it takes only a few passes, which are cheap unless they cross a cluster
    able = ["fused"]
    able += [
        each for each in ("gram", "spectral") if not _conflict(f"engine={each!r}", settings, data)
    ]
    if settings.self_tuning:
        return able[-1]
    seconds = {engine: _engine_seconds(engine, settings, data, steps, rows) for engine in able}
    cheapest = min(able, key=seconds.__getitem__)
    # Staying on the same engine repeats an unbroken run to the bit, which is worth a second.
    return earlier if earlier in seconds and seconds[earlier] < seconds[cheapest] + 1 else cheapest
