"""A process with an environment of its own, for settings that libraries read only at import."""

import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from unittest import mock


@contextlib.contextmanager
def worker(**environment):
    """Give `call(function, *arguments)`, which runs the function there and returns its answer."""
    # Not forked: fastgd would then run on one thread, and the libraries would be loaded already.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def call(function, *arguments):
            return pool.submit(function, *arguments).result()

        with mock.patch.dict(os.environ, environment):
            call(os.getpid)  # the first call starts the process
        yield call
