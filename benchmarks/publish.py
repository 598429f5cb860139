"""Rewrite the published figures: `python -m benchmarks.publish [RESULTS.json]`."""

import importlib.metadata
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.formatting import duration, markdown, times
from benchmarks.results import Row, Tables, collect, known, ratio, span, speed
from benchmarks.tables import sections

ROOT = Path(__file__).parent.parent
WHOLE_SUITE = "pytest", "--benchmark-only", "--all-benchmarks"
PACKAGES = "numba numpy scipy pandas scikit-learn scikit-learn-intelex jax torch dask dask-glm"

# The headline's rows that span a table: the work, and what to call the rivals that took part.
_LOOPS = {"NumPy": "NumPy", "JAX": "JAX", "PyTorch": "PyTorch"}
_SOLVERS = {
    "NumPy": "NumPy's normal equations",
    "intelex": "scikit-learn-intelex",
    "Ridge cholesky": "scikit-learn",
}
SPANS = {
    "medium": ("Fused kernel: a step on 2 to 20 MB", _LOOPS),
    "large": ("Fused kernel: a step on 250 MB", _LOOPS),
    "seeds": ("`sweep`: 8 seeds × 8 rates of SGD", {"JAX": "JAX, `vmap` on all cores"}),
    "untuned": ("Untuned `fit(X, y)` on 200 MB", _SOLVERS),
    "targets": ("Untuned `fit(X, Y)`, 50 and 2,000 targets", _SOLVERS),
    "categories": (
        "Untuned `fit(frame, y)` with categories",
        {"NumPy": "NumPy's cross-tabs", "lsqr": "SciPy's lsqr"},
    ),
}


def headline(tables: Tables) -> str:
    (run,) = tables["job prospects"].values()

    def against(rival: str, engine: str) -> str:
        return times(speed(run, [f"fastgd {engine}"], [rival]))

    def spanning(name: str) -> list[str]:
        work, rivals = SPANS[name]
        rows = tables[name].values()
        *others, last = (rivals[who] for who in rivals if any(who in row for row in rows))
        fastest = f"The fastest of {', '.join(others)} and {last}" if others else last
        return [work, fastest, span(known(map(ratio, rows)))]

    steps = "2,500,000 steps on 500 × 2"
    lines = [
        ["Work", "Against", "Speed"],
        [f"Fused kernel: {steps}", "A lean NumPy loop", against("NumPy", "fused")],
        ["", "JAX, the whole loop jitted", against("JAX", "fused")],
        *map(spanning, ["medium", "large"]),
        [f"Shortcut `gram`: {steps}", "A lean NumPy loop", against("NumPy", "gram")],
        [f"Shortcut `spectral`: {steps}", "A lean NumPy loop", against("NumPy", "spectral")],
        *map(spanning, ["seeds", "untuned", "targets", "categories"]),
    ]
    return markdown(lines)


def manual(tables: Tables) -> str:
    return "\n\n".join(
        part
        for title, note, lines, summary in sections(tables)
        for part in (f"## {title}", note, markdown(lines), summary)
        if part
    )


def machine(results: dict[str, Any]) -> str:
    info = results["machine_info"]
    installed = {
        each.name.replace("_", "-"): each.version for each in importlib.metadata.distributions()
    }
    versions = ", ".join(
        f"{name} {installed[name]}" for name in PACKAGES.split() if name in installed
    )
    vectors = "AVX-512" if "avx512f" in info["cpu"].get("flags", ()) else "no AVX-512"
    return (
        f"{info['cpu']['brand_raw']}, {info['cpu']['count']} cores, {vectors}; {info['system']}; "
        f"Python {info['python_version']}; {versions}; Numba's `{info['threading_layer']}` threads."
    )


def chart(run: Row, path: Path) -> None:
    order = sorted(run, key=lambda who: run[who].seconds)
    shortcuts = [who for who in order if "fastgd" in who and who != "fastgd fused"]
    colours = [
        "C0" if who == "fastgd fused" else "lightblue" if who in shortcuts else "grey"
        for who in order
    ]
    ax = Figure(figsize=(6.4, 3.4), layout="constrained").add_subplot()
    labels = [f"{who} (shortcut)" if who in shortcuts else who for who in order]
    bars = ax.barh(labels, [run[who].seconds * 1e9 for who in order], color=colours, log=True)
    ax.bar_label(bars, [duration(run[who].seconds) for who in order], padding=3, fontsize="small")
    ax.set(xlabel="nanoseconds a step, job-prospects run", xmargin=0.15)
    ax.figure.savefig(path, dpi=100)


def fill(path: Path, **parts: str) -> None:
    text = path.read_text(encoding="utf-8")
    for name, content in parts.items():
        before, _, after = re.split(f"<!-- /?{name} -->", text)
        text = f"{before}<!-- {name} -->\n{content}\n<!-- /{name} -->{after}"
    path.write_text(text, encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1] if sys.argv[1:] else f"{folder}/results.json")
        if not sys.argv[1:]:
            command = [sys.executable, "-m", *WHOLE_SUITE, f"--benchmark-json={path}"]
            subprocess.run(command, cwd=ROOT, check=True)
        results = json.loads(path.read_text())
    tables = collect((each["extra_info"], each["stats"]["min"]) for each in results["benchmarks"])
    needed = "job prospects", *SPANS
    if missing := [name for name in needed if not known(map(ratio, tables.get(name, {}).values()))]:
        sys.exit(
            f"No ratios for {', '.join(missing)}. "
            f"Publishing needs the extra `rivals` and a run of `{' '.join(WHOLE_SUITE)}`."
        )
    fill(ROOT / "README.md", headline=headline(tables))
    fill(ROOT / "docs/benchmarks.md", machine=machine(results), tables=manual(tables))
    chart(*tables["job prospects"].values(), ROOT / "docs/images/benchmarks.png")


if __name__ == "__main__":
    main()
