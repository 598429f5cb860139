"""The title and the note of each table, in the order that they are printed and published."""

ACCURACY = 1e-7  # a least-squares rival with a larger relative error did other work
LSQR_ITERATIONS = 60  # more would take longer than Cholesky, so could not make lsqr the fastest

SECTIONS = {
    "overview": (
        "fastgd's fused kernel beside the naive loop and NumPy: time a step",
        "A step is one update of the weights from all rows, and every answer is checked. "
        "`vs` is how many times as fast fastgd is. The naive loop runs in plain Python, and "
        "compiled by Numba; on large data Python's time is scaled up from the first rows. "
        "Data is rows × columns, in C or Fortran (F) order.",
    ),
    "job prospects": (
        "The job-prospects run",
        "500 × 2 with an intercept. fastgd takes all 2,500,000 steps, with its default history. "
        "Only `fused` does the same work as the rivals; the other engines are shortcuts.",
    ),
    "four lanes": (
        "The job-prospects run without AVX-512",
        "A step. fastgd is compiled for Haswell, with vectors of 4 lanes (AVX2 and FMA). "
        "NumPy uses all that the processor has.",
    ),
    "weather": (
        "The weather example",
        "All 58 steps on arrays, as a whole call of `fit`. NumPy has the same rule for stopping.",
    ),
    "small": ("The fused kernel on small data", "A step, out of 20,000."),
    "medium": (
        "The fused kernel on 2 to 20 MB",
        "A step, out of 300 through `fit`. NumPy gets a free copy in whichever order suits it.",
    ),
    "large": (
        "The fused kernel on 250 MB",
        "A step. fastgd takes 40, and its time includes the column statistics and the final cost. "
        "All read the data in its own order. "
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
        "About 200 MB. Correlated columns have 0.9 between neighbours, and means between -1 and 1. "
        "A common factor adds half of the first column to each. NumPy solves the normal equations "
        "by Cholesky, from `X.T @ X` whole or in row blocks on a thread each. `intelex` is "
        "scikit-learn-intelex's `LinearRegression`. A time in brackets does not count: its weights "
        f"are off by more than {ACCURACY:g}, within {LSQR_ITERATIONS} iterations for lsqr.",
    ),
    "untuned, hard": (
        "Untuned fits on hard data",
        "Brackets mean the same. With fewer rows than columns the answer is the one of least norm, "
        "which NumPy finds from `X @ X.T`, and intelex does not find.",
    ),
    "targets": (
        "Several targets",
        "One untuned fit of all targets, on correlated columns. NumPy multiplies by the inverse of "
        "`X.T @ X`, which is its fastest way here. lsqr would take one target at a time.",
    ),
    "categories": (
        "Untuned fits with categories",
        "Rows × numeric columns, the levels of each category, and the size of the pandas frame; "
        "then the time and the peak extra memory. NumPy counts pairs of levels and takes the Schur "
        "complement of the widest category. Where that is too large, SciPy's lsqr takes the scaled "
        "one-hot matrix. Both get their input ready made, and fastgd gets the frame.",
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
