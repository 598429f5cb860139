"""Rewrite the published figures: `python -m benchmarks.publish [RESULTS.json]`."""

import importlib.metadata
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
ACCURACY = 1e-7  # a least-squares rival with a larger relative error did other work
LIMIT = "reading once"
PACKAGES = "numba numpy scipy pandas scikit-learn jax torch glum dask dask-glm"

SECTIONS = {
    "job prospects": (
        "The job-prospects run",
        "500 × 2 with an intercept. fastgd takes all 2,500,000 steps, with its default history. "
        "Only `fused` does the same work as the rivals; the other engines are shortcuts.",
    ),
    "small": ("The fused kernel on small data", "A step, out of 20,000."),
    "large": (
        "The fused kernel on 250 MB",
        "A step. fastgd takes 40, and its time includes the column statistics and the final cost. "
        "Rivals add float32 up in float32, and fastgd in float64. "
        "The last column is fastgd's speed as a share of reading the data once on all cores.",
    ),
    "step count": ("Any number of steps", "The job-prospects run on the `auto` engine."),
    "sweep": (
        "A sweep of 100 rates",
        "2,500,000 steps each, with a `Result` built for each, against single fits.",
    ),
    "seeds": (
        "8 seeds × 8 rates",
        "Through `sweep`, with its default history and its array of costs. JAX runs `vmap` over "
        "`scan` on a device for each core, records nothing, and gets its rows ready drawn.",
    ),
    "map": (
        "32 rates × 32 momenta",
        "10,000 steps on 500 × 20, where the highest rates diverge. JAX steps on the Gram "
        "matrix, as `gram` does on the compressed rows; `spectral` is the closed form, a shortcut.",
    ),
    "huber sweep": ("64 runs on Huber's loss", "8 rates × 8 thresholds, 30 steps each."),
    "averaged": (
        "Tail-averaged SGD",
        "A million steps at batch size 1, averaged over the second half, with the default history.",
    ),
    "engines": ("The choice of engine", "`auto` against each forced engine."),
    "progress": ("The progress bar", "2,500,000 fused steps."),
    "untuned": (
        "Untuned fits",
        "Correlated columns have 0.9 between neighbours. A time in brackets does not count: "
        f"its weights are off by more than {ACCURACY:g}, within 60 iterations for lsqr. "
        "The slowest solvers skip most shapes with many columns.",
    ),
    "untuned, small": ("Untuned fits on small data", ""),
    "sparse step": ("A sparse step", "Against SciPy's two products."),
    "sparse fit": ("A sparse fit", "Ridge with `alpha=10`."),
    "dask": ("Dask", "The local threaded scheduler, with the chunks in memory."),
    "scaling": ("Ten times the rows", "An untuned fit of 20 columns, and its peak extra memory."),
    "batches": ("Mini-batches and Adam", "A step."),
    "huber": ("Huber loss", "10% outliers; the same cost on both sides."),
    "l1": ("L1", ""),
    "start-up": ("Start-up", "A whole process that imports the library and fits 500 × 2."),
    "command line": ("The command line", "A whole process, and its peak memory."),
    "demo": ("The demo", "A whole process."),
}


class Cell(NamedTuple):
    seconds: float
    counts: bool
    memory: int | None


Row = dict[str, Cell]
Tables = dict[str, dict[str, Row]]


def collect(results: dict[str, Any]) -> Tables:
    tables: Tables = defaultdict(lambda: defaultdict(dict))
    for benchmark in results["benchmarks"]:
        info = benchmark["extra_info"]
        counts = info["table"] != "untuned" or info["error"] <= ACCURACY
        cell = Cell(benchmark["stats"]["min"] / info["units"], counts, info.get("memory"))
        tables[info["table"]][info["case"]][info["contestant"]] = cell
    return tables


def ours(row: Row) -> float:
    return next(cell.seconds for name, cell in row.items() if name.startswith("fastgd"))


def ratio(row: Row) -> float:
    rivals = (cell for name, cell in row.items() if "fastgd" not in name and name != LIMIT)
    return min(cell.seconds for cell in rivals if cell.counts) / ours(row)


def figure(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def times(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.10g}x" if value >= 3 else f"{value:.2f}x"


def duration(seconds: float) -> str:
    units = (1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")
    size, unit = next((each for each in units if seconds >= each[0]), units[-1])
    return f"{figure(seconds / size)} {unit}"


def shown(cell: Cell | None) -> str:
    if cell is None:
        return ""
    text = duration(cell.seconds) + (f", {figure(cell.memory / 1e6)} MB" if cell.memory else "")
    return text if cell.counts else f"({text})"


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def table(name: str, cases: dict[str, Row]) -> str:
    if name == "job prospects":
        (row,) = cases.values()
        lines = [
            [who, shown(cell), times(row["NumPy"].seconds / cell.seconds)]
            for who, cell in row.items()
        ]
        return markdown(["Contestant", "A step", "Speed against NumPy"], lines)
    names = sorted(
        dict.fromkeys(who for row in cases.values() for who in row),
        key=lambda who: "fastgd" not in who,
    )
    columns = {who: [shown(row.get(who)) for row in cases.values()] for who in names}
    if "fastgd" in names[0]:
        columns["Ratio"] = [times(ratio(row)) for row in cases.values()]
    if LIMIT in names:
        columns["Of the limit"] = [
            f"{row[LIMIT].seconds / ours(row):.0%}" for row in cases.values()
        ]
    return markdown(
        ["Case", *columns], [list(line) for line in zip(cases, *columns.values(), strict=True)]
    )


def headline(tables: Tables) -> str:
    (run,) = tables["job prospects"].values()

    def against(rival: str, engine: str) -> str:
        return times(run[rival].seconds / run[f"fastgd {engine}"].seconds)

    def span(name: str) -> str:
        ratios = [ratio(row) for row in tables[name].values()]
        mean = statistics.geometric_mean(ratios)
        return f"{times(min(ratios))} to {times(max(ratios))}, geometric mean {times(mean)}"

    steps = "2,500,000 steps on 500 × 2"
    rows = [
        [f"Fused kernel: {steps}", "A lean NumPy loop", against("NumPy", "fused")],
        *[["", "JAX, the whole loop jitted", against("JAX", "fused")] for _ in {"JAX"} & {*run}],
        ["Fused kernel: a step on 250 MB", "The fastest of NumPy, JAX and PyTorch", span("large")],
        [f"Shortcut `gram`: {steps}", "A lean NumPy loop", against("NumPy", "gram")],
        [f"Shortcut `spectral`: {steps}", "A lean NumPy loop", against("NumPy", "spectral")],
        ["`sweep`: 8 seeds × 8 rates of SGD", "JAX, `vmap` on all cores", span("seeds")],
        ["Untuned `fit(X, y)` on large data", "The fastest accurate solver", span("untuned")],
    ]
    return markdown(["Work", "Against", "Speed"], rows)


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
        f"Python {info['python_version']}; {versions}."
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
            command = [sys.executable, "-m", "pytest", "--benchmark-only", "--benchmark-json", path]
            subprocess.run(command, cwd=ROOT, check=True)
        results = json.loads(path.read_text())
    tables = collect(results)
    sections = [
        "\n\n".join(filter(None, [f"## {title}", note, table(name, tables[name])]))
        for name, (title, note) in SECTIONS.items()
    ]
    fill(ROOT / "docs/benchmarks.md", machine=machine(results), tables="\n\n".join(sections))
    fill(ROOT / "README.md", headline=headline(tables))
    chart(*tables["job prospects"].values(), ROOT / "docs/images/benchmarks.png")


if __name__ == "__main__":
    main()
