"""How the command line reads files."""

import gzip
import io
import json
import re
import shlex
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastgd._cli import main
from fastgd._cli.arguments import parser
from fastgd._cli.reader import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
GAP = np.nan


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(path, *flags, command=("fit",)):
    return read_table(str(path), parser().parse_args([*command, str(path), *flags]))


def read(content, *flags, **options):
    with open("t.csv", "wb") as file:
        file.write(content.encode())
    return opened("t.csv", *flags, **options)


def column(cells, *flags, name="x", separator="\t", **options):
    """A table whose first column has these cells."""
    rows = [f"{cell}{separator}{k % 3}\n" for k, cell in enumerate(cells)]
    content = f"{name}{separator}y\n" + "".join(rows)
    return read(content, "--sep", separator, "--header", "1", *flags, **options)


def kinds(table):
    return [table.kind(j) for j in range(len(table.names))]


def cells_of(levels):
    return [None if pd.isna(cell) else cell for cell in levels]


def fitted(capsys, *arguments):
    status = main(["fit", *map(str, arguments), "--json"])
    output = capsys.readouterr()
    assert status == 0, output.err
    return json.loads(output.out)


# Kinds of column

KINDS = {
    "numeric": [
        ["1", "2.5", "NA", "None"],
        ["020", "060", "020"],
        ["20240131", "20240231"],
        ["19500000", "20100000"],
        ["True", "FALSE", "true"],
        ["1", "2", "oops", "4"],
        ["1248 CC", "1498 CC", "1248 CC", "1248 CC"],
        ["36 months", "60 months"] * 5,
        ["60kg", "72kg", "81kg"],
        [f"{k} kmpl" for k in range(20)] + ["17 km/kg"],
        ["$5", "$7"] * 5,
    ],
    "category": [
        ["north", "south", "north"],
        ["yes", "no", "", "no"],
        ["True", "False", "", "True"],
        ["None", "Low", "None", "None"],
        ["1Story", "2Story"] * 5,
        ["1st", "2nd", "3rd", "4th", "4th"],
        ["18-24", "25-34", "65+", "18-24"],
        ["6 months", "1 year", "2 years"] * 3,
        ["<=50K", ">50K", ">50K"],
        ["May", "June", "May"],
        ["190Nm@ 2000rpm", "250Nm@ 1500-2500rpm", "190Nm@ 2000rpm"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCDEF"] * 2,
        ["shed", "pool"] + [""] * 20,
    ],
    "free text": [
        ["Ann", "Bob", "Cy"],
        [f"C{k}" for k in range(30)] + ["C1", ""],
        [f"note {k}" for k in range(20_000)],
        ["12 Main St", "7 Elm Rd", "3 Oak Ave", "45 High St", "9 Mill Lane"],
    ],
    "dates": [
        ["2020-01-31", "2020-01-31", "unknown"],
        *(
            [spelling] * 3
            for spelling in [
                "31/01/2020",
                "1/31/20",
                "31.01.2020",
                "2020-01",
                "2020-01-31T10:00:00.5+01:00",
                "2020-01-31 10:00:00 UTC",
                "1/31/2020 9:05 PM",
                "20141013T000000",
                "31-Jan-20",
                "5 Jan",
                "Jan-20",
                "January 31st, 2020",
                "Fri, 31 Jan 2020",
                "2020Q1",
                "10:30",
            ]
        ),
    ],
    "dates as numbers": [["20240131", "20240201", "", "19991231"]],
    "empty": [["", "NA", "?"], ["None", "NA ", ""]],
}


@pytest.mark.parametrize(
    ("kind", "cells"), [(kind, cells) for kind, cases in KINDS.items() for cells in cases]
)
def test_kinds(kind, cells):
    assert column(cells).kind(0) == kind


@pytest.mark.parametrize(
    "name",
    [
        "id",
        "ID",
        "No",
        "No.",
        "Order",
        "PID",
        "user_id",
        "userId",
        "CustomerID",
        "customerid",
        "index",
        "Row",
        "#",
        "Unnamed: 0",
        "S.No",
        "Order Number",
        "id_client",
        "N°",
        "Subject",
        "SKU",
    ],
)
def test_identifiers(name):
    assert column(["7", "3", "", "0012"], name=name).kind(0) == "identifier"
    assert column(["7", "3", "3"], name=name).kind(0) == "numeric"
    assert column(["7", "3.5", "1"], name=name).kind(0) == "numeric"


@pytest.mark.parametrize(
    "name",
    [
        "paid",
        "PAID",
        "humid",
        "Bid",
        "order_total",
        "No of rooms",
        "Price index",
        "Atomic number",
        "NO2",
    ],
)
def test_names_that_only_resemble_identifiers(name):
    assert column(["7", "3", "12"], name=name).kind(0) == "numeric"


def test_long_identifiers_differ_in_their_last_digits():
    assert column([10**18 + k for k in range(3)], name="id").kind(0) == "identifier"


def test_types_in_parquet():
    days = pd.date_range("2020", periods=4)
    columns = {
        "codes": pa.array(["02", "01", "02", "03"]).dictionary_encode(),
        "numbers": pa.array([3, 1, 3, 2]).dictionary_encode(),
        "moment": days,
        "day": days.date,
        "time": days.time,
        "span": days - days[0],
        "truth": [True, None, False, True],
        "lists": [[1], [2, 3], [], [4]],
        "amount": pa.array(["1.234", "2.500", None, "3.000"]).cast(pa.decimal128(6, 3)),
        "nothing": pa.nulls(4),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    table = opened("t.parquet", "--decimal", ",")
    assert kinds(table) == [
        *["category"] * 2,
        *["dates"] * 4,
        *["category", "free text", "numeric", "empty"],
    ]
    assert list(table.levels(0).categories) == ["02", "01", "03"]
    assert_array_equal(table.numbers(6), [1, GAP, 0, 1])
    assert_array_equal(table.numbers(8), [1.234, 2.5, GAP, 3])


# Levels

SHOPS = pd.DataFrame(
    {
        "town": ["Köln", "New Bern", "Köln", None, "New Bern", "Köln"],
        "veneer": ["None", "Stone", "NA", "None", None, "Stone"],
        "open": [True, False, None, True, True, False],
        "rooms": [4, 10, None, 4, 2.5, 10],
        "zip": ["01", "010", "10", "01", None, "10"],
        "day": pd.to_datetime(["2020-01-31", "2020-02-01"] * 3),
        "sales": [1.5, 2.25, 3, 5, 1.125, 8],
    }
)
LEVELS = {
    "town": ["Köln", "New Bern"],
    "veneer": ["None", "Stone"],
    "open": ["False", "True"],
    "rooms": ["2.5", "4", "10"],
    "zip": ["01", "010", "10"],
    "day": ["2020-01-31", "2020-02-01"],
}
CODES = {
    "town": [0, 1, 0, -1, 1, 0],
    "veneer": [0, 1, -1, 0, -1, 1],
    "open": [1, 0, -1, 1, 1, 0],
    "rooms": [1, 2, -1, 1, 0, 2],
    "zip": [0, 1, 2, 0, -1, 2],
    "day": [0, 1, 0, 1, 0, 1],
}
SHOPS_CSV = SHOPS.to_csv(index=False, lineterminator="\n")
TEXT_FORMS = {
    "commas": SHOPS_CSV,
    "tabs": SHOPS.to_csv(index=False, sep="\t"),
    "decimal commas": SHOPS.to_csv(index=False, sep=";", decimal=","),
    "quoted": SHOPS.to_csv(index=False, quoting=1),
    "padded": SHOPS_CSV.replace(",", " , "),
    "no-break spaces": SHOPS_CSV.replace("New Bern", "New\u00a0Bern\u00a0"),
    "as R writes it": SHOPS.to_csv(index=False, na_rep="NA").replace("True", "TRUE"),
    "whole numbers": SHOPS_CSV.replace(".0,", ","),
    "decomposed": SHOPS_CSV.replace("Köln", unicodedata.normalize("NFD", "Köln"), 1),
}


def assert_is_shops(table):
    assert table.names == list(SHOPS)
    assert kinds(table) == [*["category"] * 3, "numeric", "numeric", "dates", "numeric"]
    for j, name in enumerate(LEVELS):
        assert list(table.levels(j).categories) == LEVELS[name]
        assert table.levels(j).codes.tolist() == CODES[name]
    assert_array_equal(table.numbers(6), SHOPS["sales"])


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_each_form_of_text_gives_the_same_levels(form):
    assert_is_shops(read(TEXT_FORMS[form]))


def test_workbooks_and_parquet_give_the_same_levels():
    SHOPS.to_excel("t.xlsx", index=False)
    SHOPS.to_parquet("t.parquet")
    assert_is_shops(opened("t.xlsx"))
    assert_is_shops(opened("t.parquet"))


def test_a_typed_category_keeps_its_order():
    sizes = pd.Categorical(["L", "S", None, "M"], ["S", "M", "L", "XL"])
    pd.DataFrame({"size": sizes}).to_parquet("t.parquet")
    levels = opened("t.parquet").levels(0)
    assert list(levels.categories) == ["S", "M", "L"]
    assert cells_of(levels) == ["L", "S", None, "M"]


def test_a_level_is_spelled_alike_whatever_the_other_rows_hold():
    for others in [], ["A"], ["2.5"], [""]:
        assert cells_of(column(["4.0", "007", *others]).levels(0))[:2] == ["4", "007"]
    for others in [], [""], ["maybe"]:
        assert cells_of(column(["TRUE", *others]).levels(0))[0] == "True"
    assert cells_of(column(["None", "None"]).levels(0)) == ["None", "None"]


@pytest.mark.parametrize("slip", ["North", "north.", "\uff4eorth"])
def test_levels_that_are_nearly_alike_get_a_warning(commands, slip):
    table = pd.DataFrame({"x": ["north", "south", slip] * 2, "y": range(6)})
    output = commands.fit(table)
    assert re.search("column 'x': .*'north'.* are taken as two levels", output.err)
    assert "x: 3 levels" in output.out


def test_cells_are_read_again_as_written_below_a_wider_title():
    table = read("Sales, by shop, in 2020, all\nshop,x\n01,1.50\n\n02,NA\n01,3\n")
    assert list(table.levels(0)) == ["01", "02", "01"]
    cells, _ = table.verbatim([1, 0])
    assert cells.to_numpy().tolist() == [["1.50", "01"], ["NA", "02"], ["3", "01"]]


def test_codes_keep_their_zeros_where_a_long_column_turns_to_text():
    cells = ["007", "7"] * 300_000 + ["A"]
    assert column(cells).levels(0).value_counts().to_dict() == {"007": 3e5, "7": 3e5, "A": 1}


# Numbers


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "0,5"], [1234.5, 1234, 0.5]),
        (["1 234,5", "1\u00a0234,5", "1\u202f234"], [1234.5, 1234.5, 1234]),
        (["1'234.5", "1\u2019234"], [1234.5, 1234]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["12,34,567", "1,234"], [1234567, 1234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1234,567", "1,234"], [1234.567, 1.234]),
        (["\u22125", "+3", "1,5E-3", "2,5-"], [-5, 3, 0.0015, -2.5]),
        (["$1,234", "-$5", "$-5", "($7)", "$ (7)"], [1234, -5, -5, -7, -7]),
        (["US$16,185.00", "(US$4,533.75)", " US$ -  "], [16185, -4533.75, 0]),
        (["1.234,50 €", "-3,00€", "- €"], [1234.5, -3, 0]),
        (["EUR 5", "7 EUR"], [5, 7]),
        (["12%", "0.7 %", "(1.1%)", "None"], [0.12, 0.007, -0.011, GAP]),
        (["1248 CC", "998cc", "0", " CC", ""], [1248, 998, 0, GAP, GAP]),
        (["1 year", "2 years"], [1, 2]),
        (["60 m2", "72.5 m²"], [60, 72.5]),
        (["-3.5 °C", "21 °C"], [-3.5, 21]),
    ],
)
@pytest.mark.parametrize("separator", ["\t", ";"])
def test_numbers_as_people_write_them(cells, values, separator):
    table = column(cells, separator=separator)
    assert table.kind(0) == "numeric"
    assert_array_equal(table.numbers(0), values)


