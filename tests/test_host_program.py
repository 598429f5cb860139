"""Safe inside other people's programs: threads, processes, caches and imports."""

import os
import shutil
import sys

import pytest

from fastgd._kernels import threads
from tests.conftest import ROOT

LAYERS = pytest.mark.parametrize("layer", ["omp", "workqueue"])
FORKS = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe on Linux only")
WORK = """
        import numpy as np

        def work(_=None):
            import fastgd

            X = np.random.default_rng(0).standard_normal((9001, 37))
            untuned = fastgd.fit(X, X.sum(axis=1))
            stepped = fastgd.fit(X, X[:, 0], learning_rate=0.1, max_iter=20, tol=0, engine="fused")
            return untuned.coef.tobytes() + stepped.coef.tobytes()
"""


@pytest.fixture
def run_on(run_python, layer):
    environment = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3"}
    if layer == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    return lambda source: run_python(WORK + source, **environment)


@LAYERS
def test_concurrent_fits_from_threads(run_on, layer):
    assert run_on("""
        from concurrent.futures import ThreadPoolExecutor
        import numba

        answers = {*ThreadPoolExecutor(6).map(work, range(60)), work()}
        print(len(answers), numba.threading_layer())
    """) == f"1 {layer}"  # fmt: skip


@FORKS
@LAYERS
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_process_pools_after_a_parallel_fit(run_on, method):
    assert run_on(f"""
        import multiprocessing

        if __name__ == "__main__":
            first = work()
            multiprocessing.set_start_method({method!r})  # fails if a fit has fixed it
            with multiprocessing.Pool(2) as pool:
                print(pool.map_async(work, range(4)).get(300) == [first] * 4)
    """) == "True"  # fmt: skip


@FORKS
@LAYERS
def test_first_import_in_a_child_whose_parent_used_threads(run_on):
    assert run_on("""
        import os
        import numba

        @numba.njit(parallel=True)
        def warm(x):
            return (x * x).sum()

        warm(np.ones(10**6))
        if (child := os.fork()) == 0:
            work()
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """) == "0"  # fmt: skip


@LAYERS
def test_joblib(run_on):
    assert run_on("""
        from joblib import Parallel, delayed

        answers = {work()}
        for backend in "loky", "threading":
            answers.update(Parallel(2, backend=backend)(delayed(work)() for _ in range(4)))
        print(len(answers))
    """) == "1"  # fmt: skip


@LAYERS
def test_n_threads_is_for_one_call_and_changes_no_bit(run_on):
    assert run_on("""
        import fastgd, numba

        numba.set_num_threads(2)
        X = np.random.default_rng(0).standard_normal((4000, 150))
        answers = {fastgd.fit(X, X[:, 0] ** 3, n_threads=k).coef.tobytes() for k in (1, 2, 3, 64)}
        print(len(answers), numba.get_num_threads())
    """) == "1 2"  # fmt: skip


def test_stalling_launches_drop_to_one_thread_unless_that_is_slower():
    pace = threads._Pace()
    for _ in range(100):
        pace.note_parallel(seconds=1e-3, estimate=1e-3)
    assert pace.crowded_until == 0
    for _ in range(3):
        pace.note_parallel(seconds=8e-3, estimate=1e-3)
    pace.note_serial(seconds=2e-3, estimate=1e-3)
    assert pace.crowded_until > 0
    pace.note_serial(seconds=16e-3, estimate=1e-3)
    assert pace.crowded_until == 0


def test_a_cache_filled_by_several_processes(run_python, tmp_path):
    def run(layer, n_threads):
        return run_python(
            f"""
            import numpy as np
            import fastgd
            from fastgd._kernels import gradient

            X = np.random.default_rng(0).standard_normal((9001, 37))
            cost = fastgd.fit(X, X[:, 0] ** 3, n_threads={n_threads}).cost
            twins = gradient.gradient_by_blocks
            print(cost, *(len(twin.stats.cache_misses) for twin in twins))
            """,
            NUMBA_CACHE_DIR=str(tmp_path / "cache"),
            NUMBA_THREADING_LAYER=layer,
            NUMBA_NUM_THREADS="2",
        ).split()

    runs = [run("default", 1), run("default", 2), run("workqueue", 2), run("default", 1)]
    assert [compiled for _, *compiled in runs] == [["1", "0"], ["0", "1"], ["0", "0"], ["0", "0"]]
    assert len({cost for cost, *_ in runs}) == 1


@pytest.fixture
def installed_copy(tmp_path):
    copy = tmp_path / "site" / "fastgd"
    shutil.copytree(ROOT / "fastgd", copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


def test_nowhere_to_write_a_cache(run_python, installed_copy):
    (installed_copy / "_kernels" / "__pycache__").touch()  # unlike permissions, this stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    printed = run_python(
        """
        import fastgd
        from fastgd._kernels.gradient import gradient_by_blocks

        print(fastgd.fit([1, 2], [3, 5]).coef, gradient_by_blocks.serial.stats.cache_path)
        """,
        PYTHONPATH=str(installed_copy.parent),
        **nowhere,
    )
    assert printed == "[2.] None"


def test_narrower_vectors_give_the_same_answer_and_fingerprint(run_python, tmp_path):
    source = """
        import numpy as np
        import fastgd

        for n, d, order in (70, 3, "C"), (60_001, 6, "C"), (9001, 37, "C"), (9001, 37, "F"):
            X = np.array(np.random.default_rng(0).integers(9, size=(n, d)), float, order=order)
            result = fastgd.fit(X, X[:, 0] ** 2)
            print(f"{result.cost:.10g}", result._provenance.fingerprint)
    """
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_NUM_THREADS": "1"}
    assert run_python(source, **plain) == run_python(source)


def test_importing_and_small_fits_start_nothing(run_python):
    assert run_python("""
        import multiprocessing, sys
        import fastgd
        from fastgd._cli import main

        print("numpy" in sys.modules)
        fastgd.fit([1, 2, 3], [2, 4, 7])

        heavy = {"pandas", "matplotlib", "sklearn", "dask", "tqdm"} & set(sys.modules)
        print(heavy, multiprocessing.get_start_method(allow_none=True))
    """).split() == ["False", "set()", "None"]  # fmt: skip


@pytest.mark.parametrize(
    ("hidden", "use", "extra"),
    [
        ("matplotlib", "fastgd.plot", "plot"),
        ("sklearn", "fastgd.sklearn", "sklearn"),
        ("pyarrow", "main(['fit', 'a.parquet'])", "parquet"),
        ("openpyxl", "main(['fit', 'a.xlsx'])", "excel"),
    ],
)
def test_a_missing_extra_is_named(run_python, hidden, use, extra):
    assert f"fastgd[{extra}]" in run_python(f"""
        import sys

        sys.modules[{hidden!r}], sys.stderr = None, sys.stdout
        import fastgd
        from fastgd._cli import main

        try:
            {use}
        except ImportError as error:
            print(error)
    """)  # fmt: skip
