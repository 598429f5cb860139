"""Learning rates: the default, and those of a schedule."""

import numpy as np

from fastgd._checks import Schedule
from fastgd._kernels.scramble import REPLACE
from fastgd._objective import Objective
from fastgd._objective.stability import noise_share
from fastgd._solvers.task import Textbook

SCHEDULE_STEPS = 2**15  # rates asked for at once: they should stay in cache

_MOST_OF_LIMIT = 0.75  # as much as 1 / L ever is of the stable limit of Nesterov's method
_DIGITS = 3  # of a default rate, so that no engine or layout changes it
# An adaptive optimizer moves each weight by about its rate: this share of a typical weight, so
# that it arrives in some hundreds of steps. Batches smaller than the second get less, for noise.
_ADAPTIVE_SHARE, _QUIET_BATCH = 0.02, 1000
# Margins on the noise of a batch. A short last batch comes only once an epoch.
_BATCH_MARGIN, _LAST_BATCH_MARGIN = 2, 1 / 2


def default_rate(objective: Objective, textbook: Textbook) -> float:
    """A safe rate."""
    largest, n = objective.spectrum.largest, objective.data.n
    optimizer, size = textbook.optimizer, min(textbook.batch_size or n, n)
    if not largest:
        return 1.0
    unit = min(1.0, _MOST_OF_LIMIT * optimizer.stability_limit)
    if optimizer.is_adaptive:
        quietness = min(size / min(n, _QUIET_BATCH), 1) ** 0.5
        rate = _ADAPTIVE_SHARE * _typical_weight(objective) * quietness
    elif textbook.is_batched:
        noise = _BATCH_MARGIN * _batch_noise(objective, textbook, size)
        last_size = textbook.epoch_length % size or size
        last_noise = _LAST_BATCH_MARGIN * _batch_noise(objective, textbook, last_size)
        rate = unit / (largest + optimizer.gain * max(noise, last_noise))  # momentum adds noise up
    else:
        rate = unit / largest
    return float(f"{rate:.{_DIGITS}g}")


def _typical_weight(objective: Objective) -> float:
    """One that would explain all of y along the stiffest direction."""
    statistics = objective.data.statistics()
    mean_square = statistics.mean[-1] ** 2 + statistics.variance[-1]
    return (objective.loss.multiple * mean_square / objective.spectrum.largest) ** 0.5 or 1.0


def _batch_noise(objective: Objective, textbook: Textbook, size: int) -> float:
    """What sampling adds to the curvature: the expected smoothness of Gower and others (2019)."""
    share = noise_share(objective.data.n, size, textbook.sampling == REPLACE)
    return share * objective.spectrum.largest_of_a_row


def scheduled_rates(schedule: Schedule, first: int, until: int) -> np.ndarray:
    """Checked rates for these steps: one for each, or one for all."""
    if until == first:
        return np.zeros(1)
    steps = np.arange(first, until, dtype=np.int64)
    try:
        rates = np.array(schedule(steps), dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"a learning_rate schedule must turn an array of steps into rates: {error}"
        ) from error
    if rates.shape not in (steps.shape, (1,)):
        raise ValueError(
            f"the learning_rate schedule gave shape {rates.shape} for {len(steps)} steps"
        )
    if not (rates.min() >= 0 and rates.max() < np.inf):
        wrong = int(np.argmin((rates >= 0) & (rates < np.inf)))
        raise ValueError(
            f"the learning_rate schedule gave {rates[wrong]} at step {first + wrong}: "
            "rates must be finite, and 0 or more"
        )
    return rates
