"""Compiled code is the right code, whatever happens to the cache or during compilation."""

import functools
import os
import shutil
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

import fastgd
from fastgd._kernels import cache
from fastgd._kernels.jit import kernel, parallel_kernel
from tests.conftest import ROOT

POSIX = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals, links and limits")
INTEGERS = np.array([3, 4], np.int32)
FLOATS = np.array([0.5, 0.25], np.float32)
HIT, MISS = "hit", "miss"
DAY = 24 * 3600


def add(pair):
    return pair[0] + pair[1]


def call(compiled, *arguments):
    """What a kernel returns, and where its code came from."""
    value = compiled(*arguments)
    return value, HIT if compiled.stats.cache_hits else MISS


def add_anew(pair=INTEGERS):
    """A new dispatcher has nothing in memory, so it reads the cache as a new process would."""
    return call(kernel(add), pair)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache for the kernels of this file."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return Path(kernel(add).stats.cache_path)


@pytest.fixture
def entry(folder):
    """The file that holds `add` for integers."""
    assert add_anew() == (7, MISS)
    (path,) = folder.iterdir()
    return path


def flip_a_bit(path, position):
    contents = bytearray(path.read_bytes())
    contents[position] ^= 1
    path.write_bytes(contents)


def put_in_place(path, make):
    path.unlink()
    make(path)


DAMAGE = {
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "foreign": lambda path: path.write_text("not a build\n" * 100),
    "bit in the checksum": lambda path: flip_a_bit(path, 0),
    "bit in the object code": lambda path: flip_a_bit(path, 1000),
    "directory": lambda path: put_in_place(path, Path.mkdir),
    "folder gone": lambda path: shutil.rmtree(path.parent.parent),
}
if os.name == "posix":
    DAMAGE["pipe"] = lambda path: put_in_place(path, os.mkfifo)
    DAMAGE["link to itself"] = lambda path: put_in_place(path, path.symlink_to)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_a_miss_and_heals(entry, damage):
    compiled = kernel(add)
    DAMAGE[damage](entry)
    assert call(compiled, INTEGERS) == (7, MISS)
    assert add_anew() == (7, HIT)


def test_an_unreadable_entry_is_a_miss(entry, monkeypatch):
    def refuse(path):  # permissions would not stop root
        raise PermissionError(path)

    monkeypatch.setattr(Path, "read_bytes", refuse)
    assert add_anew() == (7, MISS)


def test_the_code_for_another_type_is_never_run(entry, folder):
    assert add_anew(FLOATS) == (0.75, MISS)
    (other,) = set(folder.iterdir()) - {entry}
    shutil.copy(other, entry)
    assert add_anew() == (7, MISS)


def test_a_directory_with_files_in_an_entrys_place_is_left_alone(entry):
    put_in_place(entry, Path.mkdir)
    (entry / "notes").touch()
    assert add_anew() == (7, MISS)
    assert (entry / "notes").exists()


def test_a_folder_that_turns_into_a_file(folder):
    compiled = kernel(add)
    folder.rmdir()
    folder.touch()
    assert call(compiled, INTEGERS) == (7, MISS)


@POSIX
def test_a_full_disk_leaves_no_file(folder):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        outcome = add_anew()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert outcome == (7, MISS)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (cache, "_VERSIONS", ("another",)),
        (numba.config, "BOUNDSCHECK", 1),
        (numba.config, "OPT", type(numba.config.OPT)(1)),
        (numba.config, "LOOP_VECTORIZE", 0),
        (numba.core.codegen.JITCPUCodegen, "magic_tuple", lambda _: ("another", "processor", "")),
    ],
)
def test_code_built_under_other_conditions_is_not_used(entry, monkeypatch, owner, name, value):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, value)
        assert add_anew() == (7, MISS)
    assert add_anew() == (7, HIT)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [(cache, "_source_digest", lambda: "edited"), (numba.config, "BOUNDSCHECK", 1)],
)
def test_nothing_is_saved_after_a_change_since_import(folder, monkeypatch, owner, name, value):
    monkeypatch.setattr(owner, name, value)
    assert add_anew() == (7, MISS)
    assert list(folder.iterdir()) == []


def test_tuples_of_one_name_with_other_fields_have_their_own_code(folder):
    def first_field(pair):
        return pair.a

    forwards = NamedTuple("Pair", [("a", int), ("b", int)])  # noqa: UP014
    backwards = NamedTuple("Pair", [("b", int), ("a", int)])  # noqa: UP014
    assert call(kernel(first_field), forwards(a=1, b=2)) == (1, MISS)
    assert call(kernel(first_field), backwards(a=1, b=2)) == (1, MISS)
    assert len(list(folder.iterdir())) == 2


def double(x):
    for i in numba.prange(len(x)):
        x[i] *= 2


def test_twins_have_their_own_code(folder):
    x = np.ones(4)
    assert [call(twin, x)[1] for twin in parallel_kernel(double)] == [MISS, MISS]
    assert [call(twin, x)[1] for twin in parallel_kernel(double)] == [HIT, HIT]
    assert x.tolist() == [16] * 4


