"""Refusing a Dask X and y whose rows may come in different orders."""

from typing import Any

from fastgd._data.distributed.partitioned import PairingError, Partitioned, count_rows
from fastgd._data.distributed.partitions import Sizes, dask, is_persisted_frame
from fastgd._data.distributed.row_order import RowOrder
from fastgd._data.names import row_index

ADVICE = "Pass columns of one Dask frame, and persist or repartition that frame, not its columns"
# So many parts of one size are no accident, whatever the size of the last. Fewer would let more
# shuffles pass by chance; more would refuse frames that are merely cut into few parts.
_TELLING_PARTS = 3


def check_same_order(X: Partitioned, other: Partitioned) -> None:
    """Where the graphs do not show that both keep one order, their rows must."""
    shuffled_apart = X.order.shuffles != other.order.shuffles
    if not (shuffled_apart or _were_computed_apart(X, other)):
        return
    count_rows([X, other])
    if _labels_settle_the_order(X, other):
        return
    if shuffled_apart:
        cause = "do not come from the same shuffle"
    elif _seem_never_shuffled(X, other) or _came_from_one_frame(X, other):
        return
    else:
        cause = "were persisted apart" if other.is_lazy else "were computed apart"
    raise PairingError(
        f"{X.name} and {other.name} {cause}, and no index shows which rows belong together: "
        f"a merge or a sort may order them differently each time. {ADVICE}"
    )


def _were_computed_apart(X: Partitioned, other: Partitioned) -> bool:
    """Each in a run of its own, which would have included any shuffle."""
    if other.is_lazy:
        return X.order.is_persisted_apart(other.order)
    # Mere columns of a persisted frame are no cause for doubt: y may be another of them.
    return is_persisted_frame(X.values) and X.order.hints_at_a_shuffle


def _labels_settle_the_order(X: Partitioned, other: Partitioned) -> bool:
    if not _labels_identify_rows(X):
        return False
    if other.has_index:  # then every pass compares the two indexes
        return not other.is_lazy or _labels_identify_rows(other)
    # Sorted by distinct labels, X has one order whatever its shuffle did.
    return other.order == RowOrder() and all(part.is_sorted for part in X.census)


def _labels_identify_rows(argument: Partitioned) -> bool:
    """Not if they repeat, or only count the rows in the order in which they happen to lie."""
    if not argument.has_index or argument.labels_restart:
        return False
    filled = [part for part in argument.census if part.rows]
    if len(filled) == 1 and filled[0].is_positional:
        return argument.values.known_divisions  # otherwise it may have been counted afresh
    return all(part.is_unique for part in filled)


def _seem_never_shuffled(X: Partitioned, other: Partitioned) -> bool:
    """`from_pandas` and `from_array` cut rows evenly. A shuffle deals them out by their keys."""
    return not X.order.may_hide_a_shuffle and X.sizes == other.sizes and _are_even(X.sizes)


def _are_even(sizes: Sizes) -> bool:
    """Whether there are several parts, none empty, whose sizes differ by at most one row."""
    if len(sizes) > _TELLING_PARTS:
        sizes = sizes[:-1]
    return len(sizes) > 1 and min(sizes) > 0 and max(sizes) - min(sizes) <= 1


def _came_from_one_frame(X: Partitioned, other: Partitioned) -> bool:
    if other.sizes != X.sizes:
        return False
    share = dask.delayed(_share_an_index, pure=False)
    return any(dask.compute(*map(share, X.parts, other.parts)))


def _share_an_index(a: Any, b: Any) -> bool:
    """Columns taken from one frame in memory keep its very index."""
    own, other = row_index(a), row_index(b)
    return own is not None and other is not None and len(own) > 1 and own.is_(other)