def test_other_columns_show_what_a_mark_means():
    assert_array_equal(read('x,y\n"1,234",0.5\n"2,000",1.5\n').numbers(0), [1234, 2000])
    assert_array_equal(read("x;y\n1.234;0,5\n2.000;1,5\n").numbers(0), [1234, 2000])
    assert_array_equal(read("x;y\n1,234;0,5\n2,000;1,5\n").numbers(0), [1.234, 2])
    assert_array_equal(read("x;y\n1.234,5;0.5\n2,5;1.5\n").numbers(1), [0.5, 1.5])


def test_a_mark_may_first_show_far_down():
    table = column(["1"] * 1000 + ["1,234", "2,5", "3,5"], separator=";")
    assert_array_equal(table.numbers(0)[-3:], [1.234, 2.5, 3.5])


@pytest.mark.parametrize(
    ("cell", "separator"), [("1,234", "\t"), ("1,234", ";"), ("1.234", ";"), ("1.234 €", "\t")]
)
def test_a_doubtful_mark_is_asked_about_and_both_answers_work(cell, separator):
    cells, mark = ["5 €" if "€" in cell else "5"] * 500 + [cell], cell[1]
    message = f"line 502, .* --decimal '{mark}' or --thousands '{mark}'"
    with pytest.raises(ValueError, match=message):
        column(cells, separator=separator).numbers(0)
    for flag, value in ("--decimal", 1.234), ("--thousands", 1234):
        assert column(cells, flag, mark, separator=separator).numbers(0)[-1] == value


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_point_beside_whole_hundreds_is_asked_about(separator):
    cells = ["960", "1.700", "1.245"]
    with pytest.raises(ValueError, match=r"'1\.700' could be a fraction or thousands"):
        column(cells, separator=separator).numbers(0)
    table = column(cells, "--thousands", ".", separator=separator)
    assert_array_equal(table.numbers(0), [960, 1700, 1245])
    table = column(["2", "1.700", "1.245"], separator=separator)
    assert_array_equal(table.numbers(0), [2, 1.7, 1.245])


