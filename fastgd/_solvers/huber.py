"""The default `huber_delta`: 1.345 robust standard deviations of a robust fit's residuals."""

import numpy as np

from fastgd._engines.landscape import Landscape
from fastgd._engines.plan import NEVER
from fastgd._engines.run import first_checkpoint
from fastgd._inputs.data import Piece
from fastgd._inputs.summary import EPS
from fastgd._solvers.self_tuning import SelfTuning

_PER_MEDIAN = 1.345 / 0.6745  # 95% as efficient as least squares on normal noise
_NO_LIMIT, _MAX_ROUNDS = 1e120, 200
# Sizes fall into bins by their leading bits, 32 to an octave, from 2**-44 to 2**4 units.
_SHIFT = 47
_FIRST_BIN, _BINS = (1023 - 44) * 32, 48 * 32


def _median_residual(landscape: Landscape, weights: np.ndarray, unit: float) -> float:
    """Within 3%, from a histogram: it takes no room, and ignores the order of rows and chunks."""
    coef = weights[:-1]
    intercept = weights[-1] - (coef * landscape.objective.centre[: len(coef)]).sum()

    def of_piece(piece: Piece) -> np.ndarray:
        is_dense = isinstance(piece.X, np.ndarray)
        fitted = np.einsum("ij,j->i", piece.X, coef) if is_dense else piece.X @ coef
        bins = (np.abs((fitted + intercept - piece.y) / unit).view(np.int64) >> _SHIFT) - _FIRST_BIN
        return np.bincount(bins.clip(0, _BINS - 1), piece.weight, _BINS)

    below = np.cumsum(landscape.data.fold(of_piece, np.add))
    middle = _FIRST_BIN + np.searchsorted(below, below[-1] / 2 * (1 + 1e-12)) + 1
    return unit * float(np.int64(middle << _SHIFT).view(float))


def default_delta(landscape: Landscape) -> tuple[float, np.ndarray]:
    """Alternate rough fits and medians until they agree. Returns the last fit's weights too."""
    rough = landscape.settings._replace(optimizer="auto", tol=1e-3, max_iter=200, step_tol=None)
    if not landscape.settings.self_tuning:
        landscape = Landscape(landscape.data, rough._replace(standardize=False))
    delta, weights = _NO_LIMIT, np.zeros(landscape.data.d + 1)
    for _ in range(_MAX_ROUNDS):
        settings = rough._replace(huber_delta=delta)
        start = first_checkpoint(weights, landscape.threshold(settings))
        run = SelfTuning(landscape, settings, "fused", start, np.array([NEVER]))
        list(run.bursts())
        weights = run.checkpoint().weights
        # An exact fit to most rows would take delta down into the rounding noise.
        *slopes, level = np.abs(weights * landscape.spread)
        floor = max(1e-9 * max(slopes), 64 * EPS * level, 1e-60 * landscape.target_spread, 1e-120)
        median = _median_residual(landscape, weights, min(delta, landscape.target_spread))
        earlier, delta = delta, float(max(_PER_MEDIAN * median, floor))
        if delta > 0.8 * earlier:
            break
    return delta, weights
