"""Whole processes: start-up, the command line and the demo's pictures."""

import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from benchmarks import problems

SMALL = "import numpy as np; X = np.random.default_rng(0).random((500, 2)); y = X @ [1, 2] + 3\n"
FASTGD = SMALL + "import fastgd; print(fastgd.fit(X, y).intercept)"
SKLEARN = "from sklearn.linear_model import LinearRegression\n"
SCRIPT = SKLEARN + (
    "import json, sys, pandas\n"
    "X = pandas.read_csv(sys.argv[1]); y = X.pop('y')\n"
    "print(json.dumps({'intercept': LinearRegression().fit(X, y).intercept_}))"
)
# A child's peak memory starts at its parent's, so a small process has to stand between.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


@pytest.mark.parametrize("name", ["fastgd", "scikit-learn"])
@pytest.mark.parametrize("case", ["warm cache", "first run ever"])
def test_start_up(timed, case, name):
    def run():
        if name != "fastgd":
            return python("-c", SMALL + SKLEARN + "print(LinearRegression().fit(X, y).intercept_)")
        with tempfile.TemporaryDirectory() as empty:
            return python(
                "-c", FASTGD, **({} if case == "warm cache" else {"NUMBA_CACHE_DIR": empty})
            )

    assert float(timed(run, "start-up", case, name)) == pytest.approx(3)


@pytest.fixture(scope="module")
def large_csv(tmp_path_factory):
    X, y = problems.dense(100_000, 10)
    path = tmp_path_factory.mktemp("table") / "large.csv"
    np.savetxt(path, np.column_stack([X, y]), "%.6f", ",")
    path.write_text(",".join([*"abcdefghij", "y\n"]) + path.read_text() * 19)
    yield path
    path.unlink()


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's units")
@pytest.mark.parametrize("name", ["fastgd fit", "read_csv + LinearRegression"])
def test_large_csv(timed, check, benchmark, large_csv, name):
    arguments = (
        ("-m", "fastgd", "fit", large_csv, "--json")
        if "fastgd" in name
        else ("-c", SCRIPT, large_csv)
    )
    printed = timed(lambda: python("-c", MEASURED, *arguments), "command line", "200 MB CSV", name)
    report, peak = printed.splitlines()
    benchmark.extra_info["memory"] = 1024 * int(peak)
    check(np.array(json.loads(report)["intercept"]), problems.least_squares(100_000, 10)[0], 1e-6)


def test_demo_pictures(timed, tmp_path):
    timed(
        lambda: python("-m", "fastgd", "demo", "--plot", tmp_path),
        "demo",
        "with all pictures",
        "demo",
    )
    assert len(list(tmp_path.iterdir())) == 14
