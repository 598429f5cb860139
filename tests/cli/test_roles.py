"""Which columns and rows `fastgd fit` uses, and what it says of the others."""

import shlex

import numpy as np
import pandas as pd
import pytest

import fastgd
from tests.cli.sales import FEATURES, assert_fits, sales

SALES = sales()
PASSED_OVER = {"id": "identifier", "sold": "dates", "note": "free text"}


def test_the_default_model(commands):
    report = commands.json(SALES)
    assert_fits(report, SALES[FEATURES], SALES.price)
    assert report["left_out"] == {"columns": PASSED_OVER, "rows": {}}
    output = commands.fit(SALES)
    assert "columns id (identifier), sold (dates), note (free text)\n" in output.out
    assert "Category        region: 3 levels, baseline 'east'\n" in output.out
    assert output.err == ""


def test_an_identifier_is_never_the_default_target(commands):
    report = commands.json(SALES[["area", "price", "id"]])
    assert_fits(report, SALES[["area"]], SALES.price)


@pytest.mark.parametrize("features", [["region", "id", "area"], ["garden"]])
def test_features_override_the_default(commands, features):
    report = commands.json(SALES, "--features", *features)
    assert_fits(report, SALES[features], SALES.price)
    assert report["left_out"]["columns"] == {}


def test_named_dates_are_a_category(commands):
    table = SALES.assign(sold=np.resize(SALES.sold[:4], len(SALES)))
    assert "sold" in commands.json(table)["left_out"]["columns"]
    report = commands.json(table, "--features", "sold", "area")
    assert_fits(report, table[["sold", "area"]], table.price)


@pytest.mark.parametrize(("levels", "is_used"), [(30, True), (31, False)])
def test_text_with_a_level_for_every_other_row(commands, levels, is_used):
    table = SALES.assign(note=np.resize(SALES.note[:levels], 60))
    reason = commands.json(table)["left_out"]["columns"].get("note")
    assert reason == (None if is_used else "too many levels")
    for flag in "--features", "--categories":
        names = commands.json(table, flag, "note")["coef"]
        assert sum(name.startswith("note[") for name in names) == levels - 1


def test_a_small_table_keeps_its_categories(commands):
    assert list(commands.json("g,y\na,1\na,2\nb,5\nb,7\nc,9\n")["coef"]) == ["g[b]", "g[c]"]


@pytest.mark.parametrize("name", ["sold", "note"])
def test_a_level_for_each_row_is_fitted_with_a_warning(commands, name):
    output = commands.fit(SALES, "--features", name, "area")
    assert f"{name}: 60 levels" in output.out
    assert f"'{name}' has 60: group them, or leave the column out of --features" in output.err


@pytest.mark.parametrize(
    "flags",
    [
        "--exclude area garden --categories zone",
        "--exclude 3 --categories 6 --exclude GARDEN --categories region zone --exclude area",
    ],
)
def test_exclude_and_categories(commands, flags):
    report = commands.json(SALES, *flags.split())
    assert_fits(report, SALES[["region", "zone"]].astype("category"), SALES.price)
    assert list(report["coef"])[-2:] == ["zone[10]", "zone[31]"]
    assert report["left_out"]["columns"] == PASSED_OVER | {"area": "excluded", "garden": "excluded"}


@pytest.mark.parametrize("flag", ["--exclude", "--categories"])
def test_a_named_column_is_not_the_default_target(commands, flag):
    output = commands.fit(SALES[["area", "price", "zone"]], flag, "zone")
    assert "Target          price\n" in output.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--exclude area --features area", "as a feature and as one to exclude"),
        ("--exclude 8 --target price", "as a target and as one to exclude"),
        ("--exclude zone --categories zone", "as a category and as one to exclude"),
        ("--exclude zone --sample-weight zone", "as the weight and as one to exclude"),
        ("--categories price --target price", "as a target and as a category"),
        ("--categories zone --sample-weight zone", "as the weight and as a category"),
        ("--features area --features 3", "'area' is named twice, as a feature"),
        ("--features area --categories zone", "'zone', which is not among --features"),
        ("--target garden", "'garden': it holds text, but --target needs numbers"),
        ("--sample-weight sold", "'sold': it holds text, but --sample-weight needs numbers"),
        ("--exclude aria", "Did you mean 'area'"),
        ("--categories 9", "no column '9'"),
        ("--exclude area zone price", "no numeric column left to be the target"),
        ("--exclude area region garden zone", "'id' was left out (identifier): name it"),
    ],
)
def test_contradictions(commands, flags, message):
    assert message in commands.error(SALES, *flags.split())


def test_a_single_level_is_harmless(commands):
    report = commands.json(SALES.assign(land="Peru"))
    assert_fits(report, SALES[FEATURES], SALES.price)
    error = commands.error(SALES.assign(land="Peru")[["land", "price"]])
    assert "error: the table has nothing to fit" in error


def with_gaps(**rows):
    return SALES.assign(**{name: SALES[name].drop(rows[name]) for name in rows})