def test_text_in_a_workbook_does_not_change_its_numbers():
    frame = pd.DataFrame({"x": [1.234, 2.345, 3.456], "y": ["1,5", "2,5", "1.000,5"]})
    frame["z"] = ["1,5", "2,5", 1.234]
    frame.to_excel("t.xlsx", index=False)
    for flags in [], ["--decimal", ","]:
        table = opened("t.xlsx", *flags)
        assert_array_equal(table.numbers(0), frame["x"])
        assert_array_equal(table.numbers(1), [1.5, 2.5, 1000.5])
    assert_array_equal(table.numbers(2), [1.5, 2.5, 1.234])
    with pytest.raises(ValueError, match="line 4, column 'z'"):
        opened("t.xlsx").numbers(2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["23.4 kmpl", "21 kmpl", "17.3 km/kg"], "mixes units, as in '17.3 km/kg' and '23.4 kmpl'"),
        (["$5", "$6", "€7"], "mixes units"),
        (["5 mW", "6 mW", "7 MW"], "mixes units"),
        (["5 m2", "6 m2", "7 m3"], "mixes units"),
        (["12%", "15%", "0.12"], "mixes units"),
        (["500", "700", "1.2K"], "mixes units"),
        (["5", "6", "-"], "'-' could be zero or a gap"),
        (["5", "6", "<0.1"], "'<0.1' is not a plain number"),
        (["5", "6", "7-"], "is not a plain number"),
        (["5", "6", "(7"], "is not a plain number"),
        (["5", "6", "1,23,4"], "is not a plain number"),
        (["5", "6", "1e999"], "is not a plain number"),
        (["1.5", "2.5", "3,5"], "'3,5' is not a plain number where the decimal mark is '.'"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(cells, message):
    table = column(cells)
    assert table.kind(0) == "numeric"
    with pytest.raises(ValueError, match=f"line 4, column 'x': .*{message}"):
        table.numbers(0)


@pytest.mark.parametrize(
    ("arguments", "advised"),
    [
        ("", ["--exclude", "--categories"]),
        ("--target x", ["--exclude", "--categories"]),
        ("--features x 1", ["--features", "--categories"]),
        ("--features 1", ["--categories"]),
        ("--target 'THE DOORS'", []),
        ("--sample-weight 1", []),
    ],
)
def test_flags_are_advised_only_where_they_help(capsys, tmp_path, arguments, advised):
    (tmp_path / "t.csv").write_text("the doors,x,y\n2,1,5\n3+,2,7\n2,4,8\n3+,3,1\n2,9,4\n")
    flags = shlex.split(arguments)
    assert main(["fit", "t.csv", *flags]) == 1
    message = capsys.readouterr().err
    assert re.findall(r"--\w+", message) == advised
    for advice in re.findall(r"use (--\w+ 'the doors')", message):
        assert fitted(capsys, "t.csv", *flags, *shlex.split(advice))["n_rows"] == 5


def test_no_flag_is_advised_for_a_column_that_is_needed(commands):
    clean = "x,z,y\n1,1,2\n2,0,3\n3,4,5\n4,2,6\n5,2,7\n"
    commands.fit(clean, "--save", "m.npz")
    bad_feature, bad_target = clean.replace("3,4", "3+,4"), clean.replace("6", "6+")
    for message in (
        commands.error(bad_target),
        commands.error(bad_feature, "--resume", "m.npz"),
        commands.predict(bad_feature, status=1).err,
        commands.error(clean, "--validation", "new.csv"),
    ):
        assert message.strip().endswith("Correct it")


# Totals

SALES = """\
id,region,units,price,sales
1,north,12,2.5,30.1
2,south,7,3.1,21.7
3,north,31,1.9,58.9
4,south,18,2.2,39.6
"""


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,68,9.7,150.3",
        ",Grand total:,68,9.7,150.3",
        "5,SUM,68,9.7,150.3",
        "10,Total,68,9.7,150.3",
        ",,Total,,150.3",
        "Total,,68,2.4,150.3",
        "Total,,68,2.21,150",
        "Total,-,69,-,150.4",
        "Gesamt,,68,,",
        ",,68,9.7,150.3",
        ",,68,2.425,150.3",
        ",,,,150.3",
        ",Yhteensä,68,9.7,150.3",
        "Total,,68,9.7,150.3\n,,,,\nAverage,,17,2.43,37.6\nSource: our books",
        "Average,,17,2.43,37.6\nTotal,,68,9.7,150.3",
        "Mean,,17,2.43,37.6\nSD,,10.4,0.51,16.0\nMax,,31,3.1,58.9",
        "Subtotal,,68,9.7,150.3\nTotal,,68,9.7,150.3",
        "Grand Total,,17,2.425,37.575",
        "Total,,90,,200.5",
    ],
)
def test_a_row_of_totals_is_left_out(footer):
    table = read(f"{SALES}{footer}\n")
    assert table.totals == "line 6"
    assert kinds(table) == ["identifier", "category", "numeric", "numeric", "numeric"]
    assert_array_equal(table.numbers(2), [12, 7, 31, 18])
    assert list(table.levels(0)) == ["1", "2", "3", "4"]
    assert list(table.levels(1).categories) == ["north", "south"]
    assert len(table.bare_rows) == 4


