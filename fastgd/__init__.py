"""Linear regression by gradient descent, as fast as the hardware allows.

`fit(X, y)` finds the least-squares answer untuned. With a `learning_rate` it takes the
textbook steps instead, and records them.
"""

import importlib
from typing import TYPE_CHECKING, Any

from fastgd._interrupts import holding_interrupts

if TYPE_CHECKING:
    from fastgd import datasets as datasets
    from fastgd import plot as plot
    from fastgd import sklearn as sklearn
    from fastgd._curvature import Curvature, curvature
    from fastgd._fit import fit
    from fastgd._history import History
    from fastgd._multi_result import MultiResult, load
    from fastgd._result import Result
    from fastgd._status import ConvergenceWarning, DivergenceError, Status
    from fastgd._sweep import Sweep, sweep

__version__ = "0.2.0"
__all__ = [
    "ConvergenceWarning",
    "Curvature",
    "DivergenceError",
    "History",
    "MultiResult",
    "Result",
    "Status",
    "Sweep",
    "curvature",
    "fit",
    "load",
    "sweep",
]

# Names are imported on first use, so that `fastgd --help` does not wait for Numba.
_HOMES = {
    "ConvergenceWarning": "_status",
    "Curvature": "_curvature",
    "DivergenceError": "_status",
    "History": "_history",
    "MultiResult": "_multi_result",
    "Result": "_result",
    "Status": "_status",
    "Sweep": "_sweep",
    "curvature": "_curvature",
    "fit": "_fit",
    "load": "_multi_result",
    "sweep": "_sweep",
}
_MODULES = ("datasets", "plot", "sklearn")

if not TYPE_CHECKING:

    @holding_interrupts()  # half an import of NumPy or Numba cannot be done again
    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"fastgd.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fastgd' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"fastgd.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "datasets"]