def test_gaps_are_counted_by_column(commands):
    table = with_gaps(zone=[0], area=[0, 1, 2], price=[2, 5], region=[7, 8], note=[9], id=[10])
    report, complete = commands.json(table), table.dropna(subset=["zone", "area", "price"])
    assert_fits(report, complete[FEATURES], complete.price)
    assert "region[(missing)]" in report["coef"]
    assert list(report["left_out"]["rows"].items()) == [("area", 3), ("price", 2), ("zone", 1)]
    assert "4 rows with a missing value: area (3), price (2), zone (1)\n" in commands.fit(table).out


def test_a_level_of_dropped_rows_alone_is_no_baseline(commands):
    table = with_gaps(area=[0])
    table.loc[0, "region"] = "central"
    assert_fits(commands.json(table), table[1:][FEATURES], table.price[1:])


def test_a_column_that_takes_most_rows_away(commands):
    table = with_gaps(area=range(31)).rename(columns={"area": "floor area"})
    warning = commands.fit(table).err
    assert "only 29 of 60 rows are complete. 'floor area' has 31 gaps" in warning
    assert commands.json(table, *shlex.split(warning.partition("or use ")[2]))["n_rows"] == 60
    assert commands.fit(with_gaps(area=range(30))).err == ""
    assert commands.fit(with_gaps(price=range(40))).err == ""


def test_a_constant_default_target(commands):
    assert "'year' is the same in every row" in commands.fit(SALES.assign(year=2024)).err


def test_a_row_of_totals(commands):
    totals = {"id": "Total", "area": SALES.area.sum(), "price": SALES.price.sum()}
    table = pd.concat([SALES, pd.DataFrame([totals])])
    report = commands.json(table)
    assert_fits(report, SALES[FEATURES], SALES.price)
    assert report["left_out"] == {"columns": PASSED_OVER, "rows": {}, "totals": "line 62"}
    assert "Left out        a row of totals: line 62\n" in commands.fit(table).out


STEPS = "--optimizer", "adam", "--learning-rate", 0.1, "--tol", 0


@pytest.mark.parametrize("again", [True, False], ids=["the same flags", "no flags"])
@pytest.mark.parametrize("penalty", [0, 0.1])
def test_resume_with_categories(commands, again, penalty):
    table = with_gaps(region=[3], area=[4])
    sales(seed=1).to_csv("v.csv", index=False)
    flags = "--categories", "zone", "--exclude", "garden", "--l2", penalty, *STEPS
    commands.fit(table, *flags, "--validation", "v.csv", "--max-iter", 5, "--save", "m.npz")
    ending = "--validation", "v.csv", "--max-iter", 12
    resumed = commands.json(table, "--resume", "m.npz", *ending, *(flags if again else ()))
    unbroken = commands.json(table, *flags, *ending)
    unbroken["left_out"]["columns"]["garden"] = "excluded" if again else "not in the model"
    assert resumed == unbroken


def test_resume_a_run_from_python(commands):
    region = pd.Categorical(SALES.region.replace("east", None), ["south", "north"])
    X = SALES[["zone", "area"]].assign(region=region)
    options = {"categories": ["zone"], "optimizer": "adam", "learning_rate": 0.1, "tol": 0}
    fastgd.fit(X, SALES.price, max_iter=5, **options).save("m.npz")
    report = commands.json(X.join(SALES.price), "--resume", "m.npz", "--max-iter", 12)
    unbroken = fastgd.fit(X, SALES.price, max_iter=12, **options)
    assert report["coef"] == dict(zip(unbroken.feature_names, unbroken.coef, strict=True))


def test_resume_a_run_on_an_array(commands):
    X, y = SALES[["area", "zone"]].to_numpy(), SALES.price.to_numpy()
    fastgd.fit(X, y, optimizer="adam", max_iter=5, tol=0).save("m.npz")
    assert commands.json(SALES, "--resume", "m.npz", "--max-iter", 9)["n_iter"] == 9
    assert "2 features, not 1" in commands.error(SALES, "--resume", "m.npz", "--exclude", "zone")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--categories zone", "'zone' is no category in the model"),
        ("--categories note", "'note' is no category in the model"),
        ("--exclude region", "as a feature of the model to resume and as one to exclude"),
        ("--features area", "leave --features out"),
        ("--target price --target id", "has one target"),
    ],
)
def test_resume_keeps_its_columns(commands, flags, message):
    commands.fit(SALES, "--save", "m.npz")
    assert message in commands.error(SALES, "--resume", "m.npz", *flags.split())


@pytest.mark.parametrize("keys", [["region"], ["area"], ["id", "zone"]])
def test_a_named_index_in_parquet_is_among_the_columns(commands, keys):
    table = sales()
    table.set_index(keys).to_parquet("t.parquet")
    report = commands.json("t.parquet")
    features = sorted(FEATURES, key=keys.__contains__)
    assert_fits(report, table[features], table.price)
    assert commands.json("t.parquet", "--target", table.shape[1] - len(keys)) == report


def test_dates_as_numbers_are_left_out_unless_named(commands):
    table = sales()
    table["sold"] = table.sold.str.replace("-", "").astype(int)
    report = commands.json(table)
    assert report["left_out"]["columns"]["sold"] == "dates as numbers"
    assert_fits(report, table[FEATURES], table.price)
    report = commands.json(table, "--features", "sold")
    assert report["coef"] == {"sold": pytest.approx(np.polyfit(table.sold, table.price, 1)[0])}
