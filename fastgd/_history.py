"""The recorded steps of a run."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Step(NamedTuple):
    """One row of a history."""

    iteration: int
    cost: float
    intercept: float
    coef: np.ndarray
    validation_cost: float


def default_names(d: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(d))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class History:
    """Read-only arrays with a row for each recorded step.

    A row describes the weights after `iteration` steps, so row 0 is the start.
    `validation_cost` is None if the run had no validation set.
    """

    iteration: np.ndarray
    cost: np.ndarray
    intercept: np.ndarray
    coef: np.ndarray
    validation_cost: np.ndarray | None
    feature_names: tuple[str, ...] | None

    def __post_init__(self) -> None:
        for array in self.iteration, self.cost, self.intercept, self.coef, self.validation_cost:
            if array is not None:
                array.setflags(write=False)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.__post_init__()  # a copied or unpickled array is writable again

    def __len__(self) -> int:
        return len(self.iteration)

    def __repr__(self) -> str:
        return f"History({len(self):,} rows, steps 0 to {self.iteration[-1]:,})"

    @property
    def best(self) -> Step:
        """The recorded step with the lowest validation cost: where early stopping would stop."""
        if self.validation_cost is None:
            raise ValueError("there is no validation cost: fit with validation=(X_val, y_val)")
        row = int(np.fmin(self.validation_cost, np.inf).argmin())  # NaN counts as infinite
        return Step(
            int(self.iteration[row]),
            float(self.cost[row]),
            float(self.intercept[row]),
            self.coef[row],
            float(self.validation_cost[row]),
        )

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame: iteration, cost, any validation cost, intercept, and each coefficient."""
        import pandas as pd

        columns = {"iteration": self.iteration, "cost": self.cost}
        if self.validation_cost is not None:
            columns["validation_cost"] = self.validation_cost
        columns["intercept"] = self.intercept
        names = self.feature_names or default_names(self.coef.shape[1])
        labels = [f"coef[{name}]" if name in columns else name for name in names]
        return pd.concat([pd.DataFrame(columns), pd.DataFrame(self.coef, columns=labels)], axis=1)


def arrays_of(history: History) -> dict[str, np.ndarray]:
    """Those that it has, by name."""
    return {name: each for name, each in vars(history).items() if isinstance(each, np.ndarray)}


def from_arrays(arrays: dict[str, np.ndarray], feature_names: tuple[str, ...] | None) -> History:
    """The inverse of `arrays_of`."""
    fields: dict[str, Any] = {"validation_cost": None, **arrays}
    return History(**fields, feature_names=feature_names)
