"""The units of a model's columns, and the check that another file has the same."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastgd import _archive
from fastgd._multi_result import Fitted

_OTHER_SCALE = 10  # between 12 and 12% lies a factor of 100; samples of one column differ less


class Measure(NamedTuple):
    """Of a numeric column."""

    unit: str  # empty for plain numbers
    size: float  # of the largest, rounded down to a power of two so that it gives no value away


Measures = Mapping[int, Measure]  # by the column's place among the features and then the targets


def measure_of(unit: str, values: np.ndarray) -> Measure:
    largest = np.fmax.reduce(np.abs(values), initial=0.0)
    return Measure(unit, float(largest and math.ldexp(0.5, math.frexp(largest)[1])))


def refuse_other_unit(place: str, found: Measure, fitted: Measure) -> None:
    """Plain numbers are taken to be in the other file's unit, as a workbook stores them so."""
    if found.unit and fitted.unit and found.unit != fitted.unit:
        raise ValueError(
            f"{place}: its unit is {found.unit!r}, but that of the training rows is "
            f"{fitted.unit!r}. Write them alike"
        )
    if {found.unit, fitted.unit} == {"%", ""}:
        signed, plain = (found, fitted) if found.unit else (fitted, found)
        if plain.size > max(_OTHER_SCALE * signed.size, 1) and signed.size:
            raise ValueError(
                f"{place}: only one of the two files has percent signs, and 12% is read as 0.12. "
                "Write them in both, or in neither"
            )


def save_with_measures(model: Fitted, measures: Measures, path: str) -> None:
    version, header, arrays = _archive.Document(**model.__getstate__())
    _archive.write(path, _archive.Document(version, header | {"units": measures}, arrays))


def saved_measures(path: str) -> Measures:
    """A model that was saved from Python has none."""
    saved = _archive.read(path).header.get("units", {})
    return {int(place): Measure(*fields) for place, fields in saved.items()}
