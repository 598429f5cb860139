"""Running a sweep's jobs, on all threads, with one progress bar and one Ctrl-C."""

import abc
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait

from fastgd._kernels.threads import only_serial_launches
from fastgd._progress import Progress

_POLL_SECONDS = 0.1  # between updates of the bar

Report = Callable[[int, float], None]  # of the steps done, over all of a job's runs, and a cost


class Job(abc.ABC):
    steps: int  # the most that its runs take, all told
    wants_thread: bool  # whether it should run beside others, on one thread

    @abc.abstractmethod
    def run(self, report: Report) -> None:
        """Report after each burst. That, or Ctrl-C, may raise: then keep the work so far."""


class _Board:
    """What the threads tell each other."""

    def __init__(self, progress: Progress, workers: int) -> None:
        self._progress = progress
        self._done = [0] * workers  # the steps of each
        self._cost = math.nan
        self.failure: BaseException | None = None

    def cancel(self, error: BaseException) -> None:
        """Every thread stops after its burst. The first error is the cause."""
        self.failure = self.failure or error

    def work(self, worker: int, jobs: Iterator[Job], shows: bool) -> None:
        for job in jobs:
            earlier = self._done[worker]
            report = functools.partial(self._report, worker, earlier, shows)
            report(0, self._cost)
            job.run(report)
            self._done[worker] = earlier + job.steps

    def work_aside(self, worker: int, jobs: Iterator[Job]) -> None:
        try:
            self.work(worker, jobs, shows=False)
        except BaseException as error:
            self.cancel(error)

    def _report(self, worker: int, earlier: int, shows: bool, steps: int, cost: float) -> None:
        if self.failure is not None:
            raise KeyboardInterrupt
        self._done[worker], self._cost = earlier + steps, cost
        if shows:
            self.show()

    def show(self) -> None:
        self._progress.show(sum(self._done), self._cost)


def run_jobs(jobs: Sequence[Job], threads: int, progress: Progress) -> None:
    """Compiled code lets go of the interpreter, so Python's own threads run it side by side."""
    serial = [job for job in jobs if job.wants_thread]
    workers = max(min(threads, len(serial)), 1)
    board = _Board(progress, workers)
    if workers > 1:
        _side_by_side(board, iter(serial), workers)
        jobs = [job for job in jobs if not job.wants_thread]
    board.work(0, iter(jobs), shows=True)
    board.show()


def _side_by_side(board: _Board, jobs: Iterator[Job], workers: int) -> None:
    """The calling thread is worker 0."""
    with only_serial_launches(), ThreadPoolExecutor(workers - 1, "fastgd") as pool:
        others = []
        try:
            for worker in range(1, workers):
                others.append(pool.submit(board.work_aside, worker, jobs))
            board.work(0, jobs, shows=True)
            while wait(others, _POLL_SECONDS).not_done:
                board.show()
        except BaseException as error:
            board.cancel(error)
    if board.failure is not None:
        raise board.failure