def test_totals_in_other_places_and_forms():
    header, body = SALES.split("\n", 1)
    table = read(f"{header}\n,Total,68,9.7,150.3\n{body}")
    assert (table.totals, table.place(0)) == ("line 2", "t.csv, line 3")
    table = read('x,y\n1 kg,"$1,200.00"\n2 kg,($50.00)\n\nTotal,"$1,150.00"\n')
    assert (table.totals, table.numbers(1).tolist()) == ("line 5", [1200, -50])
    frame = pd.read_csv(io.StringIO(SALES + ",Total,68,9.7,150.3"))
    frame.astype({"region": "category"}).to_parquet("t.parquet")
    table = opened("t.parquet")
    assert (table.totals, list(table.levels(1).categories)) == ("row 5", ["north", "south"])


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2\n2,4\n3,6\n",
        "x,y\n0,0\n0,0\n0,0\n0,0\n",
        "x,y\n" + "".join(f"{2**k},{3 * 2**k}\n" for k in range(20)),
        SALES + "5,north,68,9.7,150.3\n",
        SALES + "5,Total,20,2.0,40.0\n",
        SALES + "5,east,68,20.0,1360.0\n",
        SALES + "5,SD,9,2.0,18.0\n6,Max,17,2.4,40.8\n",
    ],
)
def test_a_last_observation_stays(content):
    table = read(content)
    assert (table.totals, len(table.bare_rows)) == (None, content.count("\n") - 1)


