"""The docs' examples, the docstrings, and the direction of imports."""

import ast
import doctest
import graphlib
import inspect
import re

import matplotlib
import pytest
from matplotlib import pyplot

import fastgd
from fastgd._cli.arguments import FIT_OPTIONS
from fastgd._options import OPTIONS
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = [
    "__main__",
    "_cli",
    "plot sklearn datasets",
    "_fit _sweep _curvature",
    "_targets",
    "_multi_result",
    "_sweeps",
    "_driver",
    "_diagnostics",
    "_plan _trend",
    "_inputs",
    "_result",
    "_storage _summary _inference",
    "_run _inverses",
    "_solvers _migration",
    "_recording _rank",
    "_objective _prediction",
    "_data",
    "_linalg",
    "_kernels _archive _options",
    "_cost_model _history _provenance _checks _status _files _progress _extras _text",
    "_interrupts",
]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["fit", "sweep", "curvature"])
def test_docstring_examples(name):
    (example,) = doctest.DocTestFinder().find(getattr(fastgd, name), globs=vars(fastgd).copy())
    outcome = doctest.DocTestRunner().run(example)
    assert (outcome.failed, outcome.attempted > 0) == (0, True)


def test_every_public_name_has_a_docstring():
    for module in fastgd, fastgd.plot, fastgd.datasets, fastgd.sklearn:
        for name in module.__all__:
            public = getattr(module, name)
            members = vars(public).items() if inspect.isclass(public) else ()
            routines = [
                member
                for key, member in members
                if key[0] != "_" and (inspect.isfunction(member) or isinstance(member, property))
            ]
            assert all(each.__doc__ for each in (public, *routines)), name


def test_every_option_reaches_every_interface():
    manual = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    for name in OPTIONS:
        assert f"`{name}`" in manual
        assert name in fastgd.fit.__doc__
    defaults = {name: option.default for name, option in FIT_OPTIONS.items()}
    assert fastgd.sklearn.GDRegressor().get_params() == defaults | {
        "progress": False,
        "categories": None,
    }
    assert set(OPTIONS) - set(FIT_OPTIONS) == {
        "resume",
        "sample_weight",
        "categories",
        "validation",
    }


def imports():
    """For each module, the project's modules that it imports, wherever in the file."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "fastgd").rglob("*.py")
    }
    del paths["fastgd"]  # the list of public names
    for module, path in paths.items():
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        found = {
            full if (full := f"{node.module}.{alias.name}") in paths else node.module
            for node in nodes
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        yield module, found & set(paths)


def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    graph = dict(imports())
    for module, imported in graph.items():
        own = module.split(".")[1]
        for other in {name.split(".")[1] for name in imported} - {own}:
            assert depth[other] > depth[own], f"{module} imports {other}"
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(graph)  # or CycleError
