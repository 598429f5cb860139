"""Nothing is lost in a long run: Ctrl-C and resuming."""

import _thread
import threading

import numpy as np
import pytest
import scipy.sparse

import fastgd
from tests.reference import assert_same_bits, regression, weights_of

X, y = regression(60, 2)
WEIGHT = np.linspace(0, 2, 60)


def schedule(steps):
    return 0.05 / (1 + steps)


RUNS = {
    "fused": {"learning_rate": 0.01, "engine": "fused"},
    "gram": {"learning_rate": 0.01, "engine": "gram", "standardize": True},
    "spectral": {"learning_rate": 0.01, "engine": "spectral", "init": [1, 2, 3]},
    "momentum": {"learning_rate": 0.01, "optimizer": "momentum", "engine": "fused"},
    "automatic rate": {"optimizer": "nesterov", "engine": "gram", "history": 7},
    "adam": {"learning_rate": 0.01, "optimizer": "adam", "l1": 0.1, "engine": "fused"},
    "schedule": {"learning_rate": schedule, "engine": "fused"},
    "batches": {"optimizer": "momentum", "batch_size": 7, "seed": 5},
    "huber": {"learning_rate": 0.01, "loss": "huber", "sample_weight": WEIGHT},
    "validation": {"learning_rate": 0.01, "validation": (X[:9], y[:9]), "engine": "fused"},
}


def again(options):
    """What a resumed run has to be given once more."""
    names = "sample_weight", "validation"
    return {name: value for name, value in options.items() if name in names or callable(value)}


@pytest.mark.parametrize("name", RUNS)
@pytest.mark.parametrize(("first", "total"), [(10, 20), (0, 5), (1501, 4000)])
def test_saved_and_resumed_equals_unbroken(name, first, total, tmp_path):
    options = RUNS[name]
    fastgd.fit(X, y, max_iter=first, tol=0, **options).save(tmp_path / "run.npz")
    resumed = fastgd.fit(
        X, y, resume=fastgd.load(tmp_path / "run.npz"), max_iter=total, **again(options)
    )
    assert_same_bits(resumed, fastgd.fit(X, y, max_iter=total, tol=0, **options))


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"l1": 1e-4}])
def test_self_tuning_resumes_exactly(options):
    cells = scipy.sparse.random(3000, 1500, density=0.01, format="csr", random_state=0)
    target = np.random.default_rng(0).standard_normal(3000)
    with pytest.warns(fastgd.ConvergenceWarning):
        begun = fastgd.fit(cells, target, max_iter=3, **options)
    resumed = fastgd.fit(cells, target, resume=begun, max_iter=10_000)
    assert_same_bits(resumed, fastgd.fit(cells, target, **options))


def test_resume_takes_the_same_numbers_in_any_layout():
    cells, target = regression(100_003, 3)
    cells = cells.astype(np.float32)
    begun = fastgd.fit(cells, target, learning_rate=0.1, max_iter=2, tol=0)
    assert fastgd.fit(np.asfortranarray(cells, float), target, resume=begun, max_iter=3).n_iter == 3


def test_a_short_run_resumed_for_very_long_changes_engine():
    begun = fastgd.fit(X, y, learning_rate=0.01, max_iter=10, tol=0)
    resumed = fastgd.fit(X, y, resume=begun, max_iter=1e12)
    assert (begun.engine, resumed.engine) == ("fused", "spectral")
    np.testing.assert_allclose(weights_of(resumed), weights_of(fastgd.fit(X, y)))


def test_resuming_past_step_tol_needs_it_changed():
    begun = fastgd.fit(X, y, learning_rate=0.01, step_tol=1e-3, engine="fused")
    assert fastgd.fit(X, y, resume=begun).n_iter == begun.n_iter
    assert fastgd.fit(X, y, resume=begun, step_tol=None).converged


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_array])
def test_other_data_is_refused(container):
    begun = fastgd.fit(container(X), y, learning_rate=0.01, max_iter=5, tol=0)
    nudged = X.copy()
    nudged[31, 1] = np.nextafter(nudged[31, 1], 9)
    for cells, target in (
        (nudged, y),
        (-X, y),
        (X[:, ::-1], y),
        (X, y[::-1]),
        (X[::-1], y[::-1]),
        (X[1:], y[1:]),
    ):
        with pytest.raises(ValueError, match="same data"):
            fastgd.fit(container(cells), target, resume=begun, max_iter=9)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("huber", {}, "had sample_weight"),
        ("huber", {"sample_weight": WEIGHT[::-1]}, "same data"),
        ("validation", {}, "had validation"),
        ("validation", {"validation": (X[:8], y[:8])}, "same validation"),
        ("schedule", {}, "had a schedule"),
        ("fused", {"validation": (X, y)}, "had no validation"),
        ("fused", {"learning_rate": 0.5}, "learning_rate cannot change"),
        ("fused", {"init": [0, 0, 0]}, "init cannot be combined"),
        ("fused", {"max_iter": 3}, "at step 5"),
    ],
)
def test_resume_refuses_another_experiment(name, given, message):
    begun = fastgd.fit(X, y, max_iter=5, tol=0, **RUNS[name])
    with pytest.raises(ValueError, match=message):
        fastgd.fit(X, y, resume=begun, **given)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("name", ["momentum", "gram", "batches", "validation"])
def test_ctrl_c_hands_back_a_run_that_resumes_exactly(name):
    options = RUNS[name] | {"tol": 0, "history": [1, 2, 1000]}
    fastgd.fit(X, y, max_iter=5, **options)  # compile first
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        fastgd.fit(X, y, max_iter=1e14, **options)
    stopped = caught.value.result
    assert stopped.status == "interrupted"
    assert stopped.cost == pytest.approx(np.mean((stopped.predict(X) - y) ** 2) / 2, rel=1e-12)
    total = stopped.n_iter + 10
    resumed = fastgd.fit(X, y, resume=stopped, max_iter=total, **again(options))
    assert_same_bits(resumed, fastgd.fit(X, y, max_iter=total, **options))