def test_threads_that_race_to_compile(folder):
    pairs = [np.array([3, 4], kind) for kind in ("i4", "f4", "i8", "f8")] * 2
    with ThreadPoolExecutor(len(pairs)) as pool:
        assert list(pool.map(kernel(add), pairs)) == [7] * len(pairs)
    assert [add_anew(pair) for pair in pairs] == [(7, HIT)] * len(pairs)


@pytest.fixture
def run_tiny(run_python, tmp_path):
    """Run a script that can import small kernels from `tiny`, with a cache of its own."""
    module = """
        from fastgd._kernels.jit import kernel, shared_kernel

        @kernel
        def add(pair):
            return pair[0] + pair[1]

        def times(factor):
            @shared_kernel
            def multiply(x):
                return factor * x

            return multiply
    """
    (tmp_path / "tiny.py").write_text(textwrap.dedent(module))
    return functools.partial(run_python, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


def test_processes_that_race_to_save(run_tiny):
    assert run_tiny("""
        import multiprocessing
        import numpy as np
        from fastgd._kernels import cache
        from tiny import add

        PAIRS = [np.array([3, 4], kind) for kind in ("i4", "f4", "i8")]

        def race(pair, barrier):
            write = cache._write
            cache._write = lambda *arguments: (barrier.wait(120), write(*arguments))
            add(pair)

        if __name__ == "__main__":
            barrier = multiprocessing.Barrier(len(PAIRS))
            racers = [multiprocessing.Process(target=race, args=(pair, barrier)) for pair in PAIRS]
            for racer in racers:
                racer.start()
            for racer in racers:
                racer.join()
            print([add(pair) for pair in PAIRS], len(add.stats.cache_hits))
    """) == "[7, 7.0, 7] 3"  # fmt: skip


def test_closures_cached_by_two_processes_keep_their_own_symbols(run_tiny):
    for factor in 2, 3:
        run_tiny(f"import tiny; tiny.times({factor})(1)")
    assert run_tiny("""
        from tiny import kernel, times

        double, triple = times(2), times(3)

        @kernel
        def both(x):
            return double(x), triple(x)

        print(both(10), len(double.stats.cache_hits), len(triple.stats.cache_hits))
    """) == "(20, 30) 1 1"  # fmt: skip


OLD = f"add-{'0' * 12}-{'0' * 32}.fastgd"
RELEASED = [f"loop.descend_9d2fdcb87c13-115.py311{end}" for end in (".nbi", ".1.nbc")]
UNFINISHED = ".0123456789abcdef.fastgd"
FOREIGN = ["loop.cpython-311.pyc", "other.function-12.py311.nbi", "notes.txt"]


def test_old_files_in_a_shared_folder_go_after_a_week(entry, folder):
    def left_after_a_save(days, pair):
        then = time.time() - days * DAY
        for name in names:
            (folder / name).touch()
            os.utime(folder / name, (then, then))
        add_anew(pair)
        return [name for name in names if (folder / name).exists()]

    names = [OLD, *RELEASED, UNFINISHED, *FOREIGN, entry.name]
    assert left_after_a_save(6, FLOATS) == names
    assert left_after_a_save(8, np.ones(2)) == [*FOREIGN, entry.name]


def test_an_edit_in_a_subfolder_is_compiled_and_old_files_go(run_python, tmp_path):
    site = tmp_path / "site"
    shutil.copytree(ROOT / "fastgd", site / "fastgd", ignore=shutil.ignore_patterns("__pycache__"))
    kernels = site / "fastgd" / "_kernels"
    folder = kernels / "__pycache__"
    (kernels / "extra").mkdir()
    (kernels / "caller.py").write_text(
        "from fastgd._kernels.extra.callee import NUMBER\n"
        "from fastgd._kernels.jit import kernel\n"
        "@kernel\n"
        "def number(): return NUMBER\n"
    )

    def number_after_edit(number):
        (kernels / "extra" / "callee.py").write_text(f"NUMBER = {number}\n")
        source = "from fastgd._kernels.caller import number; print(number())"
        return run_python(source, PYTHONPATH=str(site), NUMBA_CACHE_DIR="")

    assert number_after_edit(1) == "1"
    (first,) = folder.glob("*.fastgd")
    for name in *RELEASED, UNFINISHED, "notes.txt":
        (folder / name).touch()
    assert number_after_edit(22) == "22"
    names = [first.name, *RELEASED, UNFINISHED, "notes.txt"]
    assert [name for name in names if (folder / name).exists()] == [UNFINISHED, "notes.txt"]


def test_a_second_process_compiles_nothing(run_python):
    source = """
        import fastgd
        from numba.core import event

        with event.install_recorder("numba:compile") as compilations:
            fastgd.fit([1, 2, 3], [3, 5, 7])
        print(len(compilations.buffer))
    """
    run_python(source)
    assert run_python(source) == "0"


# Sends a real SIGINT at the first call of a function, given by the end of its file and its name.
INTERRUPT = """
        import multiprocessing, os, signal, sys

        def interrupt_in(file, function):
            def watch(frame, event, _):
                code = frame.f_code
                if code.co_name == function and code.co_filename.endswith(file):
                    sys.settrace(None)
                    signal.raise_signal(signal.SIGINT)

            sys.settrace(watch)

        signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@POSIX
@pytest.mark.parametrize(
    "moment",
    [
        ("numpy/exceptions.py", "<module>"),
        ("numba/core/typing/context.py", "<module>"),
        ("numba/core/codegen.py", "_object_getbuffer_hook"),
        ("numba/np/ufunc/parallel.py", "_load_threading_functions"),
    ],
    ids=":".join,
)
def test_ctrl_c_in_the_first_fit(run_python, moment):
    assert run_python(INTERRUPT + f"""
        def slope():
            from fastgd import fit  # first, so that it is fastgd that imports NumPy
            import numpy as np

            X = np.random.default_rng(0).standard_normal((9001, 37))  # starts the threads
            return fit(X, X[:, 0]).coef[:1].round(9)

        interrupt_in{moment}
        try:
            slope()
        except KeyboardInterrupt:
            print(slope(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
            print(multiprocessing.get_start_method(allow_none=True))
    """).split() == ["[1.]", "True", "None"]  # fmt: skip


@POSIX
@pytest.mark.parametrize(
    ("library", "file", "use"),
    [
        ("sklearn", "numba/core/typing/context.py", "import fastgd.sklearn"),
        ("matplotlib", "matplotlib/ticker.py", "import fastgd.plot"),
        ("pandas", "pandas/core/frame.py", "assert main(['fit', 'table.csv']) == 0"),
    ],
)
def test_ctrl_c_waits_for_an_import(run_python, tmp_path, library, file, use):
    pytest.importorskip(library)
    (tmp_path / "table.csv").write_text("x,y\n1,3\n2,5\n3,8\n")
    assert run_python(INTERRUPT + f"""
        from fastgd._cli import main

        interrupt_in({file!r}, "<module>")
        try:
            {use}
        except (KeyboardInterrupt, AssertionError):
            {use}
            print("usable")
    """).endswith("usable")  # fmt: skip


@POSIX
@pytest.mark.parametrize(
    "moment",
    [
        ("numba/core/typing/context.py", "insert_function"),  # loading a registry
        ("numba/core/base.py", "insert_func_defn"),
        ("numba/core/codegen.py", "_object_compiled_hook"),  # a callback from LLVM
    ],
    ids=":".join,
)
def test_ctrl_c_waits_for_the_first_compilation(run_tiny, moment):
    assert run_tiny(INTERRUPT + f"""
        from tiny import add

        interrupt_in{moment}
        try:
            add((3, 4))
        except KeyboardInterrupt:
            print(len(add.overloads), add((3, 4)), add((0.5, 0.25)))
    """) == "1 7 0.75"  # fmt: skip


@POSIX
def test_the_hosts_own_handlers_are_kept(run_tiny):
    printed = run_tiny(INTERRUPT + """
        import asyncio, faulthandler
        from tiny import add

        def add_interrupted(pair):
            interrupt_in("numba/core/codegen.py", "_object_compiled_hook")
            print(add(pair))

        signal.signal(signal.SIGINT, signal.SIG_IGN)
        add_interrupted((1, 2))

        signal.signal(signal.SIGINT, lambda *_: print("builds", len(add.overloads)))
        add_interrupted((1.0, 3.0))

        async def in_a_loop():
            asyncio.get_running_loop().add_signal_handler(signal.SIGINT, print, "loop")
            add_interrupted((1, 4.0))
            await asyncio.sleep(0.01)

        asyncio.run(in_a_loop())

        signal.signal(signal.SIGINT, lambda *_: print("python"))
        with open("native", "w") as file:
            faulthandler.register(signal.SIGINT, file, chain=True)  # a handler in C
            add((1.0, 5))
            signal.raise_signal(signal.SIGINT)
        print(os.path.getsize("native") > 0)
    """)  # fmt: skip
    assert printed.splitlines() == ["3", "builds 2", "4.0", "5.0", "loop", "python", "True"]


def test_with_the_compiler_disabled(run_python, tmp_path):
    fastgd.fit([1, 2, 3], [3, 5, 7]).save(tmp_path / "model.npz")
    (tmp_path / "table.csv").write_text("x,y\n1,3\n2,5\n3,8\n")
    printed = run_python(
        """
        import sys
        import scipy.sparse
        import fastgd
        from fastgd._cli import main

        sys.stderr = sys.stdout
        model = fastgd.load("model.npz")
        print(model.predict([4]), model.predict(scipy.sparse.csr_array([[5.0]])))
        print("converged" in model.summary())
        try:
            fastgd.fit([1, 2, 3], [3, 5, 7])
        except ValueError as error:
            print(error)
        print(main(["fit", "table.csv"]))
        """,
        NUMBA_DISABLE_JIT="1",
    )
    message = "fastgd needs Numba's compiler for this: unset NUMBA_DISABLE_JIT"
    assert printed.splitlines() == ["[9.] [11.]", "True", message, f"fastgd: error: {message}", "1"]
