"""Textbook steps for several targets on Dask chunks, each of which is read once for them all."""

import functools

import numpy as np

from fastgd._data.distributed.chunked import chunk_sums
from fastgd._data.local_targets import LocalTargets
from fastgd._kernels.cost import CostTerms
from fastgd._kernels.layouts import Samples, Source
from fastgd._kernels.losses import Loss
from fastgd._kernels.simd import LANES
from fastgd._sweeps.cohort import Cohort, Sources
from fastgd._sweeps.jobs import CohortJob
from fastgd._sweeps.methods import ParallelCohort
from fastgd._sweeps.runs import to_lanes
from fastgd._targets.runs import TargetRuns


def chunked_job(runs: TargetRuns) -> CohortJob:
    """Its source has only a loss, since no kernel here reads the rows."""
    objective = runs.objective(0)
    samples = Samples(np.empty(0), None, None, None, objective.data.n, objective.data.d)
    sources = Sources(Source(None, samples, objective.loss), None, 0.0)
    return CohortJob(_ChunkedCohort, runs, sources)


def _sums_of_chunk(
    numbers: list[int],
    losses: list[Loss],
    weights: np.ndarray,
    centre: np.ndarray | None,
    chunk: LocalTargets,
) -> np.ndarray:
    """By the pass of a single run, since a worker's vectors may have another width."""
    each = zip(losses, weights, map(chunk.with_target, numbers), strict=True)
    return np.array([chunk_sums(loss, centre, True, own, data) for loss, own, data in each])


class _ChunkedCohort(ParallelCohort):
    """It measures no records, and so takes neither averages nor a validation set."""

    runs: TargetRuns

    def new_sums(self) -> np.ndarray:
        return Cohort.new_sums(self)

    def _sums(self, loss: Loss, weights: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        """One pass for these lanes. The fields of `Sums` in a row for each lane, or else zeros."""
        assert isinstance(loss, tuple)
        losses: list[Loss] = [type(loss)(*(values.item(lane) for values in loss)) for lane in lanes]
        numbers, centre = self.runs.family.places[lanes].tolist(), self.task.objective.pass_centre
        of_chunk = functools.partial(
            _sums_of_chunk, numbers, losses, self.by_run(weights)[lanes], centre
        )
        sums = np.zeros((self.runs.lanes, self.d + 2))
        sums[lanes] = self.runs.targets.over_parts(of_chunk, np.add)
        return sums

    def _pass(self, groups: np.ndarray) -> None:
        descent, running = self.arrays.descent, np.flatnonzero(self.arrays.is_running)
        sums = self._sums(self.source.loss, descent.weights, running)
        descent.sums.reshape(self.runs.groups, -1, LANES)[:, : self.d + 2] = to_lanes(sums)

    def costs_at(self, source: Source, terms: CostTerms, weights: np.ndarray) -> np.ndarray:
        twice_losses = self._sums(source.loss, weights, np.flatnonzero(self.runs.is_real))[:, -1]
        costs = twice_losses * terms.loss_factor
        if terms.has_penalty:
            costs += list(map(self.task.objective.penalty_at, self.by_run(weights)))
        return costs
