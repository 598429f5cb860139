"""Standard errors, validation scores and the wording of what `fastgd fit` prints."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastgd
from fastgd._cli import main
from fastgd._options import OPTIONS
from tests.categories.one_hot import one_hot
from tests.cli.sales import FEATURES, fitted_values, sales, saved

SALES, HELD_OUT = sales(), sales(30, seed=1)


def standard_errors(X, y, weight=1.0):
    """By the textbook formula, intercept first."""
    root = np.sqrt(weight) * np.ones(len(y))
    A = np.column_stack([np.ones(len(y)), one_hot(X)]) * root[:, None]
    (squares,) = np.linalg.lstsq(A, y * root, rcond=None)[1]
    return np.sqrt(squares / (len(y) - A.shape[1]) * np.diag(np.linalg.inv(A.T @ A)))


def numbers_after(label, text):
    (line,) = re.findall(rf"^{re.escape(label)} +(-?\d.*)$", text, re.MULTILINE)
    return [float(word.replace(",", "").lstrip("<")) for word in line.split()]


def test_standard_errors_and_intervals(commands):
    report, expected = commands.json(SALES), standard_errors(SALES[FEATURES], SALES.price)
    assert list(report["stderr"]) == ["intercept", *report["coef"]]
    assert_allclose(list(report["stderr"].values()), expected, rtol=1e-8)
    assert not {"l1", "l2", "validation"} & set(report)
    coef, half = report["coef"]["area"], stats.t.ppf(0.975, 60 - len(expected)) * expected[1]
    printed = numbers_after("area", commands.fit(SALES).out)
    for value in coef, expected[1], coef - half, coef + half:
        assert pytest.approx(value, rel=1e-3) in printed


def test_standard_errors_of_weighted_targets(commands):
    flags = "--target", "price", "--target", "area", "--sample-weight", "zone"
    for report, name in zip(commands.json(SALES, *flags), ["price", "area"], strict=True):
        expected = standard_errors(SALES[["region", "garden"]], SALES[name], SALES.zone.to_numpy())
        assert_allclose(list(report["stderr"].values()), expected, rtol=1e-8)


def test_a_coefficient_that_is_not_unique_has_no_standard_error(commands):
    errors = commands.json(SALES.assign(twice=2 * SALES.area), "--target", "price")["stderr"]
    assert [name for name, value in errors.items() if value is None] == ["area", "twice"]


def test_a_fit_too_wide_for_standard_errors_still_prints(commands, monkeypatch):
    monkeypatch.setattr("fastgd._cost_model.can_factor", lambda data: False)
    text = commands.fit(SALES).out
    assert len(re.findall("standard errors need .* too large", text)) == 1
    assert numbers_after("area", text) == [pytest.approx(2, abs=0.1)]
    assert "stderr" not in commands.json(SALES)


@pytest.mark.parametrize(
    ("flags", "penalties"),
    [
        ("--l1 0.5", {"l1": 0.5}),
        ("--l1 0.5 --l2 2", {"l1": 0.5, "l2": 2}),
        ("--loss huber", {}),
        ("--learning-rate 1e-6 --max-iter 3 --tol 0", {}),
    ],
)
def test_other_fits_have_no_standard_errors(commands, flags, penalties):
    report = commands.json(SALES, *flags.split())
    assert {name: report[name] for name in ("stderr", "l1", "l2") if name in report} == penalties
    assert "Std. error" not in commands.fit(SALES, *flags.split()).out


def scores(report, table, target="price", weight=None):
    y = table[target].to_numpy()
    error = np.average((fitted_values(report, table) - y) ** 2, weights=weight)
    variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    return pytest.approx([np.sqrt(error), 1 - error / variance], rel=1e-9)


def validation_scores(report):
    return [report["validation"]["rmse"], report["validation"]["r2"]]


VALIDATED = [
    "",
    "--loss huber --huber-delta 0.5",
    "--loss mse --l2 0.3",
    "--no-fit-intercept",
    "--sample-weight zone",
]


@pytest.mark.parametrize("flags", VALIDATED)
def test_validation_scores_compare_with_the_training_ones(commands, flags):
    report = commands.json(SALES, "--validation", "t.csv", *flags.split())
    assert_allclose(validation_scores(report), [report["rmse"], report["r2"]], rtol=1e-9)
    HELD_OUT.to_csv("v.csv", index=False)
    report = commands.json(SALES, "--validation", "v.csv", *flags.split())
    expected = scores(report, HELD_OUT, weight=HELD_OUT.zone if "weight" in flags else None)
    assert validation_scores(report) == expected
    text = commands.fit(SALES, "--validation", "v.csv", *flags.split()).out
    assert_allclose(numbers_after("Validation", text), [30, *validation_scores(report)], rtol=1e-5)
    assert_allclose(numbers_after("Training", text), [60, report["rmse"], report["r2"]], rtol=1e-5)


def test_validation_rows_without_weights_say_so(commands):
    HELD_OUT.drop(columns="zone").to_csv("v.csv", index=False)
    flags = "--validation", "v.csv", "--sample-weight", "zone"
    report = commands.json(SALES, *flags)
    assert validation_scores(report) == scores(report, HELD_OUT)
    assert "Validation, unweighted" in commands.fit(SALES, *flags).out


def test_a_validation_file_without_names(commands):
    HELD_OUT.to_csv("v.csv", index=False, header=False)
    assert "add a line of column names" in commands.error(SALES, "--validation", "v.csv")


def test_validation_of_several_targets(commands):
    HELD_OUT.to_csv("v.csv", index=False)
    flags = "--validation", "v.csv", "--target", "price", "--target", "area"
    text = commands.fit(SALES, *flags).out
    for report, name in zip(commands.json(SALES, *flags), ["price", "area"], strict=True):
        assert validation_scores(report) == scores(report, HELD_OUT, name)
        printed = numbers_after(f"Validation of {name}", text)
        assert_allclose(printed[1:], validation_scores(report), rtol=1e-5)


def test_validation_rows_with_an_unknown_level(commands):
    table, held_out = SALES.copy(), HELD_OUT.copy()
    table.loc[0, ["region", "area"]] = "west", np.nan  # so the model never sees that level
    held_out.loc[:2, "region"] = "west", None, "west"
    held_out.loc[3, "price"] = np.nan
    held_out.to_csv("v.csv", index=False)
    report = commands.json(table, "--validation", "v.csv")
    assert validation_scores(report) == scores(report, held_out[4:])
    assert report["validation"]["n_rows"] == 26
    levels = {"region": {"west": 2, "(missing)": 1}}
    assert report["validation"]["left_out"] == {"rows": {"price": 1}, "levels": levels}
    text = commands.fit(table, "--validation", "v.csv").out
    assert "3 validation rows with an unknown level: region 'west' (2), '(missing)' (1)\n" in text
    assert "1 validation row with a missing value: price (1)\n" in text
    held_out.assign(region="west").to_csv("v.csv", index=False)
    assert "v.csv: no row can be used" in commands.error(table, "--validation", "v.csv")


CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def test_control_characters_never_reach_the_terminal(commands):
    odd = {"north": "no\x1b[2Jr\x9bth", "south": "so\u202euth\x07", "east": "e\x9bast"}
    table = SALES.assign(region=SALES.region.map(odd)).rename(columns={"region": "re\x1b[0mgion"})
    new = table.replace(odd["north"], "we\x1b[1m\x9bst")
    new.to_csv("v.csv", index=False)
    outputs = [
        commands.fit(table, "--validation", "v.csv", "--save", "m.npz"),
        commands.fit(table, "--json", "--validation", "v.csv"),
        commands.fit(table, "--target", 4, status=1),
        commands.predict(new, "--keep", 4),
    ]
    fastgd.fit(SALES[["area"]].assign(region=table.iloc[:, 3]), SALES.price).save("m.npz")
    table = table.set_axis(SALES.columns, axis="columns")
    outputs.append(commands.fit(table, "--resume", "m.npz"))
    for output in outputs:
        assert not CONTROLS.search(output.out + output.err)


RATE = "--standardize --learning-rate"
NO_WORDS = "l1", "l2", "tol", "init", *(name for name in OPTIONS if "_" in name)
PYTHON_ONLY = re.compile(rf"\w=|\b[Xy]\b|schedule|(?<![-\w])(?:{'|'.join(NO_WORDS)})")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--learning-rate 1", "leave out --learning-rate and --optimizer to get"),
        ("--learning-rate 1 --batch-size 5 --seed 3", "--optimizer, --batch-size and --seed"),
        ("--learning-rate 1e-6 --max-iter 5", "Raise --max-iter, set --standardize, or"),
        ("--learning-rate 1e-6 --max-iter 5", "(--tol 0 turns this test off.)"),
        (f"{RATE} 0.01 --max-iter 5 --average", "start the average later"),
        (f"{RATE} 0.01 --batch-size 5", "a smaller --learning-rate or a larger --batch-size"),
        (f"{RATE} 1000 --loss huber --huber-delta 1", "Lower --learning-rate, or leave out"),
        ("--loss huber --max-iter 1", "raise --max-iter, or add --l2 if"),
        ("--momentum 0.5", "--momentum needs --optimizer momentum or --optimizer nesterov"),
        ("--huber-delta 1", "with this loss: set --loss huber or leave it out"),
        ("--batch-size 5", "give a --learning-rate or name an optimizer"),
        ("--seed 5 --optimizer gd", "set --batch-size"),
        ("--engine spectral", "gd, momentum or nesterov at a fixed --learning-rate"),
        ("--engine gram --loss huber", "--engine gram cannot be combined with --loss huber"),
        ("--optimizer gd --batch-size 99 --drop-last", "but the table has 60 rows"),
        ("--l2 -1", "--l2 must be 0 or more"),
        ("--init 1 2", "--init must hold 6 weights"),
        ("--resume m.npz --l1 1", "so --l1 cannot change to 1.0"),
        ("--resume m.npz --sample-weight id", "the run to resume had no --sample-weight"),
        ("--resume m.npz --validation t.csv", "the run to resume had no --validation"),
        ("--resume m.npz --target id", "a feature, the target or the weight differs"),
    ],
)
@pytest.mark.filterwarnings("always")
def test_the_librarys_advice_is_in_flags(commands, capsys, flags, advice):
    commands.fit(SALES, "--save", "m.npz")
    main(["fit", "t.csv", *flags.split()])
    (message,) = capsys.readouterr().err.splitlines()
    assert advice in message
    assert not PYTHON_ONLY.search(message)


def test_a_schedule_cannot_be_resumed(commands):
    options = {"learning_rate": lambda steps: 1e-6 / (1 + steps), "max_iter": 2, "tol": 0}
    fastgd.fit(SALES[["area"]], SALES.price, **options).save("m.npz")
    assert "only Python can carry it on" in commands.error(SALES, "--resume", "m.npz")


def test_a_column_named_like_an_option_keeps_its_name(commands):
    table = pd.DataFrame({"max_iter": [1e200, 2e200, 4e200], "y": [1, 2, 4]})
    assert "error: column 'max_iter' is outside" in commands.error(table)


@pytest.mark.parametrize("way", [1, 2])
def test_the_ways_around_a_bad_cell_work(commands, way):
    table = SALES.astype({"zone": str}).rename(columns={"zone": "the zone"})
    table.loc[4, "the zone"] = "oops"
    advice = re.findall(r"use (--\w+ '[^']*')", commands.error(table))[way - 1]
    assert commands.json(table, *shlex.split(advice))["n_rows"] == 60


def written_as(x, y="{}", scale=1):
    rows = (f"{x.format(k * scale)},{y.format(k * k % 47)}\n" for k in range(20, 40))
    return "x,y\n" + "".join(rows)


@pytest.mark.parametrize(
    ("training", "validation", "message"),
    [
        (written_as("{} kg"), written_as("{} lb"), "'x': its unit is 'lb', but .* 'kg'"),
        (written_as("{}", "${}"), written_as("{}", "£{}"), "'y': its unit is '£'"),
        (written_as("{}%"), written_as("{}"), "'x': only one of the two files has percent signs"),
        (written_as("{}"), written_as("{}%"), "'x': only one of the two files has percent signs"),
    ],
    ids=["units", "currencies", "percent in training", "percent in validation"],
)
def test_validation_rows_in_another_unit(commands, training, validation, message):
    assert re.search(message, commands.error(training, "--validation", saved(validation, "v.csv")))


@pytest.mark.parametrize(("x", "scale"), [("{} kg", 1), ("{}%", 0.01)])
def test_validation_rows_may_lack_the_unit(commands, x, scale):
    plain = saved(written_as("{}", scale=scale), "v.csv")
    report = commands.json(written_as(x), "--validation", plain)
    assert report["validation"]["rmse"] == pytest.approx(report["rmse"])


def test_the_report_says_how_percentages_are_read(commands):
    assert "Percentages     x: read as fractions" in commands.fit(written_as("{}%")).out