@pytest.mark.parametrize(
    "content", ["x,y\n100,1\n200,2\n300,3\n400,4\n1000,10\n", SALES + "5,Total Wine,90,,200.5\n"]
)
def test_a_row_that_may_be_totals_stays_with_a_warning(content):
    with pytest.warns(UserWarning, match="is taken as data"):
        table = read(content)
    assert (table.totals, len(table.bare_rows)) == (None, content.count("\n") - 1)


@pytest.mark.filterwarnings("ignore:.*taken as data")
def test_random_tables_lose_their_totals_and_nothing_else():
    r = np.random.default_rng(0)
    for _ in range(150):
        n, d = r.integers(4, 30), r.integers(2, 5)
        exact = r.lognormal(3, 1, (n, d)) - r.choice([0, 30], d)
        frame = pd.DataFrame(exact.round(r.integers(3))).add_prefix("x")
        assert read(frame.to_csv(index=False)).totals is None
        frame = pd.DataFrame(np.vstack([abs(exact), abs(exact).sum(0)]).round(2)).add_prefix("x")
        assert read(frame.to_csv(index=False)).totals == f"line {n + 2}"


@pytest.mark.parametrize("label", ["Subtotal", "north Total"])
@pytest.mark.parametrize("footer", ["", "south Total,11,15\n", "Grand Total,16,24\n"])
def test_subtotals_are_an_error(label, footer):
    content = f"region,x,y\nnorth,2,4\nnorth,3,5\n{label},5,9\nsouth,4,7\nsouth,7,8\n{footer}"
    with pytest.raises(ValueError, match="line 4 holds a subtotal"):
        read(content)


