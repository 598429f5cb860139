"""Which columns of a table play which part in a fit."""

import argparse
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import fastgd
from fastgd._cli.table import Table
from fastgd._data.encoding import Encoding
from fastgd._multi_result import Fitted

_USABLE = "numeric", "category"
_TEXT = "category", "free text", "dates"
_EXCLUDED = "excluded"
LEAST_ROWS_PER_LEVEL = 2  # with fewer, noise alone gives an R² of about a half or more
_FEW_LEVELS = 20  # a small table may well have so many true levels, with few rows for each


class Roles(NamedTuple):
    """Columns, by their positions in the table."""

    features: list[int]
    categories: frozenset[int]  # among the features
    targets: list[int]
    weight: int | None


class _Named(NamedTuple):
    """The columns that each flag names, or that the run to resume had."""

    targets: list[int]
    weight: list[int]
    features: list[int]
    categories: list[int]
    excluded: list[int]


def choose_columns(
    table: Table, flags: argparse.Namespace, resume: Fitted | None
) -> tuple[Roles, dict[str, str]]:
    """Those to use, and by name the reason why each of the others was passed over."""
    named = _named_columns(table, flags, resume)
    _refuse_contradictions(table, named, is_resumed=resume is not None)
    for flag, columns in ("--target", named.targets), ("--sample-weight", named.weight):
        for j in columns:
            _refuse_text(table, j, flag)
    taken = {j for columns in named for j in columns}
    kinds = {}
    if not flags.features or not named.targets:
        kinds = {j: _kind(table, j) for j in range(len(table.names)) if j not in taken}

    targets = named.targets or _last_numeric(table, kinds)
    others = {j: kind for j, kind in kinds.items() if j not in targets}
    features = named.features or _default_features(others, named.categories, resume)
    left_out = {} if flags.features else _left_out(table, others, features, named.excluded)
    if not features:
        raise _no_features(table, targets, left_out)

    if resume:
        categories = _fitted_categories(table, features, named.categories, resume._encoding)
    else:
        unnamed = set(features).difference(named.categories)
        of_text = (j for j in unnamed if (kinds.get(j) or table.kind(j)) in _TEXT)
        categories = frozenset([*named.categories, *of_text])
    return Roles(features, categories, targets, next(iter(named.weight), None)), left_out


def columns_named(table: Table, names: Sequence[str]) -> list[int]:
    """For names from a model or another table, which are never positions."""
    for name in () if table.has_header else names:
        if not table.named(name):
            raise ValueError(
                f"{table.source} has no header, so {name!r} cannot be found: "
                "add a line of column names"
            )
    return [table.find(name, by_position=False) for name in names]


def _named_columns(table: Table, flags: argparse.Namespace, resume: Fitted | None) -> _Named:
    def find(columns: Iterable[str] | None) -> list[int]:
        return [table.find(column) for column in columns or ()]

    targets, features = find(flags.target), find(flags.features)
    if resume:
        targets = targets or columns_named(table, _fitted_targets(resume))
        _check_resumed_targets([table.names[j] for j in targets], resume)
        features = _resumed_features(table, features, resume._encoding)
    weight = [] if flags.sample_weight is None else [table.find(flags.sample_weight)]
    return _Named(targets, weight, features, find(flags.categories), find(flags.exclude))


def _resumed_features(table: Table, given: list[int], encoding: Encoding) -> list[int]:
    """In the model's order, if it has names."""
    if encoding.names is None:
        return given
    features = columns_named(table, encoding.names)
    if given and set(given) != set(features):
        raise ValueError("the model to resume has other features: leave --features out")
    return features


def _fitted_targets(resume: Fitted) -> tuple[str, ...]:
    """Their names, if they had any."""
    if isinstance(resume, fastgd.MultiResult):
        return resume.target_names or ()
    return (resume.target_name,) if resume.target_name else ()


def _check_resumed_targets(names: list[str], resume: Fitted) -> None:
    """Reports follow the model's order of targets, which must then be the user's too."""
    fitted = list(_fitted_targets(resume))
    if len(fitted) > 1 and list(map(str.casefold, names)) != list(map(str.casefold, fitted)):
        raise ValueError(
            f"the model to resume has the targets {', '.join(map(repr, fitted))}, in this order: "
            "leave --target out"
        )
    count = len(resume) if isinstance(resume, fastgd.MultiResult) else 1
    if max(len(names), 1) != count:
        wanted = "one target: name no more" if count == 1 else f"{count} targets: name each"
        raise ValueError(f"the model to resume has {wanted} with --target")


