import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastgd
from fastgd.sklearn import GDRegressor
from tests.reference import regression

X, y = regression(90, 4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("options", [{}, {"l2": 0.01}])
def test_check_estimator(options):
    assert all(each["status"] != "failed" for each in check_estimator(GDRegressor(**options)))


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
def test_documented_parameter_maps(container):
    for ours, theirs in ({"l2": 7 / len(X)}, Ridge(7)), ({"l1": 0.4}, Lasso(0.4, tol=1e-13)):
        model = GDRegressor(**ours).fit(container(X), y)
        assert_allclose(model.predict(container(X)), theirs.fit(X, y).predict(X), atol=1e-9)


def test_options_reach_the_descent():
    options = {"optimizer": "adam", "batch_size": 8, "loss": "huber", "max_iter": 50, "tol": 0}
    model = GDRegressor(**options).fit(X, y)
    assert model.coef_.tolist() == fastgd.fit(X, y, **options).coef.tolist()
    assert model.n_iter_ == 50


def test_it_starts_from_init():
    model = GDRegressor(init=[5, 1, 2, 3, 4], learning_rate=0.01, max_iter=0, tol=0).fit(X, y)
    assert (model.intercept_, model.coef_.tolist()) == (5, [1, 2, 3, 4])


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), GDRegressor())
    search = GridSearchCV(pipeline, {"gdregressor__l2": [100, 0]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"gdregressor__l2": 0}
    assert_allclose(pickle.loads(pickle.dumps(search)).predict(X), fastgd.fit(X, y).predict(X))


def test_no_mask_or_index_is_dropped():
    with pytest.raises(ValueError, match="masked"):
        GDRegressor().fit(np.ma.masked_greater(X, 2), y)
    frame, target = fastgd.datasets.job_prospects()
    with pytest.raises(ValueError, match="different indexes"):
        GDRegressor().fit(frame, target[::-1])


def test_several_targets():
    Y = np.column_stack([y, X[:, 0] - y, y**2])
    ours, theirs = GDRegressor(l2=7 / len(X)).fit(X, Y), Ridge(7).fit(X, Y)
    assert_allclose(ours.coef_, theirs.coef_)
    assert_allclose(ours.intercept_, theirs.intercept_)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))
    assert ours.score(X, Y, np.arange(90)) == pytest.approx(theirs.score(X, Y, np.arange(90)))
    assert ours.n_iter_ == 1
    ours.intercept_ += 1  # the estimator's own, as in scikit-learn
    assert_allclose(ours.predict(X), theirs.predict(X) + 1)
