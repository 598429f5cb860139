"""Checks of one option's value. Each returns it in a plain form, or names what is wrong.

NumPy is imported only when needed, so that `fastgd --help` is instant.
"""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

Check = Callable[[str, Any], Any]  # from an option's name and its value
Schedule = Callable[[Any], Any]  # from an array of steps to their rates

MAX_STEPS = 10**18  # leaves a signed 64-bit counter room to look ahead
_SINGLE = float, int, str
_REAL = float, int, numbers.Real  # the first two are far quicker to test for


def _number(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def at_least_zero(name: str, value: Any) -> float:
    number = _number(name, value)
    if number < 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return number


def positive(name: str, value: Any) -> float:
    number = _number(name, value)
    if number <= 0:
        raise ValueError(f"{name} must be more than 0, not {value}")
    return number


def fraction(name: str, value: Any) -> float:
    number = at_least_zero(name, value)
    if number >= 1:
        raise ValueError(f"{name} must be less than 1, not {value}")
    return number


def whole(least: int, most: int = MAX_STEPS) -> Check:
    def check(name: str, value: Any) -> int:
        if not _number(name, value).is_integer() or not least <= value <= most:
            raise ValueError(
                f"{name} must be a whole number from {least} to {most:.0e}, not {value}"
            )
        return int(value)

    return check


def flag(name: str, value: Any) -> bool:
    import numpy as np

    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


class OneOf:
    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def __call__(self, name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in self.choices:
            listed = ", ".join(map(repr, self.choices))
            raise ValueError(f"{name} must be one of {listed}, not {value!r}")
        return str(value)


def is_several(value: Any) -> bool:
    """Whether it is a list, a range, an array or the like."""
    if isinstance(value, _SINGLE) or not isinstance(value, Iterable):
        return False
    return bool(getattr(value, "ndim", 1)) and not callable(value)


def two_fractions(name: str, value: Any) -> tuple[float, float]:
    pair = tuple(value) if is_several(value) else ()
    if len(pair) != 2:
        raise TypeError(f"{name} must be a pair of numbers, not {value!r}")
    return fraction(name, pair[0]), fraction(name, pair[1])


def average(name: str, value: Any) -> bool | int:
    """Step 0 becomes True, since it would pass for False."""
    import numpy as np

    if isinstance(value, bool | np.bool_):
        return bool(value)
    return whole(0)(name, value) or True


def rate(name: str, value: Any) -> Any:
    """A schedule is checked as it is used."""
    if is_several(value):
        raise TypeError(
            f"{name} must be a number or a schedule, not several. For a rate at each step, pass a "
            "function such as lambda steps: rates[steps]. For a run at each rate, use fastgd.sweep"
        )
    return value if callable(value) else positive(name, value)


def history(name: str, value: Any) -> str | int | tuple[int, ...]:
    import numpy as np

    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f"history must be 'auto', None, a number or steps, not {value!r}")
        return value
    if np.ndim(value) == 0:
        return whole(1)(name, value)
    steps = np.asarray(value)
    if steps.ndim != 1 or steps.dtype.kind not in "iuf":
        raise TypeError("history must be 'auto', None, a number or a flat sequence of steps")
    is_wrong = ~((steps >= 0) & (steps <= MAX_STEPS) & (steps == np.floor(steps)))
    if is_wrong.any():
        raise ValueError(f"history must list whole steps from 0 on, not {steps[is_wrong][0]}")
    return tuple(np.unique(steps.astype(np.int64)).tolist())


def optional(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)