def test_a_level_named_total_is_no_subtotal():
    table = read("brand,x,y\nShell,2,4\nBP,3,6\nTotal,4,5\nShell,4,7\nTotal,3,8\n")
    assert (table.totals, len(table.bare_rows)) == (None, 5)


# Layouts


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("region,kind\nnorth,flat\nsouth,house\n", ["region", "kind"], 2),
        ("Flats\n\nregion,kind\nnorth,a|b\n", ["region", "kind"], 1),
        ("region;kind\nRome, Italy;flat\nOslo;house\n", ["region", "kind"], 2),
        ("term\n36 months\n60 months\n", ["term"], 2),
        ("loan term,region\n36 months,north\n60 months,south\n", ["loan term", "region"], 2),
        ("model,price\nModel 3 2019,35000\nModel 3 2020,37000\n", ["model", "price"], 2),
        ("term\tregion\ty\n36 months\tnorth\t5\n60 months\tsouth\t7\n", ["term", "region", "y"], 2),
        ("town\ty\nNew Bern\t5\nOslo\t7\nNew Bern\t6\nOslo\t1\n", ["town", "y"], 4),
        ("town, y\nNew Bern, 5\nOslo, 7\nNew Bern, 6\nOslo, 1\n", ["town", "y"], 4),
        ('a,y\nb,1\nb,2\nb,3\n"58 g, 24 m, 98 s",4\nb,5\nb,6\nb,7\n', ["a", "y"], 7),
        ("Flats, sold\ntown x y\nRome 1 2\nOslo 3 5\n", ["town", "x", "y"], 2),
        ("town;y\nRome, Italy;1,5\nRome, Italy;2,5\nOslo, Norway;3,5\n", ["town", "y"], 3),
        ("y\ttags\n1.5\ta; b\n2.5\tc; d\n", ["y", "tags"], 2),
        ("1stFloor,2020 sales\n1,2\n3,5\n", ["1stFloor", "2020 sales"], 2),
        ("country,2019,2020\nChad,5,6\nPeru,7,9\n", ["country", "2019", "2020"], 2),
        (
            "id,2020,2010,2000,sum\n1,5,6,1,12\n2,7,9,1,17\n",
            ["id", "2020", "2010", "2000", "sum"],
            2,
        ),
        ("Source,WDI\n\nland,code,1960,1961\nChad,TD,5,6\n", ["land", "code", "1960", "1961"], 1),
        ("Flats, 2020\n\n91,2;3;329\n46,7;6;1622\n", ["column1", "column2", "column3"], 2),
        ("Flats, 2020\n\n0\t6\t52,85\n1\t0\t70,66\n", ["column1", "column2", "column3"], 2),
        (
            "Run 3\nfloor area;y;town\n4,5;4,2;Route 66\n1,2;6,4;New Bern\n",
            ["floor area", "y", "town"],
            2,
        ),
        ("Flats\n3 yes 10.5\n7 no 70.2\n", ["column1", "column2", "column3"], 2),
        ("Ann,1950,1951\nBob,1960,1990\n", ["column1", "column2", "column3"], 2),
        ("Runs,3\nSpeed,20\nHeat,5\n\na,b,c\n1,2,3\n4,5,7\n2,2,1\n3,1,1\n", ["a", "b", "c"], 4),
    ],
)
def test_layouts(content, names, rows):
    table = read(content, command=("predict", "m.npz"))
    assert (table.names, len(table.bare_rows)) == (names, rows)


