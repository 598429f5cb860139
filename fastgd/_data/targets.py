"""Several targets for one X: the passes that they share, and each of them as a `Data`.

Arrays here have a row for each target, as weights do.
"""

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.convert import Names
from fastgd._data.data import NO_WEIGHT, Block, Data, Merge, T
from fastgd._data.statistics import Compression, Statistics


class TargetStatistics(NamedTuple):
    """What `Statistics` holds of y, for each target."""

    mean: np.ndarray
    mean_error: np.ndarray
    variance: np.ndarray
    fingerprints: np.ndarray  # each that of X, this target alone, and the weights
    covariance: np.ndarray | None  # with each column of X


class Targets(abc.ABC):
    """A checked `X`, a table of `count` targets and any `sample_weight`.

    Attributes:
        features: X with zeros for y. It holds all that is known of X alone.
        shared: What higher layers have worked out from `features`.
    """

    def __init__(self, features: Data, count: int, names: Names | None) -> None:
        self.features, self.count, self.names = features, count, names
        self.shared: dict[Any, Any] = {}
        self._statistics: TargetStatistics | None = None
        self._compression: Compression | None = None

    # What each kind of input provides

    @abc.abstractmethod
    def compute_statistics(self, with_covariance: bool) -> TargetStatistics:
        """`features` adopts its own from the same pass. Use `statistics`, which remembers them."""

    @abc.abstractmethod
    def compute_compression(self) -> Compression:
        """Use `compression`, which remembers it."""

    @abc.abstractmethod
    def with_target(self, number: int | None) -> Data:
        """A copy of `features` that shares its cells, with this target or zeros for y."""

    @abc.abstractmethod
    def select(self, number: int | None, columns: np.ndarray) -> Data:
        """As `Data.select`, for one target."""

    @abc.abstractmethod
    def over_parts(self, function: Callable[[Any], T], merge: Merge) -> T:
        """Apply `function` to each part, as `LocalTargets` where it lies, and merge the results."""

    # What follows from those

    def statistics(self, with_covariance: bool = False) -> TargetStatistics:
        """Taken once. This is also what finds bad cells."""
        if self._statistics is None:
            self.adopt(self.compute_statistics(with_covariance))
            if not self.features.statistics().weight:
                raise ValueError(NO_WEIGHT)
        assert self._statistics is not None
        if with_covariance and self._statistics.covariance is None:
            covariance = self.compute_statistics(True).covariance
            self._statistics = self._statistics._replace(covariance=covariance)
        return self._statistics

    def adopt(self, statistics: TargetStatistics) -> None:
        """Remember these, without the check of their weight."""
        self._statistics = statistics

    def compression(self) -> Compression:
        """Of X and then each target: any one of them, with X, has a compression of its own there.

        The rows do not give the covariance of two targets, and so need only be d + 1.
        """
        if self._compression is None:
            self.adopt_compression(self.compute_compression())
        assert self._compression is not None
        return self._compression

    def adopt_compression(self, compression: Compression) -> None:
        self.features.compression = _compression_of(compression, self.features.d, None)
        self._compression = compression

    def data(self, number: int | None) -> Data:
        """X with one target, or with zeros. It asks here for all that the targets share."""
        self.statistics()  # until then, distributed data does not know its size
        data, origin = self.with_target(number), _Origin(self, number)
        data.take_origin(origin)
        if data.is_distributed and self._compression is not None:
            data.compression = origin.compression()  # as after its own first pass
        return data

    def sums(
        self, numbers: np.ndarray, weights: np.ndarray, centre: np.ndarray, with_gradient: bool
    ) -> np.ndarray:
        """One squared-loss pass for these targets. Each gets the fields of `Sums` in a row."""
        return self.over_parts(
            lambda part: part.own_sums(numbers, weights, centre, with_gradient), np.add
        )

    def mean_squared_errors(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        """Of every target, by one pass."""
        self.statistics()
        weights, origin = np.column_stack([coef, intercept]), np.zeros(self.features.d + 1)
        sums = self.sums(np.arange(self.count), weights, origin, with_gradient=False)
        return sums[:, -1] / self.features.statistics().weight


class _Origin(NamedTuple):
    """The `Origin` of one target, or with None that of zeros."""

    targets: Targets
    number: int | None

    @property
    def features(self) -> Data:
        return self.targets.features

    @property
    def shared(self) -> dict[Any, Any]:
        return self.targets.shared

    def statistics(self, with_covariance: bool) -> Statistics:
        of_targets = self.targets.statistics(with_covariance)
        of_features = self.features.statistics()
        if self.number is None:
            return of_features
        own = TargetStatistics._make(
            None if each is None else each[self.number] for each in of_targets
        )
        covariance = None
        if with_covariance:
            assert of_features.covariance is not None
            covariance = of_features.covariance.copy()
            covariance[-1, :-1] = covariance[:-1, -1] = own.covariance
            covariance[-1, -1] = own.variance
        return Statistics(
            weight=of_features.weight,
            mean=_ending_in(of_features.mean, own.mean),
            variance=_ending_in(of_features.variance, own.variance),
            covariance=covariance,
            fingerprint=int(own.fingerprints),
            mean_error=_ending_in(of_features.mean_error, own.mean_error),
        )

    def compression(self) -> Compression:
        return _compression_of(self.targets.compression(), self.features.d, self.number)

    def select(self, columns: np.ndarray) -> Data:
        return self.targets.select(self.number, columns)


def _ending_in(values: Any, last: Any) -> np.ndarray:
    copy = values.copy()
    copy[-1] = last
    return copy


def joint_statistics(of_features: Statistics, of_targets: TargetStatistics) -> Statistics:
    """The moments of the columns of X, and then of each target."""
    errors = np.broadcast_to(of_features.mean_error, len(of_features.mean))
    return Statistics(
        weight=of_features.weight,
        mean=np.append(of_features.mean[:-1], of_targets.mean),
        variance=np.append(of_features.variance[:-1], of_targets.variance),
        covariance=None,
        fingerprint=0,
        mean_error=np.append(errors[:-1], of_targets.mean_error),
    )


def with_one_target(joint: Any, d: int, number: int | None) -> np.ndarray:
    """Along the last axis: the d entries of X, and then that of one target, or zero."""
    own = joint[..., : d + 1].copy()
    own[..., d] = 0 if number is None else joint[..., d + number]
    return own


def _compression_of(joint: Compression, d: int, number: int | None) -> Compression:
    weight, *arrays = joint
    return Compression(weight, *(with_one_target(each, d, number) for each in arrays))


def block_sums(
    block: Block, weights: np.ndarray, centre: np.ndarray, with_gradient: bool
) -> np.ndarray:
    """`Targets.sums`, for a block whose y has a column for each row of `weights`."""
    cells, rest = block.centred(centre[:-1])
    coef = weights[:, :-1]
    residuals = cells @ coef.T
    residuals += (weights[:, -1] - np.einsum("kj,j->k", coef, rest)) - block.y
    derivatives = residuals * block.weight[:, None]
    sums = np.zeros((len(weights), len(centre) + 1))
    sums[:, -1] = np.einsum("ik,ik->k", derivatives, residuals)
    if with_gradient:
        sums[:, -2] = derivatives.sum(axis=0)
        sums[:, :-2] = centred_products(cells, rest, derivatives)
    return sums


def centred_products(cells: Any, rest: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`table.T @ (cells - rest)`, for the two results of `Block.centred`."""
    products = table.T @ cells
    if rest.any():
        products -= np.outer(table.sum(axis=0), rest)
    return products
