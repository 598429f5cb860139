"""The fields of a `Result`, to and from the saved format. docs/files-and-plots.md describes it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastgd import _migration
from fastgd._archive import FORMAT_VERSION, Document
from fastgd._data.encoding import Encoding, as_json, from_json
from fastgd._history import History, arrays_of, from_arrays
from fastgd._kernels.monitor import FAR, NOT_AT_ALL, WITHIN_STEP_TOL
from fastgd._options import Settings, defining_options, parse
from fastgd._provenance import Provenance
from fastgd._rank import Rank
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._status import Status

_MOVEMENTS = {"far": FAR, "within_step_tol": WITHIN_STEP_TOL, "not_at_all": NOT_AT_ALL}
_MOVEMENT_NAMES = {code: name for name, code in _MOVEMENTS.items()}
_NUMBERS = "fib"  # NumPy's kinds


def encode(fields: Mapping[str, Any]) -> Document:
    version, header, arrays = _encode_run(fields)
    return Document(version, _of_columns(fields) | header, arrays)


def _of_columns(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a header that several targets have in common."""
    encoding: Encoding = fields["_encoding"]
    header: dict[str, Any] = {"feature_names": encoding.feature_names}
    return header | {"encoding": as_json(encoding)} if encoding.categories else header


def _encoding_in(header: Mapping[str, Any]) -> Encoding | None:
    return from_json(header["encoding"]) if "encoding" in header else None


def _encode_run(fields: Mapping[str, Any]) -> Document:
    history: History = fields["history"]
    checkpoint: Checkpoint = fields["_checkpoint"]
    rank: Rank | None = fields["_rank"]
    header = {
        "target_name": fields["target_name"],
        "status": str(fields["status"]),
        "engine": fields["engine"],
        "n_rows": fields["n_rows"],
        "rank": rank and rank.value,
        "options": defining_options(fields["_settings"]),
        "provenance": fields["_provenance"]._asdict(),
        "last_movement": _MOVEMENT_NAMES[checkpoint.movement],
        "state": _shapes(checkpoint.state),
    }
    groups = {
        "model": {
            "coef": history.coef[-1],
            "intercept": history.intercept[-1],
            "rmse": fields["rmse"],
            "r2": fields["r2"],
        },
        "history": arrays_of(history),
        "solver": {
            "weights": checkpoint.weights,
            "threshold": checkpoint.threshold,
            "lowest_cost": checkpoint.lowest_cost,
        },
        "state": checkpoint.state,
    }
    if rank and rank.undetermined is not None:
        groups["model"] = {**groups["model"], "undetermined": rank.undetermined}
    arrays = {
        f"{group}/{name}": np.asarray(value)
        for group, members in groups.items()
        for name, value in members.items()
    }
    return Document(FORMAT_VERSION, header, arrays)


def decode(document: Document) -> dict[str, Any]:
    """Of any released version. One that is damaged raises whatever it leads to."""
    if document.version == 1:
        document = _migration.from_format_1(document)
    return _decode_run(document, _encoding_in(document.header))


