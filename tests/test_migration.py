"""What version 0.1.0 saved still loads whole, and resumes as it did there.

These tests use the public interface alone, so that they hold whatever the internals become.
"""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastgd
from tests.fixtures.format1 import CASES, FOLDER, RECORD, history_of, outcome, read, shown
from tests.reference import assert_close, assert_same_bits, path_of, weights_of

# scikit-learn warns of any estimator that another of its versions pickled.
pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")

RELEASED = json.loads(RECORD.read_bytes())
UNTUNED = [name for name, case in CASES.items() if case.is_untuned]
TUNED = [name for name in CASES if name not in UNTUNED]
ROUNDING = 1e-10  # other processors add in another order


def stored_history(name):
    """The arrays of a fixture's history, read without fastgd."""
    if "history" in RELEASED[name]:
        return {key: np.array(rows) for key, rows in RELEASED[name]["history"].items()}
    with np.load(FOLDER / name) as file:
        return {key: file[key] for key in file if key.startswith("history_")}


def bits(arrays):
    return {key: (array.dtype.kind, array.shape, array.tobytes()) for key, array in arrays.items()}


def assert_is_whole(result, name):
    assert isinstance(result, fastgd.Result)
    assert isinstance(result.status, fastgd.Status)
    stored = stored_history(name)
    assert bits(history_of(result)) == bits(stored)
    assert result.coef.tobytes() == stored["history_coef"][-1].tobytes()
    now, released = shown(result), dict(RELEASED[name]["shown"])
    if CASES[name].is_untuned:  # the rest of its report has fewer digits now
        now["summary"], released["summary"] = now["summary"][:5], released["summary"][:5]
    assert now == released
    assert isinstance(result.feature_names, tuple | None)
    assert result.history.feature_names == result.feature_names


def assert_same_steps(actual, expected, steps):
    """Each step is judged by its own size, since those of a diverged run dwarf each other."""
    rows, wanted = (np.isin(each.history.iteration, steps) for each in (actual, expected))
    assert rows.sum() == wanted.sum() == len(steps)
    for found, weights in zip(path_of(actual)[rows], path_of(expected)[wanted], strict=True):
        assert_close(found, weights, ROUNDING)
    assert history_of(actual).keys() == history_of(expected).keys()
    for key in {"history_cost", "history_validation_cost"} & history_of(expected).keys():
        assert_allclose(history_of(actual)[key][rows], history_of(expected)[key][wanted], ROUNDING)


def assert_same_facts(actual, expected):
    for member in "status", "engine", "n_rows", "feature_names", "target_name":
        assert getattr(actual, member) == getattr(expected, member)
    for member in "rmse", "r2":
        assert getattr(actual, member) == pytest.approx(getattr(expected, member), rel=1e-8)


def test_every_file_is_a_case():
    assert {path.name for path in FOLDER.iterdir()} == {*CASES, RECORD.name}
    assert set(RELEASED) == set(CASES)
    assert {case.status for case in CASES.values()} == set(fastgd.Status)


@pytest.mark.parametrize("name", CASES)
def test_it_loads_whole(name):
    saved, (X, _) = read(name), CASES[name].data()
    assert_is_whole(saved, name)
    table = X if hasattr(X, "toarray") else np.asarray(X).reshape(saved.n_rows, -1)
    assert_close(np.asarray(saved.predict(X)), table @ saved.coef + saved.intercept, ROUNDING)


@pytest.mark.parametrize("name", TUNED)
def test_a_tuned_run_resumes_as_in_the_release(name):
    case, saved, released = CASES[name], read(name), RELEASED[name]["resumed"]
    resumed = case.resume(saved)
    assert (resumed.status, resumed.n_iter) == (released["status"], released["n_iter"])
    assert_close(weights_of(resumed), released["weights"], ROUNDING)
    assert_allclose(resumed.cost, released["cost"], ROUNDING)
    assert (resumed.learning_rate, resumed.huber_delta) == (saved.learning_rate, saved.huber_delta)
    assert_is_whole(saved, name)


@pytest.mark.parametrize("name", TUNED)
def test_a_resumed_tuned_run_equals_an_unbroken_one(name):
    case, saved = CASES[name], read(name)
    resumed, unbroken = case.resume(saved), case.unbroken(saved)
    assert_same_facts(resumed, unbroken)
    # The default history of mini-batches has more steps than it had in the release.
    steps = unbroken.history.iteration
    steps = steps[np.isin(steps, saved.history.iteration) | (steps > saved.n_iter)]
    assert_same_steps(resumed, unbroken, steps)
    assert set(resumed.history.iteration) - set(saved.history.iteration) <= set(steps)


