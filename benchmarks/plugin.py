"""Which benchmarks pytest runs, and the tables that it ends with.

`pyproject.toml` loads this, because a `conftest.py` here could add its flag only for some paths.
"""

import textwrap
from pathlib import Path

import pytest

from benchmarks.formatting import aligned
from benchmarks.results import collect
from benchmarks.tables import sections

HERE = Path(__file__).parent
OVERVIEW = HERE / "test_overview.py"
WIDTH = 100
# Options of pytest-benchmark that act through its own tables, each with its default.
OWN_TABLE_OPTIONS = {
    "columns": None,
    "compare": None,
    "compare_fail": None,
    "cprofile": None,
    "group_by": "group",
    "histogram": None,
    "sort": "min",
    "verbose": None,
}
_measured = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.getgroup("benchmark").addoption(
        "--all-benchmarks",
        action="store_true",
        help="Run the whole benchmark suite, not the overview alone. Implies --benchmark-only.",
    )


def pytest_configure(config):
    if config.option.all_benchmarks:
        config.option.benchmark_only = True


def _is_benchmarking(config):
    return config.getoption("benchmark_only", False)


def _wants_only_the_overview(config):
    """`-k`, `-m` and the names of files choose from the whole suite. A folder chooses nothing."""
    option = config.option
    has_files = not all((config.invocation_params.dir / path).is_dir() for path in config.args)
    return not (option.all_benchmarks or option.keyword or option.markexpr or has_files)


def pytest_ignore_collect(collection_path, config):
    """What is not collected costs no imports, and prints no line of skips."""
    if not _is_benchmarking(config) or not collection_path.is_file():
        return None
    if _wants_only_the_overview(config):
        return collection_path != OVERVIEW or None
    return HERE not in collection_path.parents or None


def pytest_collection_modifyitems(config, items):
    if not _is_benchmarking(config):
        for item in items:
            if HERE in item.path.parents:
                item.add_marker(pytest.mark.skip(reason="benchmarks run with --benchmark-only"))


@pytest.hookimpl(tryfirst=True, optionalhook=True)
def pytest_benchmark_group_stats(config, benchmarks):
    """Keep this run's times. With no groups, pytest-benchmark prints no tables of its own."""
    config.stash[_measured] = [each for each in benchmarks if each["path"] is None]
    wants_own_tables = any(
        (config.getoption(f"benchmark_{name}") or None) != default
        for name, default in OWN_TABLE_OPTIONS.items()
    )
    return None if wants_own_tables else []


def report(tables):
    """The sections as text, each ending with its table or the summary under it."""
    parts = []
    for title, note, lines, summary in sections(tables):
        parts += [
            f"{title}\n{'=' * len(title)}",
            textwrap.fill(note, WIDTH),
            aligned(lines),
            summary,
        ]
    return "\n\n".join(filter(None, parts))


@pytest.hookimpl(
    wrapper=True, tryfirst=True
)  # the outermost, so as to write after pytest's summary
def pytest_sessionfinish(session):
    yield
    config = session.config
    terminal = config.pluginmanager.get_plugin("terminalreporter")
    if terminal is None or _measured not in config.stash:
        return
    passed = {each.nodeid for each in terminal.getreports("passed")}
    checked = [each for each in config.stash[_measured] if each["fullname"] in passed]
    if _wants_only_the_overview(config):
        terminal.write_line("\nThis is the overview. --all-benchmarks runs the whole suite.")
    terminal.write_line(
        "\n" + report(collect((each["extra_info"], each["min"]) for each in checked))
    )