def _decode_run(document: Document, encoding: Encoding | None) -> dict[str, Any]:
    header = document.header
    if not all(array.dtype.kind in _NUMBERS for array in document.arrays.values()):
        raise ValueError("an array holds no numbers")
    model, solver, state = (_group(document, name) for name in ("model", "solver", "state"))
    names = header["feature_names"]
    provenance = Provenance(**header["provenance"])
    history = from_arrays(_group(document, "history"), names and tuple(names))
    encoding = encoding or Encoding(history.feature_names, history.coef.shape[1])
    checkpoint = Checkpoint(
        step=int(history.iteration[-1]),
        weights=np.array(solver["weights"], float),
        state=state,
        threshold=float(solver["threshold"]),
        movement=_MOVEMENTS[header["last_movement"]],
        lowest_cost=float(solver["lowest_cost"]),
        cost=float(history.cost[-1]),
    )
    if _shapes(state) != header["state"]:  # damage to a zip's directory can hide its last members
        raise ValueError("its state is not what its header lists")
    if not _fit_together(model, history, checkpoint, provenance):
        raise ValueError("its arrays do not fit together")
    if encoding.feature_names != history.feature_names:
        raise ValueError("its categories are not those of its coefficients")
    return {
        "status": Status(header["status"]),
        "engine": header["engine"],
        "history": history,
        "rmse": float(model["rmse"]),
        "r2": float(model["r2"]),
        "n_rows": header["n_rows"],
        "target_name": header["target_name"],
        "_settings": Settings(**parse(header["options"])),
        "_checkpoint": checkpoint,
        "_provenance": provenance,
        "_encoding": encoding,
        "_rank": _decode_rank(header["rank"], model.get("undetermined"), history.coef.shape[1]),
    }


def _decode_rank(value: int | None, undetermined: np.ndarray | None, d: int) -> Rank | None:
    if value is None:
        return None
    if value == d:
        return Rank(d)
    if value not in range(d) or undetermined is None or np.shape(undetermined) != (d,):
        raise ValueError("its rank does not fit its columns")
    return Rank(value, undetermined.astype(bool))


def encode_several(results: Sequence[Mapping[str, Any]]) -> Document:
    """Arrays of one name are flattened and joined, since a zip file is slow with many members."""
    headers, pieces = [], defaultdict(list)
    for fields in results:
        _, header, arrays = _encode_run(fields)
        headers.append(header | {"arrays": _shapes(arrays)})
        for name, array in arrays.items():
            pieces[name].append(array.ravel())
    header = _of_columns(results[0]) | {"targets": headers}
    joined = {name: np.concatenate(each) for name, each in pieces.items()}
    return Document(FORMAT_VERSION, header, joined)


def holds_several(document: Document) -> bool:
    return "targets" in document.header


def decode_several(document: Document) -> list[dict[str, Any]]:
    """As `decode`, for each target."""
    names = document.header["feature_names"]
    common, encoding = {"feature_names": names and tuple(names)}, _encoding_in(document.header)
    results, taken = [], dict.fromkeys(document.arrays, 0)
    for header in document.header["targets"]:
        arrays = {}
        for name, shape in header["arrays"].items():
            first = taken[name]
            taken[name] += math.prod(shape)
            arrays[name] = document.arrays[name][first : taken[name]].reshape(shape)
        results.append(_decode_run(Document(document.version, header | common, arrays), encoding))
    if any(taken[name] != array.size for name, array in document.arrays.items()):
        raise ValueError("its arrays are not what its header lists")
    return results


def _shapes(state: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(np.shape(value)) for name, value in state.items()}


def _group(document: Document, group: str) -> dict[str, Any]:
    """Its arrays by name, with single numbers as Python's."""
    prefix = f"{group}/"
    return {
        name.removeprefix(prefix): array if array.ndim else array.item()
        for name, array in document.arrays.items()
        if name.startswith(prefix)
    }


def _fit_together(
    model: Mapping[str, Any], history: History, checkpoint: Checkpoint, provenance: Provenance
) -> bool:
    rows, d = history.coef.shape
    by_step = [array for array in arrays_of(history).values() if array is not history.coef]
    # A solver's state has no entries for columns that it left out.
    state_widths = [np.shape(value)[-1] for value in checkpoint.state.values() if np.ndim(value)]
    return (
        all(array.shape == (rows,) for array in by_step)
        and (history.validation_cost is not None) == provenance.has_validation
        and (history.feature_names is None or len(history.feature_names) == d)
        and np.array_equal(model["coef"], history.coef[-1], equal_nan=True)
        and np.array_equal(model["intercept"], history.intercept[-1], equal_nan=True)
        and checkpoint.weights.shape == (d + 1,)
        and all(width <= d + 1 for width in state_widths)
    )
