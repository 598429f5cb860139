"""The mean loss on a validation set, for rows of the history."""

import functools

import numpy as np

from fastgd._data import Data
from fastgd._data.compression import compress, compressed_rows, is_accurate, rough_compression
from fastgd._data.statistics import Compression
from fastgd._kernels.gradient import sweep_each
from fastgd._options import Settings

_SELF_TUNING_STEPS = 10  # it seldom takes more


class MeanLoss:
    """The mean loss on some data, by a pass over its own rows or those of a `compression`."""

    def __init__(self, data: Data, settings: Settings, compression: Compression | None) -> None:
        if compression is not None:
            data = compressed_rows(data, None, compression)
        weight = data.statistics().weight if compression is None else data.n
        self._norm = settings.loss_factor / weight / 2
        self._sweeper = data.gradient_pass(None, settings.huber_delta, repeated=False)
        self._weights, self._d = data.zeros(), data.d

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Each of `rows` starts with the coefficients and the intercept."""
        losses, sweeper, d = np.empty(len(rows)), self._sweeper, self._d
        if sweeper.is_serial:
            sweep_each(sweeper.X, sweeper.problem, rows, self._weights, sweeper.sums, losses)
        else:
            for number, row in enumerate(rows):
                self._weights[: d + 1] = row[: d + 1]
                losses[number] = sweeper(self._weights)[d + 1]
        return losses * self._norm


class Validation:
    """Held-out data, which is compressed once a run reaches `first_compressed_step`."""

    def __init__(self, data: Data, settings: Settings, first_compressed_step: int) -> None:
        self._data, self._settings = data, settings
        self._first_compressed_step = first_compressed_step
        # Compression needs the covariance, which the survey can take on the same pass.
        steps = _SELF_TUNING_STEPS if settings.self_tuning else settings.max_iter or 0
        with_covariance = first_compressed_step <= steps and data.n > data.d + 1
        self.fingerprint = data.statistics(with_covariance).fingerprint

    @functools.cached_property
    def _by_pass(self) -> MeanLoss:
        return MeanLoss(self._data, self._settings, None)

    @functools.cached_property
    def _compressed(self) -> MeanLoss:
        return MeanLoss(self._data, self._settings, compress(self._data))

    @functools.cached_property
    def _rough(self) -> MeanLoss | None:
        compression = rough_compression(self._data)
        return None if compression is None else MeanLoss(self._data, self._settings, compression)

    def costs(self, steps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """For the history's `rows`, which were recorded at `steps`."""
        costs, split = np.empty(len(rows)), steps.searchsorted(self._first_compressed_step)
        if split > 0:
            costs[:split] = self._by_pass(rows[:split])
        if split < len(rows):
            costs[split:] = self._compressed_costs(rows[split:])
        return costs

    def _compressed_costs(self, rows: np.ndarray) -> np.ndarray:
        if self._rough is None:
            return self._compressed(rows)
        costs = self._rough(rows)
        doubtful = ~is_accurate(self._data, rows[:, : self._data.d], costs)
        if doubtful.any():
            costs[doubtful] = self._compressed(rows[doubtful])
        return costs
