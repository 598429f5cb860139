"""How some of a sweep's runs ended."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgd._result import Result


class Endings(NamedTuple):
    """An entry for each run."""

    status: np.ndarray
    n_iter: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    cost: np.ndarray
    validation_cost: np.ndarray  # NaN without a validation set
    rmse: np.ndarray
    r2: np.ndarray


class Part(NamedTuple):
    """It holds none of the data."""

    places: np.ndarray  # in the flattened grid
    endings: Endings
    steps: np.ndarray  # the recorded ones before the last step of its longest run
    costs: np.ndarray  # by run and step; from a run's last step on, they mean nothing
    validation_costs: np.ndarray | None
    result: Callable[[int], Result]


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


class Gathered:
    """The runs of all parts, in the order of their places. A `Result` is built once, if wanted."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        places = np.concatenate([part.places for part in parts])
        self._order = np.argsort(places, kind="stable")
        self._part_ends = np.cumsum([len(part.places) for part in parts])
        self._built: dict[int, Result] = {}
        self.endings = parts[0].endings
        if len(parts) > 1 or (places[1:] < places[:-1]).any():
            columns = zip(*(part.endings for part in parts), strict=True)
            self.endings = Endings(*(np.concatenate(column)[self._order] for column in columns))

    def result(self, place: int) -> Result:
        if place not in self._built:
            position = int(self._order[place])
            number = int(self._part_ends.searchsorted(position, side="right"))
            part = self._parts[number]
            first = int(self._part_ends[number]) - len(part.places)
            self._built[place] = part.result(position - first)
        return self._built[place]


def part_of(places: np.ndarray, results: Sequence[Result]) -> Part:
    """Of runs that followed one plan of steps."""
    histories = [result.history for result in results]
    steps = max(histories, key=len).iteration[:-1]

    def by_step(name: str) -> np.ndarray:
        table = np.zeros((len(results), len(steps) + 1))
        for row, history in zip(table, histories, strict=True):
            row[: len(history)] = getattr(history, name)
        return table

    def of_each(name: str) -> np.ndarray:
        return np.array([getattr(result, name) for result in results])

    validation, last_validation = None, np.full(len(results), np.nan)
    if histories[0].validation_cost is not None:
        validation = by_step("validation_cost")
        last_validation = validation[np.arange(len(results)), [len(each) - 1 for each in histories]]
    endings = {name: of_each(name) for name in Endings._fields if name != "validation_cost"}
    return Part(
        places,
        Endings(**endings, validation_cost=last_validation),
        steps,
        by_step("cost"),
        validation,
        results.__getitem__,
    )
