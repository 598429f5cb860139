"""A *cohort*: runs that take one kind of step, in groups that read the same rows, a run to a lane.

The groups take turns through the loops of single runs. A run that stops is *retired*: its last
weights and state are set aside, and its lane idles. A small gradient or a stall must first be
judged in Python, and until then its group waits.
"""

from typing import NamedTuple

import numpy as np

from fastgd._kernels import closed_form, full_batch, mini_batch
from fastgd._kernels.closed_form import Trajectory
from fastgd._kernels.cost import CostTerms
from fastgd._kernels.either import pass_over
from fastgd._kernels.group import Group, cost_of
from fastgd._kernels.jit import as_subroutine, inlined, kernel, subroutine
from fastgd._kernels.layouts import Samples, Source
from fastgd._kernels.mini_batch import Batches
from fastgd._kernels.monitor import PAUSED, RUNNING, SMALL_GRADIENT, STALLED, Monitor, Records
from fastgd._kernels.shared_gradient import shared_pass
from fastgd._kernels.simd import LANES, line, load_fields, store
from fastgd._kernels.step import Burst, Descent

CLAIMS = SMALL_GRADIENT, STALLED  # the codes that Python judges

_check_and_step = as_subroutine(full_batch.check_and_step)
_descend_by_batches = as_subroutine(mini_batch.descend)


class Cohort(NamedTuple):
    descent: Descent  # its arrays hold one group after another, as `Group` describes
    monitor: Monitor  # its records and its counters have a first axis for the groups
    live: np.ndarray  # the weights, the state and any mean of `descent`, as the rows of one table
    final: np.ndarray  # the same, of retired runs
    runs: np.ndarray  # this and the rest have a row for each group, as `Group` describes
    codes: np.ndarray
    is_running: np.ndarray
    is_judged: np.ndarray  # whether Python has found that the run ends here
    # In closed form, where runs differ in their targets: by group, mode and lane, how many times
    # its direction a mode has to travel. It is flat.
    amplitudes: np.ndarray | None = None


class Draws(NamedTuple):
    """For mini-batches. Groups with the same seed share an order of the rows."""

    seeds: np.ndarray  # by group
    numbers: np.ndarray  # by group: its row of the next two
    orders: np.ndarray
    epochs: np.ndarray


@inlined
def _group(cohort: Cohort, number: int) -> tuple[Group, Monitor]:
    terms, optimizer, state, weights, sums, _, previous, average = cohort.descent
    at, first_run = number * (len(weights) // len(cohort.runs)), number * LANES
    group = Group(
        terms,
        load_fields(optimizer, first_run),
        state,
        weights,
        sums[at:],
        previous,
        average,
        at,
        first_run,
        cohort.runs[number],
        cohort.codes[number],
        cohort.is_running[number],
        cohort.amplitudes,
    )
    max_iter, step_tol, can_stall, records, counters = cohort.monitor
    own_records = Records(records.steps, records.weights[number], records.costs[number])
    return group, Monitor(max_iter, step_tol, can_stall, own_records, counters[number])


@subroutine
def _retire_stopped(cohort: Cohort, number: int) -> bool:
    """Returns whether the group can go on: some run is left, and none waits to be judged."""
    cells = cohort.live.shape[1] // len(cohort.runs)
    is_any_left = is_any_waiting = False
    for lane in range(LANES):
        code = cohort.codes[number, lane]
        if not cohort.is_running[number, lane]:
            continue
        if code == RUNNING:
            is_any_left = True
        elif code in CLAIMS and not cohort.is_judged[number, lane]:
            is_any_waiting = True
        else:
            cohort.is_running[number, lane] = 0.0
            for row in range(len(cohort.live)):
                for at in range(number * cells + lane, (number + 1) * cells, LANES):
                    cohort.final[row, at] = cohort.live[row, at]
                    cohort.live[row, at] = 0.0
    return is_any_left and not is_any_waiting


@kernel
def descend(source: Source, cohort: Cohort, burst: Burst) -> None:
    """A full-batch burst, on data that one thread passes over."""
    for number in range(len(cohort.runs)):
        group, monitor = _group(cohort, number)
        status = RUNNING
        while status != PAUSED and _retire_stopped(cohort, number):
            status = RUNNING
            while status == RUNNING:
                pass_over(group, source, 0, source.samples.n, group.sums)
                status = _check_and_step(group, monitor, burst)


@kernel
def check_and_step(cohort: Cohort, numbers: np.ndarray, burst: Burst) -> None:
    """For these groups, after a parallel pass. One that waits to be judged takes no step."""
    for k in range(len(numbers)):
        group, monitor = _group(cohort, numbers[k])
        while _retire_stopped(cohort, numbers[k]):
            if _check_and_step(group, monitor, burst) <= PAUSED:
                break


@kernel
def descend_by_batches(
    source: Source, batches: Batches, draws: Draws, cohort: Cohort, burst: Burst
) -> None:
    kind, (X, samples, loss), size, per_epoch, length, sampling, _, _, sums = batches
    y, sample_weight, centre, _, n, d = samples
    for number in range(len(cohort.runs)):
        seed, draw = draws.seeds[number], draws.numbers[number]
        rows = Source(X, Samples(y, sample_weight, centre, draws.orders[draw], n, d), loss)
        own = Batches(
            kind, rows, size, per_epoch, length, sampling, seed, draws.epochs[draw:], sums
        )
        group, monitor = _group(cohort, number)
        while _retire_stopped(cohort, number):
            if _descend_by_batches(source, own, None, group, monitor, burst) == PAUSED:
                break


@kernel
def descend_in_closed_form(
    source: Source,
    trajectory: Trajectory,
    one_step: np.ndarray,
    changes: np.ndarray,
    searches: np.ndarray,
    cohort: Cohort,
    rates: np.ndarray,
    visits: int,
) -> None:
    for number in range(len(cohort.runs)):
        group, monitor = _group(cohort, number)
        status, is_tabulated = RUNNING, False
        while status != PAUSED and _retire_stopped(cohort, number):
            if not is_tabulated:
                closed_form.tabulate(trajectory.powers, one_step[number])
                is_tabulated = True
            status = closed_form.march(
                source, trajectory, changes[number], searches[number], group, monitor, rates, visits
            )


@kernel
def measure(
    source: Source,
    terms: CostTerms,
    table: np.ndarray,
    rows: np.ndarray,
    costs: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Fill in each group's `costs` that are NaN, from `rows[0, group]` up to `rows[1, group]`."""
    X, samples, loss = source
    for number in range(len(table)):
        first_run = number * LANES
        own_loss = load_fields(loss, first_run)
        for row in range(rows[0, number], rows[1, number]):
            if np.isnan(costs[number, row, 0]):
                weights = line(table[number], row)
                shared_pass(X, samples, own_loss, first_run, weights, 0, samples.n, sums, False)
                store(line(costs[number], row), 0, cost_of(terms, first_run, weights, sums))
