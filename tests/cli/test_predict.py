"""`fastgd predict`: levels, kept columns, and the formats that it writes."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastgd
from tests.categories.one_hot import one_hot
from tests.cli.sales import FEATURES, fitted_values, sales

SALES, NEW = sales(), sales(9, seed=1)


@pytest.fixture
def report(commands):
    return commands.json(SALES, "--categories", "zone", "--save", "m.npz")


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_levels_are_matched_by_value(commands, report, rows):
    new = NEW[:rows].iloc[:, ::-1].rename(columns=str.upper)
    assert_allclose(commands.predictions(new), fitted_values(report, NEW[:rows]))


@pytest.mark.parametrize("fitted_on", ["t.csv", "t.xlsx", "t.parquet"])
def test_levels_are_the_same_in_each_form_of_a_file(commands, fitted_on):
    table = SALES.assign(zone=SALES.zone.drop([0, 1]), garden=(SALES.garden == "yes").drop(2))
    table.to_csv("t.csv", index=False)
    table.to_excel("t.xlsx", index=False)
    table.to_parquet("t.parquet")
    commands.fit(fitted_on, "--categories", "zone", "--save", "m.npz")
    columns = one_hot(table[FEATURES].astype({"zone": "category"})).assign(one=1.0)
    expected = columns @ np.linalg.lstsq(columns, table.price, rcond=None)[0]
    for name in "t.csv", "t.xlsx", "t.parquet":
        assert_allclose(commands.predictions(name), expected)


def test_a_file_without_names(commands, report):
    expected = fitted_values(report, NEW[:3])
    bare = NEW[:3][FEATURES].to_csv(index=False, header=False)
    assert_allclose(commands.predictions(bare), expected)
    bare = NEW[:3].to_csv(index=False, header=False)
    assert "--features" in commands.predict(bare, status=1).err
    assert_allclose(commands.predictions(bare, "--features", 3, 4, 5, 6), expected)


def test_a_model_of_categories_alone(commands):
    report = commands.json(SALES, "--features", "region", "garden", "--save", "m.npz")
    assert_allclose(commands.predictions(NEW[["garden", "region"]]), fitted_values(report, NEW))


def test_an_unknown_level_gets_no_prediction(commands, report):
    new, expected = NEW.copy(), fitted_values(report, NEW)
    new.loc[[1, 2, 4], "region"] = "west", None, "west"
    new.loc[4, "zone"], new.loc[6, "area"] = 7, np.nan
    expected[[1, 2, 4, 6]] = np.nan
    assert_allclose(commands.predictions(new), expected)
    assert commands.predict(new).err.splitlines() == [
        "fastgd: 1 of 9 rows lack a feature and are left empty: area (1)",
        "fastgd: 3 of 9 rows have an unknown level and are left empty: "
        "region 'west' (2), '(missing)' (1); zone '7' (1)",
    ]
    assert np.isnan(commands.predictions(NEW.assign(region="west"))).tolist() == [True] * 9


# A model's levels, and how a file might write each.
FROM_PYTHON = {
    "whole numbers": ([20, -3, 2**53 + 1, 2**53], ["020", "-3", str(2**53 + 1), str(2**53)]),
    "whole numbers and a gap": ([1, 2, None], ["1.0", "2.0", ""]),
    "floats": ([0.5, 2.0, 1e-7], ["0.50", "2", "0.0000001"]),
    "truths": ([True, False], ["TRUE", "false"]),
    "truths as numbers": ([True, False], ["1", "0"]),
    "codes": (["01", "02", "10"], ["01", "02", "10"]),
    "codes that lost their zeros": (["01", "02", "10"], ["1", "2", "10"]),
    "codes that differ by zeros": (["01", "1", "001"], ["01", "1", "001"]),
    "padded": (["WD ", "New"], ["WD", " New"]),
    "told apart by padding": (["a ", "a", "b"], ["a ", "a", "b"]),
    "Namibia and a gap": (["NA", "ZA", None], ["NA", "ZA", ""]),
    "None and a gap": (["None", "Low", None], ["None", "Low", "NA"]),
    "a gap by its name": (["a", None], ["a", "(missing)"]),
    "dates": (pd.date_range("2024", periods=2).tolist(), ["2024-01-01", "2024-01-02"]),
}


def save_model_of(levels):
    """It predicts x plus ten times a level's place."""
    X = pd.DataFrame({"x": np.repeat([0.0, 1], len(levels)), "c": pd.Categorical(levels * 2)})
    fastgd.fit(X, X.x + np.tile(10 * np.arange(len(levels)), 2)).save("m.npz")


