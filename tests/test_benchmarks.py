"""Which benchmarks each command selects, and how their times become tables. Nothing is timed."""

import subprocess
import sys

import pytest

from benchmarks.formatting import markdown
from benchmarks.plugin import WIDTH, report
from benchmarks.results import LIMIT, collect
from benchmarks.tables import sections
from tests.conftest import ROOT

OVERVIEW = "benchmarks/test_overview.py"
UNTUNED = "benchmarks/test_untuned.py"
EVERY_FILE = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("benchmarks/test_*.py")}


def python(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, text=True)


@pytest.mark.parametrize(
    ("arguments", "files"),
    [
        ("--benchmark-only", {OVERVIEW}),
        ("--benchmark-only benchmarks", {OVERVIEW}),
        ("--benchmark-only --all-benchmarks", EVERY_FILE),
        ("--benchmark-only -k several_targets", {UNTUNED}),
        (f"--benchmark-only {UNTUNED}::test_small", {UNTUNED}),
        ("--all-benchmarks tests/test_progress.py", {"tests/test_progress.py"}),
    ],
)
def test_selection(arguments, files):
    listed = python("-m", "pytest", "--collect-only", "-q", *arguments.split())
    assert {line.partition("::")[0] for line in listed.splitlines() if "::" in line} == files


def test_scaling_needs_no_extras():
    loaded = python("-c", "import sys, benchmarks.scaling; print(*sys.modules)").split()
    assert not {"pytest", "matplotlib", "sklearn", "threadpoolctl"} & set(loaded)


def tables_of(table, cases, inaccurate=()):
    """From the seconds that ten steps took, by case and contestant."""
    common = {"table": table, "units": 10}
    return collect(
        (common | {"case": case, "contestant": who, "accurate": who not in inaccurate}, seconds)
        for case, row in cases.items()
        for who, seconds in row.items()
    )


def test_the_overview_ends_with_the_fused_kernels_ratios():
    row = {"fastgd gram": 1e-7, "fastgd fused": 1e-6, "NumPy": 3e-5, "Python loops": 2e-3}
    lines = report(tables_of("overview", {"312,500 × 100, C, 250 MB": row})).splitlines()
    assert lines[-1].split()[-8:] == ["200", "µs", "3", "µs", "100", "ns", "2,000x", "30x"]
    assert max(map(len, lines)) <= WIDTH


def test_ratios_are_against_the_fastest_accurate_rival():
    cases = {
        "narrow": {"NumPy": 40, "JAX": 80, "wrong": 1, LIMIT: 5, "fastgd": 10},
        "wide": {"NumPy": 30, "JAX": 10, LIMIT: 2, "fastgd": 10},
        "alone": {"fastgd": 10},
    }
    (section,) = sections(tables_of("large", cases, inaccurate={"wrong"}))
    assert markdown(section.lines).splitlines() == [
        "| Case | fastgd | NumPy | JAX | wrong | reading once | Ratio | Of the limit |",
        "| --- | --- | --- | --- | --- | --- | --- | --- |",
        "| narrow | 1 s | 4 s | 8 s | (100 ms) | 500 ms | 4x | 50% |",
        "| wide | 1 s | 3 s | 1 s |  | 200 ms | 1.00x | 20% |",
        "| alone | 1 s |  |  |  |  |  |  |",
    ]
    assert section.summary == (
        "Ratio: 1.00x to 4x, geometric mean 2.00x. Of the limit: 20% to 50%, geometric mean 32%."
    )
