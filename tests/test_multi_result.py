import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import fastgd
from fastgd import _archive
from tests.reference import assert_close, assert_same_bits
from tests.targets.several import several

CELLS, TABLE = several(60, 3, 4)
X = pd.DataFrame(CELLS, columns=["a", "b", "c"])
Y = pd.DataFrame(TABLE, columns=["price", "rent", "<b>tax</b>", "$fee$"])


@pytest.fixture(scope="module")
def fits():
    return fastgd.fit(X, Y)


def test_it_is_a_sequence_of_results(fits):
    assert isinstance(fits, fastgd.MultiResult)
    assert [each.target_name for each in fits] == list(Y)
    assert fits[1] is fits["rent"] is fits[-3] is fits[np.int64(1)]
    assert fits[::-2] == (fits[3], fits[1])
    assert ("rent" in fits, "a" in fits, fits[2] in fits) == (True, False, True)
    assert fits.feature_names == fits[3].feature_names == ("a", "b", "c")
    assert (fits.coef.shape, fits.intercept.shape) == ((4, 3), (4,))
    for name in "status", "n_iter", "cost", "rmse", "r2":
        assert getattr(fits, name).tolist() == [getattr(each, name) for each in fits]
    with pytest.raises(ValueError, match="read-only"):
        fits.coef[0, 0] = 1


def test_targets_that_cannot_be_found(fits):
    with pytest.raises(KeyError, match="no target 'prize'; did you mean 'price'"):
        fits["prize"]
    with pytest.raises(IndexError, match="no target -5: there are 4"):
        fits[-5]
    with pytest.raises(TypeError, match="position or name"):
        fits[1.0]
    with pytest.raises(KeyError, match="y had no names"):
        fastgd.fit(X, TABLE)["price"]
    repeated = fastgd.fit(X, Y.set_axis(list("abab"), axis=1))
    with pytest.raises(KeyError, match=r"targets at \[1, 3\] are all 'b'"):
        repeated["b"]


def test_predict_and_score_match_by_name(fits):
    fitted = fits.predict(X[["c", "a", "b"]])
    assert_close(fitted, np.column_stack([each.predict(X) for each in fits]), 1e-14)
    assert_close(fits.predict(CELLS.astype(np.float32)), fitted, 1e-6)
    weight, other = np.arange(60), Y.assign(rent=Y["rent"] + 1, price=2.0)
    expected = r2_score(other, fitted, sample_weight=weight)
    assert fits.score(X, other.iloc[:, ::-1], weight) == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="y lacks the fitted column 'rent'"):
        fits.score(X, Y.drop(columns="rent"))
    with pytest.raises(ValueError, match="a column for each of the 4 targets"):
        fits.score(X, Y["rent"])
    with pytest.raises(ValueError, match="at row 7, column 'b'"):
        fits.predict(X.assign(b=X["b"].mask(X.index == 7)))


def test_reports(fits):
    assert repr(fits) == "MultiResult(4 targets × 3 coefficients, 4 converged)"
    rows = {line.split()[0]: line.split()[1:] for line in fits.summary().splitlines() if line}
    assert rows["Weight"] == list(Y)
    assert_close(np.array(rows["b"], float), fits.coef[:, 1], 1e-5)
    assert rows["rent"][:2] == ["converged", "1"]
    page = fits._repr_html_()
    assert "&lt;b&gt;tax" in page
    assert "<b>" not in page
    assert "$fee$" not in page


def test_a_report_of_many_targets_stays_short():
    page = fastgd.fit(*several(100, 40, 45))._repr_html_()
    assert "and 15 more" in page
    assert "and 10 more" in page


@pytest.mark.parametrize(
    "options",
    [
        {"validation": (X, Y)},
        {"loss": "huber", "max_iter": 2, "tol": 0},
        {"optimizer": "momentum"},  # their histories differ in length
    ],
)
def test_files_and_pickles(options, tmp_path):
    fits = fastgd.fit(X, Y, **options)
    fits.save(tmp_path / "model.npz")
    for copy in fastgd.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(fits)):
        assert copy.summary() == fits.summary()
        assert copy.predict(X).tolist() == fits.predict(X).tolist()
        for ours, original in zip(copy, fits, strict=True):
            assert_same_bits(ours, original)
            assert ours.options == original.options
            np.testing.assert_equal(ours._checkpoint.state, original._checkpoint.state)


def test_a_pickle_names_no_private_class(fits):
    words = [argument for _, argument, _ in pickletools.genops(pickle.dumps(fits))]
    modules = {word for word in words if isinstance(word, str) and word.startswith("fastgd")}
    assert modules == {"fastgd._multi_result"}


@pytest.mark.parametrize("length", [0, 11, 13])
def test_a_damaged_file(fits, tmp_path, length):
    path = tmp_path / "model.npz"
    fits.save(path)
    document = _archive.read(path)
    document.arrays["model/coef"] = np.resize(document.arrays["model/coef"], length)
    _archive.write(path, document)
    with pytest.raises(ValueError, match="is damaged"):
        fastgd.load(path)