def test_a_given_header_loses_no_row_with_gaps():
    assert len(read("region,x\nnorth,\nsouth,1\nnorth,2\n", "--header", "1").bare_rows) == 3


@pytest.mark.parametrize("flags", [[], ["--header", "1"]])
def test_a_spoilt_first_row_is_not_taken_for_names_or_units(flags):
    table = read("region,y\nnorth,#DIV/0!\nsouth,1\nnorth,2\n", *flags)
    with pytest.raises(ValueError, match="line 2, column 'y': '#DIV/0!'"):
        table.numbers(1)


def test_a_row_of_units_is_named():
    with pytest.raises(ValueError, match=r"line 2 has words and no numbers\. If units"):
        read("x,z,y\n,-,$\n1,2,3\n2,5,4\n").numbers(1)


def test_a_workbook_with_a_cover_names_its_other_sheets():
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame({"About": ["Our shops"]}).to_excel(book, sheet_name="Cover", index=False)
        SHOPS.to_excel(book, sheet_name="Data", index=False)
    with pytest.raises(ValueError, match="--sheet: 'Data'"):
        opened("t.xlsx")
    assert_is_shops(opened("t.xlsx", "--sheet", "Data"))


def test_a_sheet_may_be_named_beside_a_validation_file_of_text(capsys):
    SHOPS.to_excel("t.xlsx", sheet_name="Data", index=False)
    SHOPS.to_csv("v.csv", index=False)
    report = fitted(
        capsys, "t.xlsx", "--features", "town", "--sheet", "Data", "--validation", "v.csv"
    )
    assert report["validation"]["r2"] == pytest.approx(report["r2"])
    with pytest.raises(ValueError, match="--sheet is for workbooks"):
        opened("v.csv", "--sheet", "Data")


def test_spaces_in_aligned_text_must_be_quoted():
    content = "town x y\nOslo 1 2\nRiga 2 2\nNew Bern 3 5\nNew Bern 4 4\n"
    with pytest.raises(ValueError, match="quote text that holds spaces"):
        read(content)
    assert read(content.replace("New Bern", '"New Bern"')).names == ["town", "x", "y"]


def test_an_unusual_separator_must_be_named():
    with pytest.raises(ValueError, match="--sep"):
        read("x:y\n1:2\n3:5\n")
    assert read("x:y\n1:2\n3:5\n", "--sep", ":").names == ["x", "y"]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("prefix", ["", "x"])
def test_a_very_wide_table(index, prefix):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 7000))).add_prefix(prefix)
    table = read(frame.to_csv(index=index))
    assert table.names[index:] == list(frame)
    assert_array_equal(table.numbers(len(table.names) - 1), frame.iloc[:, -1])


