"""Reading what version 0.1.0 stored: files of format 1, and pickled results.

The names here are those of stored data, so they must not follow renamings elsewhere.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastgd._archive import Document
from fastgd._history import arrays_of

_HISTORY_ARRAYS = "iteration", "cost", "intercept", "coef", "validation_cost"
_MOVEMENTS = "far", "within_step_tol", "not_at_all"
_STATE_NAMES = {"momentum": ["velocity"], "nesterov": ["velocity"], "adam": ["mean", "mean_square"]}
_SETTINGS = (  # in the order of a pickled tuple
    *("learning_rate", "optimizer", "momentum", "max_iter", "tol", "step_tol", "loss"),
    *("huber_delta", "l2", "l1", "fit_intercept", "standardize", "batch_size", "seed"),
    *("history", "engine", "n_threads", "progress"),
)
_PROVENANCE = "fingerprint", "validation_fingerprint", "is_weighted", "is_scheduled"


def from_format_1(document: Document) -> Document:
    """The same run in format 2."""
    old_header, old = document.header, document.arrays
    _, lowest_cost, threshold, movement = old["levels"]
    rmse, r2 = old["scores"]
    kept = "feature_names", "target_name", "status", "engine", "n_rows"
    header = {name: old_header[name] for name in kept} | {
        "rank": None,
        "options": old_header["settings"],
        "provenance": old_header["provenance"] | {"algorithm": "splitmix64-sums-1"},
        "last_movement": _MOVEMENTS[int(movement)],
    }
    arrays = {
        "model/coef": old["history_coef"][-1],
        "model/intercept": old["history_intercept"][-1],
        "model/rmse": rmse,
        "model/r2": r2,
        "solver/weights": old["weights"],
        "solver/threshold": threshold,
        "solver/lowest_cost": lowest_cost,
    }
    for name in _HISTORY_ARRAYS:
        if f"history_{name}" in old:
            arrays[f"history/{name}"] = old[f"history_{name}"]
    state = _named_state(old_header, old["memory"])
    arrays |= {f"state/{name}": value for name, value in state.items()}
    header["state"] = {name: list(np.shape(value)) for name, value in state.items()}
    return Document(2, header, {name: np.asarray(value) for name, value in arrays.items()})


def _named_state(header: Mapping[str, Any], memory: np.ndarray) -> dict[str, Any]:
    """What the rows of `memory` meant. There are none if the run had not begun."""
    optimizer = header["settings"]["optimizer"]
    if not len(memory) or optimizer == "auto":  # those methods are gone, so it starts afresh
        return {}
    if header["engine"] == "spectral":
        (origin,) = memory
        return {"origin": origin, "origin_step": header["origin_step"]}
    if optimizer == "gd":  # on sparse batches
        scaled_weights, (scale, *_) = memory
        return {"scaled_weights": scaled_weights, "scale": scale}
    return dict(zip(_STATE_NAMES[optimizer], memory, strict=True))


class Checkpoint(NamedTuple):
    """The one class in a pickle of 0.1.0 that is no longer in its module."""

    step: int
    weights: np.ndarray
    levels: np.ndarray
    memory: tuple[np.ndarray, ...]
    origin_step: int


sys.modules["fastgd._engines.run"] = sys.modules[__name__]  # where `pickle` looks for it


def from_pickled_fields(fields: Mapping[str, Any]) -> Document:
    """The format 1 document that 0.1.0 would have saved for a `Result` with these fields."""
    checkpoint, history = fields["_checkpoint"], fields["history"]
    header = {name: fields[name] for name in ("status", "engine", "n_rows", "target_name")} | {
        "feature_names": history.feature_names,
        "settings": dict(zip(_SETTINGS, fields["_settings"], strict=False)),
        "provenance": dict(zip(_PROVENANCE, fields["_provenance"], strict=False)),
        "origin_step": checkpoint.origin_step,
    }
    arrays = {f"history_{name}": array for name, array in arrays_of(history).items()} | {
        "scores": np.array([fields["rmse"], fields["r2"]]),
        "weights": checkpoint.weights,
        "levels": checkpoint.levels,
        "memory": np.array(checkpoint.memory),
    }
    return Document(1, header, arrays)
