"""Pictures of a run, on matplotlib (the extra `plot`).

Each still picture takes `ax=` and returns the axes. None needs a screen or changes a style.
"""

from fastgd._extras import require
from fastgd._interrupts import holding_interrupts

with holding_interrupts():  # half an import of matplotlib or Numba cannot be done again
    require("matplotlib", "plot")

    from fastgd.plot._animation import animate_cost, animate_fit
    from fastgd.plot._coefficients import coefficients
    from fastgd.plot._contours import path
    from fastgd.plot._curves import cost, weights
    from fastgd.plot._model import fit, residuals
    from fastgd.plot._sweeps import sweep

__all__ = [
    "animate_cost",
    "animate_fit",
    "coefficients",
    "cost",
    "fit",
    "path",
    "residuals",
    "sweep",
    "weights",
]
