"""What a solver is asked to do, and why it may be unable to."""

import enum
from typing import NamedTuple

import numpy as np

from fastgd._checks import Schedule
from fastgd._kernels.optimizers import Optimizer
from fastgd._objective import Objective
from fastgd._objective.evaluator import Evaluator
from fastgd._recording.costs import NEVER

_NO_STEPS = np.array([NEVER], np.int64)


class StopRule(NamedTuple):
    max_iter: int
    tol: float  # 0: off
    step_tol: float = 0.0  # likewise


class Textbook(NamedTuple):
    """The steps that the user asks for, where the solver may not choose its own."""

    optimizer: Optimizer
    rate: float | Schedule
    average_after: int | None  # the step after which the mean of the iterates is reported
    batch_size: int | None
    is_batched: bool  # one batch of all the rows is not
    epoch_length: int  # rows
    per_epoch: int  # steps
    sampling: int  # one of the codes in `_kernels.scramble`
    seed: int

    @property
    def is_scheduled(self) -> bool:
        return callable(self.rate)

    @property
    def repeats_itself(self) -> bool:
        """Whether a step that changes nothing means that no later one will."""
        varies = self.is_scheduled or self.is_batched or self.average_after is not None
        return self.optimizer.is_plain and not varies

    def is_mean_at(self, step: int) -> bool:
        return self.average_after is not None and step > self.average_after


class Task(NamedTuple):
    objective: Objective
    stop: StopRule
    textbook: Textbook | None = None  # None for the self-tuning descent
    is_compressed: bool = False  # whether passes go over the compressed rows
    recorded_steps: np.ndarray = _NO_STEPS  # rising, and ending in `NEVER`
    first_compressed_step: int = NEVER  # for the `CostMeter` of mini-batches
    warm_start: np.ndarray | None = None  # weights for a self-tuning descent's first step to try
    is_rough: bool = False  # whether such a descent may stop on its own estimate, with no proof

    @property
    def has_many_passes(self) -> bool:
        """Enough to repay compiling for this very width. A self-tuning descent takes few."""
        return self.textbook is not None

    def evaluator(self) -> Evaluator:
        if self.is_compressed:
            return self.objective.compressed_evaluator(self.has_many_passes)
        return self.objective.evaluator(self.has_many_passes)


class Obstacle(enum.Enum):
    """Why a solver cannot take a task. Messages fill the options in."""

    SELF_TUNING = "the self-tuning descent"
    TEXTBOOK = "textbook steps"
    SCHEDULE = "a rate schedule"
    AVERAGE = "average"
    BATCHES = "batch_size"
    OPTIMIZER = "optimizer={optimizer!r}"
    LOSS = "loss={loss!r}"
    L1 = "l1"
    LAYOUT = "this shape and order of X"
    MANY_COLUMNS = "this many columns"
    UNEVEN_RIDGE = "l2 and standardize on this many columns"
