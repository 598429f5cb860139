"""The mean loss on a validation set, for rows of the history."""

import numpy as np

from fastgd._engines.choice import factor_seconds, step_seconds
from fastgd._inputs import Data
from fastgd._inputs.reduction import stand_in
from fastgd._kernels.gradient import sweep_each
from fastgd._options import Settings


class Validation:
    def __init__(self, data: Data, settings: Settings, rows: int) -> None:
        """`rows` is about how many costs will be asked for."""
        reduces = settings.loss != "huber" and data.n > 2 * data.d
        reduces = reduces and factor_seconds(data) < rows * step_seconds(data)
        summary = data.summary(with_covariance=reduces)
        self.fingerprint, weight = summary.fingerprint, summary.weight
        if reduces:
            data = stand_in(data, None)
            weight = data.n
        self._norm = settings.loss_factor / weight / 2
        self._sweeper = data.sweeper(None, settings.huber_delta, repeated=False)
        self._weights, self._d = data.zeros(), data.d

    def costs(self, rows: np.ndarray) -> np.ndarray:
        losses, sweeper, d = np.empty(len(rows)), self._sweeper, self._d
        if sweeper.is_serial:
            sweep_each(sweeper.X, sweeper.problem, rows, self._weights, sweeper.sums, losses)
        else:
            for number, row in enumerate(rows):
                self._weights[: d + 1] = row[: d + 1]
                losses[number] = sweeper(self._weights)[d + 1]
        return losses * self._norm
