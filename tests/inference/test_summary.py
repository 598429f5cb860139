"""The weights by name, in series and in reports."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastgd
from fastgd._summary import summary
from tests.inference.references import by_statsmodels, noisy

CELLS, TARGET = noisy()
X, y = pd.DataFrame(CELLS, columns=list("abc")), pd.Series(TARGET, name="price")
Y = pd.DataFrame({"price": y, "rent": y * X["a"]})


def table_in(report, number=-1):
    return [re.split(r"\s{2,}", line) for line in report.split("\n\n")[number].splitlines()]


def test_to_series():
    result = fastgd.fit(X, y)
    series = result.to_series()
    assert series.name == "price"
    assert list(series.index) == ["intercept", "a", "b", "c"]
    assert series.tolist() == [result.intercept, *result.coef]
    series.iloc[1] = 0  # it is the user's own
    assert result.coef[0] != 0
    assert list(fastgd.fit(CELLS, y, fit_intercept=False).to_series().index) == ["x0", "x1", "x2"]


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_several_targets_give_a_frame(fit_intercept):
    fits = fastgd.fit(X, Y, fit_intercept=fit_intercept)
    assert fits.to_frame().equals(pd.concat([each.to_series() for each in fits], axis=1))


def test_an_untuned_fit_shows_six_digits_on_one_point():
    result = fastgd.fit(X * [1e-7, 1, 1e3], y)
    lines = result.summary().split("\n\n")[1].splitlines()
    rows = dict(map(str.split, lines))
    assert rows["Weight"] == "Estimate"
    assert rows["a"] == f"{result.coef[0]:.0f}"  # millions, with no exponent
    assert rows["b"] == f"{result.coef[1]:.6g}"
    assert len({(line + ".").index(".") for line in lines[1:]}) == 1


def test_an_exact_fit_shows_no_noise():
    report = fastgd.fit(X, 0.1 + X @ [3, 1 / 3, -2.5]).summary()
    assert [value for _, value in table_in(report)[1:]] == ["0.1", "3", "0.3333333333", "-2.5"]


def test_the_printed_weights_predict_as_the_model_does():
    cells = X + [0, 0, 2e4]
    result = fastgd.fit(cells, y + 30 * X["c"])
    intercept, *coef = (float(value) for _, value in table_in(result.summary())[1:])
    assert_allclose(intercept + cells @ coef, result.predict(cells), atol=result.rmse / 50)


def test_a_start_is_shown_if_there_was_one_or_a_rate():
    assert table_in(fastgd.fit(X, y, init=[1, 0, 0, 0]).summary())[0][1] == "Initial"
    assert table_in(fastgd.fit(X, y, optimizer="gd").summary())[0] == ["Weight", "Initial", "Final"]


def test_errors_and_intervals_stand_beside_the_weights():
    result = fastgd.fit(X, y)
    report = summary(result, result.inference(X, y, robust=True, level=0.9))
    heading, *rows = table_in(report)
    assert heading == ["Weight", "Estimate", "Std. error", "Low 90%", "High 90%", "p"]
    expected = by_statsmodels(X, y, robust=True, level=0.9)
    numbers = np.array([row[1:] for row in rows], float)
    assert_allclose(numbers[:, :-1], expected[:, [0, 1, 4, 5]], rtol=1e-4)
    assert_allclose(numbers[:, -1], expected[:, 3], rtol=5e-3)
    assert "robust (HC1)" in report


def test_a_weight_that_is_not_unique_says_so():
    cells = X.assign(d=X["a"])
    result = fastgd.fit(cells, y)
    rows = table_in(summary(result, result.inference(cells, y)))
    assert [row[0] for row in rows if row[2:] == ["not unique"]] == ["a", "d"]


def test_each_target_gets_its_errors():
    fits = fastgd.fit(X, Y)
    frames = [fits[name].inference(X, Y[name]) for name in Y]
    for place, name in enumerate(Y, start=-2):
        heading, *rows = table_in(summary(fits, frames), place)
        assert heading[1] == name
        assert_allclose([float(row[2]) for row in rows], by_statsmodels(X, Y[name])[:, 1], 1e-4)


def test_names_stay_text():
    name = "<i>\x1b[2J\n\u202e$"
    levels = np.where(X["a"] > 0, "\x07up", "\x00down")
    cells = X.assign(**{name: X["a"], "kind": levels})
    for result in fastgd.fit(cells, y), fastgd.fit(cells, Y.rename(columns={"rent": name})):
        for report in result.summary(), result._repr_html_():
            assert all(map(str.isprintable, report.split("\n")))
            assert r"kind[\x07up]" in report
        assert r"<i>\x1b[2J\n\u202e$" in result.summary()
        assert "<i>" not in result._repr_html_()


def test_wide_letters_line_up():
    report = fastgd.fit(X.set_axis(["面積", "abcd", "e\u0301tat"], axis=1), y).summary()
    wide, plain, accented = (line.index(".") for line in report.splitlines()[-3:])
    assert (wide, accented) == (plain - 2, plain + 1)


@pytest.mark.parametrize(
    "call", [fastgd.fit, fastgd.sweep, lambda X, _, **o: fastgd.curvature(X, **o)]
)
@pytest.mark.parametrize(
    ("name", "conversion"),
    [("alpha", "l2=alpha / n"), ("l1_ratio", "l1=alpha"), ("lambda_", "l2=lambda"), ("C", "l2=1")],
)
def test_other_names_for_a_penalty_point_to_ours(call, name, conversion):
    for value in 0.1, [0.1, 1]:
        with pytest.raises(TypeError, match=f"unknown option '{name}'.*l1.*l2.*{conversion}"):
            call(X, y, **{name: value})