def block(names, rows):
    lines = [",".join(str((k * k + j) % 11) for j in range(len(names))) for k in range(rows)]
    return "\n".join([",".join(names), *lines, ""])


@pytest.mark.parametrize("names", ["abc", "de", "defg"])
@pytest.mark.parametrize("between", ["", "\n", "\nLast year\n"])
@pytest.mark.parametrize(("upper", "lower"), [(3, 30), (30, 3), (500, 3), (500, 2000)])
def test_a_second_table_is_named_by_its_line(names, between, upper, lower):
    content = block("abc", upper) + between + block(names, lower)
    first, header = upper + 2 + bool(between), upper + 2 + between.count("\n")
    with pytest.raises(ValueError, match="second table") as error:
        read(content).numbers(0)
    assert any(f"line {line}" in str(error.value) for line in (first, header))
    table = read(content, "--header", str(header))
    assert (table.names, len(table.numbers(0))) == (list(names), lower)


# Kinds of file


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "GZ"])
def test_compressed_files(suffix):
    SHOPS.to_csv(f"t.csv.{suffix}", index=False, sep=";", decimal=",", encoding="cp1252")
    assert_is_shops(opened(f"t.csv.{suffix}", "--encoding", "cp1252"))


def test_a_zip_holds_one_table():
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.mkdir("shops")
        archive.writestr("shops/t.csv", SHOPS_CSV)
        archive.writestr("__MACOSX/shops/._t.csv", b"\0\5")
    assert_is_shops(opened("t.zip"))
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("other.csv", SALES)
    with pytest.raises(ValueError, match="it holds 2 files"):
        opened("t.zip")


@pytest.mark.parametrize("name", ["t.gz", "t.bz2", "t.xz", "t.zip", "t.xls", "t.xlsx"])
@pytest.mark.parametrize(
    "content",
    [b"", SALES.encode(), gzip.compress(SALES.encode())[:-20]],
    ids=["empty", "text", "cut"],
)
def test_a_damaged_file_is_named_in_one_line(capsys, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert main(["fit", name]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert name in line


# Published tables. The figures are from pandas and statsmodels.


@pytest.mark.parametrize(
    ("arguments", "rows", "r2"),
    [
        ("Concrete_Data.xls", 1030, 0.615465),
        ("car_details.csv --target selling_price --features year km_driven engine", 7908, 0.396644),
    ],
)
def test_published_fits(capsys, reference_data, arguments, rows, r2):
    name, *flags = shlex.split(arguments)
    report = fitted(capsys, reference_data / "tables" / name, *flags)
    assert report["n_rows"] == rows
    assert report["r2"] == pytest.approx(r2, abs=5e-7)


def test_the_kinds_of_ames(reference_data):
    path = reference_data / "tables/AmesHousing.csv"
    numeric = pd.read_csv(path).iloc[:, 2:].dtypes.map(pd.api.types.is_numeric_dtype)
    expected = ["numeric" if is_numeric else "category" for is_numeric in numeric]
    assert kinds(opened(path)) == ["identifier", "identifier", *expected]


def test_the_units_of_cars(reference_data):
    path = reference_data / "tables/car_details.csv"
    table = opened(path)
    power = pd.to_numeric(pd.read_csv(path)["max_power"].str.removesuffix("bhp").str.strip())
    assert_allclose(table.numbers(table.find("max_power")), power, rtol=1e-15)
    with pytest.raises(ValueError, match=r"line 8, column 'mileage': it mixes units"):
        table.numbers(table.find("mileage"))


def test_the_amounts_of_the_financial_sample_add_up(reference_data):
    table = opened(reference_data / "tables/financial_sample.csv")
    gross, discounts, costs, profit = (
        table.numbers(table.find(name)) for name in ["Gross Sales", "Discounts", "COGS", "Profit"]
    )
    assert (gross[0], len(gross), table.kind(table.find("Date"))) == (32370, 700, "dates")
    assert_allclose(gross - discounts - costs, profit, atol=0.011)


def test_the_years_of_the_world_bank(reference_data):
    path = reference_data / "tables/world_bank_population.csv"
    table = opened(path)
    assert_array_equal(table.numbers(table.find("2015")), pd.read_csv(path)["2015"])