@pytest.mark.parametrize("name", UNTUNED)
def test_an_untuned_run_resumes_to_the_optimum(name):
    """Its steps are not those of the release, so only where it ends can be compared."""
    case, saved = CASES[name], read(name)
    resumed, unbroken = case.resume(saved), case.unbroken(saved)
    assert resumed.converged
    assert resumed.cost == pytest.approx(RELEASED[name]["resumed"]["cost"], rel=ROUNDING)
    assert resumed.huber_delta == saved.huber_delta
    assert_close(weights_of(resumed), weights_of(unbroken), 1e-8)
    assert_same_facts(resumed, unbroken)
    assert_same_steps(resumed, saved, saved.history.iteration[:-1])


@pytest.mark.parametrize("name", UNTUNED)
def test_an_untuned_run_resumes_from_its_weights(name):
    """It would reach the optimum from anywhere, so look at it before it has moved."""
    case, saved = CASES[name], read(name)
    still = outcome(*case.data(), resume=saved, max_iter=saved.n_iter)
    assert still.n_iter == saved.n_iter
    assert_close(weights_of(still), weights_of(saved), 1e-8 if saved.converged else ROUNDING)
    assert still.cost == pytest.approx(saved.cost, rel=ROUNDING)


@pytest.mark.parametrize("name", CASES)
def test_saved_again_it_is_the_same_and_resumes_the_same(name, tmp_path):
    case, saved = CASES[name], read(name)
    saved.save(tmp_path / "again.npz")
    expected = case.resume(saved)
    for copy in fastgd.load(tmp_path / "again.npz"), pickle.loads(pickle.dumps(saved)):
        assert_is_whole(copy, name)
        resumed = case.resume(copy)
        assert_same_bits(resumed, expected)
        assert shown(resumed) == shown(expected)


@pytest.mark.parametrize("name", CASES)
def test_it_still_knows_its_data(name):
    case, saved = CASES[name], read(name)
    X, y = case.data()
    with pytest.raises(ValueError, match="same data"):
        fastgd.fit(X, y + (np.arange(len(y)) == 2) * 2.0**-40, resume=saved, **case.again)


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("sample_weight.npz", {}, "had sample_weight"),
        ("sample_weight.npz", {"sample_weight": np.arange(40)}, "same data"),
        ("validation.npz", {}, "had validation"),
        ("validation.npz", {"validation": CASES["gd.npz"].data()}, "same validation"),
        ("schedule.npz", {}, "had a schedule"),
        ("gd.npz", {"learning_rate": 0.5}, "learning_rate cannot change"),
    ],
)
def test_it_refuses_another_experiment(name, given, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit(*CASES[name].data(), resume=read(name), **given)


@pytest.mark.parametrize(
    ("name", "has_bar"), [("threads_and_progress.npz", True), ("momentum.npz", False)]
)
def test_it_keeps_its_progress_bar_and_its_last_step(name, has_bar, capsys):
    assert fastgd.fit(*CASES[name].data(), resume=read(name)).n_iter == 12
    assert ("step/s" in capsys.readouterr().err) == has_bar


def test_a_pickled_estimator_predicts_and_fits_again():
    from sklearn.base import clone

    from fastgd.sklearn import GDRegressor

    case, stored = CASES["estimator.pickle"], stored_history("estimator.pickle")
    model, (X, y) = pickle.loads((FOLDER / "estimator.pickle").read_bytes()), case.data()
    coef, intercept = stored["history_coef"][-1], stored["history_intercept"][-1]
    assert model.get_params() == GDRegressor(**case.options).get_params()
    assert (model.coef_.tolist(), model.intercept_) == (coef.tolist(), intercept)
    assert (model.n_iter_, model.n_features_in_) == (12, 3)
    assert list(model.feature_names_in_) == list(X.columns)
    assert_close(model.predict(X), X.to_numpy() @ coef + intercept, ROUNDING)
    assert model.score(X, y) == pytest.approx(RELEASED["estimator.pickle"]["shown"]["r2"])
    assert_close(clone(model).fit(X, y).coef_, coef, ROUNDING)


def test_a_pickled_sweep_has_its_runs_and_the_arrays_of_today():
    """Version 0.1.0 made it by the same call."""
    old = pickle.loads((FOLDER.parent / "sweep_0.1.0.pickle").read_bytes())
    new = fastgd.sweep([1, 2, 3, 4], [3, 5, 7, 9], [0.01, 0.1, 0.3], max_iter=20)
    assert (old.axes, old.status.tolist()) == (new.axes, ["max_iter", "max_iter", "diverged"])
    assert old.best is old.results[1]
    assert_allclose(old.cost, new.cost, ROUNDING)
    assert_allclose(old.coef, new.coef, ROUNDING)
