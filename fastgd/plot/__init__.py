"""Pictures of a run, on matplotlib (the extra `plot`).

Each still picture takes `ax=` and returns the axes. None needs a screen or changes a style.
"""

from fastgd._extras import require

require("matplotlib", "plot")

from fastgd.plot._animation import animate_cost, animate_fit  # noqa: E402
from fastgd.plot._contours import path  # noqa: E402
from fastgd.plot._curves import cost, sweep, weights  # noqa: E402
from fastgd.plot._model import fit  # noqa: E402

__all__ = ["animate_cost", "animate_fit", "cost", "fit", "path", "sweep", "weights"]