def _refuse_contradictions(table: Table, named: _Named, is_resumed: bool) -> None:
    """A column has one part. Only a feature can also be a category."""
    features = set(named.features)
    other_categories = [j for j in dict.fromkeys(named.categories) if j not in features]
    parts = {
        "a target": named.targets,
        "the weight": named.weight,
        "a feature of the model to resume" if is_resumed else "a feature": named.features,
        "a category": other_categories,
        "one to exclude": list(dict.fromkeys(named.excluded)),
    }
    first_parts: dict[int, str] = {}
    for part, columns in parts.items():
        for j in columns:
            if j in first_parts:
                both = part if part == first_parts[j] else f"{first_parts[j]} and as {part}"
                raise ValueError(f"column {table.names[j]!r} is named twice, as {both}")
            first_parts[j] = part
    if features and other_categories:
        name = table.names[other_categories[0]]
        if is_resumed:
            raise _new_category(name)
        raise ValueError(
            f"--categories names {name!r}, which is not among --features: add it there"
        )


def _new_category(name: str) -> ValueError:
    return ValueError(f"{name!r} is no category in the model to resume: leave --categories out")


def _fitted_categories(
    table: Table, features: list[int], named: list[int], encoding: Encoding
) -> frozenset[int]:
    """`features` are in the model's order."""
    if len(features) != encoding.table_width:
        raise ValueError(
            f"the model to resume has {encoding.table_width} features, not {len(features)}: "
            "list them in its order with --features"
        )
    categories = frozenset(features[each.position] for each in encoding.categories)
    for j in named:
        if j not in categories:
            raise _new_category(table.names[j])
    return categories


def _kind(table: Table, j: int) -> str:
    """Text such as the names of products may recur a little, and still only mark the rows."""
    kind = table.kind(j)
    if kind != "category":
        return kind
    present = table.levels(j).dropna()
    count, rows = len(present.unique()), int((~table.bare_rows).sum())
    is_telling = count > _FEW_LEVELS or count == len(present)
    return "too many levels" if is_telling and LEAST_ROWS_PER_LEVEL * count > rows else kind


def _refuse_text(table: Table, j: int, flag: str) -> None:
    """No correction of one cell would help."""
    if table.kind(j) not in _TEXT:
        return
    try:
        table.numbers(j)  # True and False are 1 and 0
    except ValueError as error:
        place = table.place(int(table.levels(j).notna().argmax()))
        raise ValueError(
            f"{place}, column {table.names[j]!r}: it holds text, but {flag} needs numbers. "
            "Name another column, or write this one in numbers, such as 1 for yes and 0 for no"
        ) from error


def _last_numeric(table: Table, kinds: dict[int, str]) -> list[int]:
    numeric = [j for j, kind in kinds.items() if kind == "numeric" and j < table.own_width]
    if not numeric:
        raise ValueError(f"{table.source} has no numeric column left to be the target")
    return numeric[-1:]


def _default_features(
    kinds: dict[int, str], categories: list[int], resume: Fitted | None
) -> list[int]:
    """A model to resume that was fitted to a plain array has no names, and no text."""
    usable = ("numeric",) if resume and not resume.categories else _USABLE
    return sorted({*categories, *(j for j, kind in kinds.items() if kind in usable)})


def _left_out(
    table: Table, kinds: dict[int, str], features: list[int], excluded: list[int]
) -> dict[str, str]:
    reasons = dict.fromkeys(excluded, _EXCLUDED)
    for j in kinds.keys() - features:
        is_margin = kinds[j] == "empty" and table.names[j] == f"column{j + 1}"
        if not is_margin:
            reasons[j] = "not in the model" if kinds[j] in _USABLE else kinds[j]
    return {table.names[j]: reasons[j] for j in sorted(reasons)}


def _no_features(table: Table, targets: list[int], left_out: dict[str, str]) -> ValueError:
    noun = "target" if len(targets) == 1 else "targets"
    names = ", ".join(repr(table.names[j]) for j in targets)
    message = f"{table.source} has no column to be a feature, besides the {noun} {names}"
    for name, reason in left_out.items():
        if reason not in ("empty", _EXCLUDED):
            advice = "name it with --features to use it"
            return ValueError(f"{message}. {name!r} was left out ({reason}): {advice}")
    return ValueError(message)