@pytest.mark.parametrize("case", FROM_PYTHON)
def test_levels_of_a_model_from_python(commands, case):
    levels, cells = FROM_PYTHON[case]
    save_model_of(levels)
    found = commands.predictions("x,c\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert_allclose(found, 1 + 10 * np.arange(len(levels)))


@pytest.mark.parametrize(
    ("levels", "cell"),
    [(["NA", "ZA"], ""), (["01", "001"], "1"), ([2**53, 1], 2**53 + 1), ([1, 2], "1.5")],
)
def test_a_cell_is_not_matched_by_a_guess(commands, levels, cell):
    save_model_of(levels)
    assert_allclose(commands.predictions(f"x,c\n1,{cell}\n1,{levels[1]}\n"), [np.nan, 11])


@pytest.fixture
def kept(commands):
    """Runs `predict --keep` on a column of these cells, and returns those that it wrote."""
    fastgd.fit(pd.DataFrame({"x": [0, 1]}), [0, 1]).save("m.npz")

    def run(cells, output="out.csv", name="k"):
        table = pd.DataFrame({name: cells, "x": 0.5})
        table.to_parquet("new.parquet")
        source = table if isinstance(cells, list) else "new.parquet"
        commands.predict(source, "--keep", 1, "--output", output)
        if output.endswith("parquet"):
            return pd.read_parquet(output)[name]
        if output.endswith("xlsx"):
            column = openpyxl.load_workbook(output).active["A"]
            assert {cell.data_type for cell in column} <= {"s", "n", "d", "inlineStr"}
            return [cell.value for cell in column]
        with open(output, encoding="utf-8", newline="") as file:
            return [row[0] for row in csv.reader(file)]

    return run


AS_WRITTEN = {
    "zeros": ["007", "010", "123"],
    "long whole numbers": ["12345678901234567890123", "9007199254740993", "1"],
    "long fractions": ["0.12345678901234567890", "1.5", "2.5"],
    "signs": ["-5", "+4420", "-1.5e-3", "-$1,200.50", "-3%", "-"],
    "text": ['say "hi"', "a,b", "two\nlines", "banana", "Köln", "NA", "a;=1"],
}


@pytest.mark.parametrize("case", AS_WRITTEN)
def test_kept_cells_are_as_the_file_has_them(kept, case):
    cells = AS_WRITTEN[case]
    assert kept(cells) == kept(cells, "out.xlsx") == ["k", *cells]
    assert kept(cells, "out.parquet").tolist() == cells


def test_kept_numbers_stay_numbers(kept):
    cells = ["-1.50", "NA", "0.30000000000000004", "3"]
    assert kept(cells)[1:] == cells
    assert kept(cells, "out.xlsx")[1:] == [-1.5, None, pytest.approx(0.3), 3]
    assert kept(cells, "out.parquet").dropna().tolist() == [-1.5, 0.1 + 0.2, 3]
    assert kept(["-7", "", "8"], "out.parquet").dtype == "Int64"


def test_kept_decimal_commas(commands, kept):
    table = "k;x\n-1,5;0,5\n2,25;1,5\n"
    assert commands.predict(table, "--keep", "k").out.splitlines()[1].startswith('"-1,5",0.')
    commands.predict(table, "--keep", "k", "--output", "out.parquet")
    assert pd.read_parquet("out.parquet").k.tolist() == [-1.5, 2.25]


@pytest.mark.parametrize(
    ("cells", "in_csv", "in_sheet"),
    [
        (pd.Series(["12", "13"]), ["12", "13"], ["12", "13"]),
        (pd.Series([2**62 + 1, -1]), [str(2**62 + 1), "-1"], [str(2**62 + 1), "-1"]),
        (pd.Series([-4, None], dtype="Int64"), ["-4", ""], [-4, None]),
        (pd.Series(["=1", None], dtype="category"), ["'=1", ""], ["=1", None]),
        (
            pd.Series(pd.date_range("2024", periods=1, tz="UTC")),
            ["2024-01-01 00:00:00+00:00"],
            ["2024-01-01 00:00:00+00:00"],
        ),
    ],
)
def test_columns_kept_from_parquet(kept, cells, in_csv, in_sheet):
    assert kept(cells)[1:] == in_csv
    assert kept(cells, "out.xlsx")[1:] == in_sheet
    pd.testing.assert_series_equal(kept(cells, "out.parquet"), cells, check_names=False)


FORMULAS = [
    "=1+1",
    "+A1",
    "-2+3",
    "-5 kg",
    "@SUM(A1)",
    "\t=1",
    "\xa0=1",
    "-1+cmd|' /C calc'!A0",
    '=A1&","',
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_stays_text(kept, formula):
    assert kept(["-1", formula], name="=k") == ["'=k", "-1", f"'{formula}"]
    assert kept(["a", formula], "out.xlsx", name="=k") == ["=k", "a", formula]


def test_a_workbook_takes_any_character(kept):
    assert kept(["a\x1bb", "#REF!"], "out.xlsx")[1:] == ["a_x001B_b", "#REF!"]


def test_kept_columns_line_up_with_their_predictions(commands, kept):
    table = "id,prediction,x,note\n01,9,1\n\n02,8,\n,,\n03,7,3\n04,6,5\n"
    output = commands.predict(table, "--keep", "note", "x", "--keep", 1, "X", "prediction")
    written = pd.read_csv(io.StringIO(output.out), dtype={"id": str})
    assert list(written) == ["note", "x", "id", "prediction (column2)", "prediction"]
    assert written.id.fillna("").tolist() == ["01", "02", "", "03", "04"]
    assert_allclose(written.prediction, written.x)
    assert "Did you mean 'id'" in commands.predict(table, "--keep", "idd", status=1).err


@pytest.mark.parametrize("place", [0, 4])
def test_a_row_of_totals_is_left_empty(commands, kept, place):
    rows, expected = ["a,11", "b,25", "c,32", "d,47"], [11, 25, 32, 47]
    rows.insert(place, "Total,115")
    expected.insert(place, np.nan)
    table = "\n".join(["name,x", *rows])
    assert_allclose(commands.predictions(table), expected)
    output = commands.predict(table, "--keep", "name", "x")
    assert output.out.splitlines()[1 + place] == 'Total,115,""'
    assert output.err == f"fastgd: a row of totals is left empty: line {place + 2}\n"


def test_many_rows_are_written_in_order(commands, kept):
    x = np.arange(40_000)
    output = commands.predict(pd.DataFrame({"x": x}), "--keep", "x")
    written = pd.read_csv(io.StringIO(output.out))
    assert written.x.tolist() == x.tolist()
    assert_allclose(written.prediction, x, atol=1e-6)


def test_a_date_kept_from_a_workbook_gains_no_time(commands, kept):
    when = [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01 09:30")]
    pd.DataFrame({"when": when, "x": [1, 2]}).to_excel("new.xlsx", index=False)
    written = pd.read_csv(io.StringIO(commands.predict("new.xlsx", "--keep", "when").out))
    assert written.when.tolist() == ["2024-01-31", "2024-02-01 09:30:00"]


def in_units(spelling, scale=1):
    x = np.arange(10, 40)
    return pd.DataFrame({"x": [spelling.format(value * scale) for value in x], "y": 2 * x, "z": -x})


@pytest.mark.parametrize("targets", [["--target", "y"], ["--target", "y", "--target", "z"]])
@pytest.mark.parametrize(
    ("fitted", "new", "message"),
    [
        ("{} kg", "{} lb", "its unit is 'lb', but that of the training rows is 'kg'"),
        ("{}%", "{}", "only one of the two files has percent signs"),
        ("{}", "{}%", "only one of the two files has percent signs"),
    ],
)
def test_a_model_remembers_its_units(commands, targets, fitted, new, message):
    commands.fit(in_units(fitted), "--features", "x", *targets, "--save", "m.npz")
    assert f"new.csv, column 'x': {message}" in commands.predict(in_units(new)[:1], status=1).err


@pytest.mark.parametrize(
    ("fitted", "new", "scale"), [("{} kg", "{} kg", 1), ("{} kg", "{}", 1), ("{}%", "{}", 0.01)]
)
def test_new_rows_may_lack_the_unit(commands, fitted, new, scale):
    commands.fit(in_units(fitted), "--features", "x", "--target", "y", "--save", "m.npz")
    assert_allclose(commands.predictions(in_units(new, scale)), in_units(new).y)
