"""What a solver is asked to do, and why it may be unable to."""

import enum
from typing import NamedTuple

import numpy as np

from fastgd._checks import Schedule
from fastgd._kernels.optimizers import Optimizer
from fastgd._objective import Objective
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
    batch_size: int | None
    per_epoch: int  # steps
    seed: int

    @property
    def is_scheduled(self) -> bool:
        return callable(self.rate)

    @property
    def is_batched(self) -> bool:
        """A batch as large as the data is not."""
        return self.per_epoch > 1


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


class Obstacle(enum.Enum):
    """Why a solver cannot take a task. Messages fill the options in."""

    SELF_TUNING = "the self-tuning descent"
    TEXTBOOK = "textbook steps"
    SCHEDULE = "a rate schedule"
    BATCHES = "batch_size"
    OPTIMIZER = "optimizer={optimizer!r}"
    LOSS = "loss={loss!r}"
    L1 = "l1"
    MANY_COLUMNS = "this many columns"
    UNEVEN_RIDGE = "l2 and standardize on this many columns"
