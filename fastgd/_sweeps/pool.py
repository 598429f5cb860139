"""Running a sweep's jobs, on all threads, with one progress bar and one Ctrl-C."""

import abc
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from fastgd._kernels.threads import only_serial_launches
from fastgd._progress import Progress

_POLL_SECONDS = 0.1  # between updates of the bar

Report = Callable[[int, float], None]  # of the steps done, over all of a job's runs, and a cost


class Job(abc.ABC):
    steps: int  # the most that its runs take, all told
    is_serial: bool  # whether it takes one thread, and so can run beside others

    @abc.abstractmethod
    def run(self, report: Report) -> None:
        """Report after each burst. That, or Ctrl-C, may raise: then keep the work so far."""


class _Board:
    """What the threads tell each other."""

    def __init__(self, progress: Progress, workers: int) -> None:
        self._progress = progress
        self._done = [0] * workers  # the steps of each
        self._cost = math.nan
        self.is_cancelled = False

    def work(self, worker: int, jobs: Iterator[Job], shows: bool) -> None:
        for job in jobs:
            earlier = self._done[worker]
            report = functools.partial(self._report, worker, earlier, shows)
            report(0, self._cost)
            job.run(report)
            self._done[worker] = earlier + job.steps

    def _report(self, worker: int, earlier: int, shows: bool, steps: int, cost: float) -> None:
        if self.is_cancelled:
            raise KeyboardInterrupt
        self._done[worker], self._cost = earlier + steps, cost
        if shows:
            self.show()

    def show(self) -> None:
        self._progress.show(sum(self._done), self._cost)


def run_jobs(jobs: Sequence[Job], threads: int, progress: Progress) -> None:
    """Compiled code lets go of the interpreter, so Python's own threads run it side by side."""
    serial = [job for job in jobs if job.is_serial]
    workers = max(min(threads, len(serial)), 1)
    board = _Board(progress, workers)
    if workers > 1:
        _side_by_side(board, iter(serial), workers)
        jobs = [job for job in jobs if not job.is_serial]
    board.work(0, iter(jobs), shows=True)
    board.show()


def _side_by_side(board: _Board, jobs: Iterator[Job], workers: int) -> None:
    with only_serial_launches(), ThreadPoolExecutor(workers - 1, "fastgd") as pool:
        try:
            busy = {pool.submit(board.work, worker, jobs, False) for worker in range(1, workers)}
            board.work(0, jobs, shows=True)
            while busy:
                done, busy = wait(busy, _POLL_SECONDS, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                board.show()
        except BaseException:
            board.is_cancelled = True  # the others stop after their bursts
            raise
