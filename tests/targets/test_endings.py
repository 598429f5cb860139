"""Warnings, divergence, Ctrl-C and resuming."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd import _driver
from tests.reference import assert_close, path_of
from tests.targets.several import several

X, Y = several(70, 6, 5)
FRAME = pd.DataFrame(Y, columns=list("pqrst"))
STEPS = {"learning_rate": 0.01, "tol": 0, "engine": "fused"}


def test_one_warning_names_the_targets():
    with pytest.warns(fastgd.ConvergenceWarning) as caught:
        fits = fastgd.fit(X, FRAME.assign(q=0.0), learning_rate=0.01, max_iter=5)
    (warning,) = caught
    assert warning.filename == __file__
    start = "targets 'p', 'r', 's', 't' did not converge. For target 'p', not converged after"
    assert str(warning.message).startswith(start)
    assert not fits.converged
    assert fits["q"].converged


def test_a_long_list_of_targets_is_cut_short():
    with pytest.warns(fastgd.ConvergenceWarning, match="6, 7 and 2 more did not converge"):
        fastgd.fit(X, np.hstack([Y, Y]), loss="huber", max_iter=1)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.parametrize("max_iter", [10, 5000])
def test_divergence_keeps_every_target(count, max_iter):
    y = FRAME.iloc[:, :count].assign(p=0.0)
    with pytest.raises(fastgd.DivergenceError, match=r"target 'q'.*largest stable rate") as caught:
        fastgd.fit(X, y, learning_rate=2, max_iter=max_iter, engine="fused")
    assert caught.value.result.status.tolist() == ["converged"] + ["diverged"] * (count - 1)


def test_a_start_that_overflows():
    init = np.zeros((5, 7))
    init[3] = 1e200
    with pytest.raises(fastgd.DivergenceError, match="for target 3, the cost overflows at init"):
        fastgd.fit(X, Y, init=init)


@pytest.mark.parametrize(
    "options", [STEPS, STEPS | {"optimizer": "adam"}, STEPS | {"engine": "spectral"}]
)
def test_resuming_equals_an_unbroken_run(options, tmp_path):
    fastgd.fit(X, FRAME, max_iter=10, **options).save(tmp_path / "run.npz")
    earlier, unbroken = fastgd.load(tmp_path / "run.npz"), fastgd.fit(X, Y, max_iter=25, **options)
    resumed = fastgd.fit(X, FRAME[list("tsrqp")], resume=earlier, max_iter=25)
    assert resumed.target_names == tuple("pqrst")
    for ours, expected in zip(resumed, unbroken, strict=True):
        assert_close(path_of(ours), path_of(expected), 1e-12)
    alone = fastgd.fit(X, Y[:, 2], resume=earlier["r"], max_iter=25)
    assert_close(path_of(alone), path_of(unbroken[2]), 1e-12)


def test_a_converged_fit_resumes_where_it_is():
    fits = fastgd.fit(X, Y)
    again = fastgd.fit(X, Y, resume=fits)
    assert again.converged
    assert_close(again.coef, fits.coef, 1e-13)
    assert fastgd.fit(X, Y[:, 1], resume=fits[1]).n_iter == 1


def test_resuming_needs_the_same_targets():
    fits = fastgd.fit(X, FRAME)
    for y, resume, message in [
        (FRAME.assign(s=1.0), fits, "for target 's', resume needs the same data"),
        (FRAME[["p", "q"]], fits, "y lacks the fitted column 'r'"),
        (Y[:, :2], fits, "y has 2 columns but the model has 5"),
        (Y[:, 0], fits, "y must have a column for each of the 5 targets"),
        (Y, fits[0], "resume is the Result of one target"),
        (Y[:, 1], fits[0], "resume needs the same data"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastgd.fit(X, y, resume=resume)


@pytest.mark.usefixtures("hears_ctrl_c")
@pytest.mark.parametrize("count", [3, 5])  # one by one, and in a cohort
def test_ctrl_c_can_be_resumed(count):
    y, options = Y[:, :count], STEPS | {"learning_rate": 1e-7, "history": [1, 2]}
    fastgd.fit(X, y, max_iter=5, **options)  # compile first
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        fastgd.fit(X, y, max_iter=1e14, **options)
    stopped = caught.value.result
    assert set(stopped.status) == {"interrupted"}
    assert "interrupted" in stopped.summary()
    total = int(stopped.n_iter.max()) + 3
    resumed = fastgd.fit(X, y, resume=stopped, max_iter=total)
    assert_close(resumed.coef, fastgd.fit(X, y, max_iter=total, **options).coef)


def test_ctrl_c_between_untuned_targets(monkeypatch, tmp_path):
    run = _driver.run

    def stop_at_the_third(plan, show):
        if plan.target_name == "r":
            raise KeyboardInterrupt
        return run(plan, show)

    unbroken, stopped = fastgd.fit(X, FRAME, loss="huber"), None
    with monkeypatch.context() as patch:
        patch.setattr(_driver, "run", stop_at_the_third)
        for _ in "new", "resumed":
            with pytest.raises(KeyboardInterrupt) as caught:
                fastgd.fit(X, FRAME, loss="huber", resume=stopped)
            stopped = caught.value.result
            assert stopped.status.tolist() == ["converged"] * 2 + ["interrupted"] * 3
    stopped.save(tmp_path / "run.npz")
    resumed = fastgd.fit(X, FRAME, resume=fastgd.load(tmp_path / "run.npz"))
    assert [each.huber_delta for each in resumed] == [each.huber_delta for each in unbroken]
    assert_close(resumed.coef, unbroken.coef)


def test_one_progress_bar_counts_all_targets(capsys):
    fastgd.fit(X, Y, max_iter=100, progress=True, **STEPS)
    assert "500/500" in capsys.readouterr().err
