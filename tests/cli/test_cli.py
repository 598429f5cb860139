import io
import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastgd
from fastgd._cli import main
from tests.categories.one_hot import one_hot
from tests.conftest import ROOT
from tests.plot.pictures import assert_holds, pictures_of, pixels_of_axes
from tests.reference import assert_close, least_squares

CLEAN = """\
size,floor area,city,price
1.5,60,Rome,1200.5
1.75,72,Oslo,2300.25
1.8,81,New Bern,1900
1.62,55,Riga,1500.75
1.9,95,Kyiv,3100.5
1.55,-3,Nice,990.1
"""
HEADER, *ROWS = CLEAN.splitlines()
BODY = "\n".join(ROWS) + "\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))
EXPECTED = least_squares(FRAME[["size", "floor area"]], FRAME["price"])


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds `content` as t.csv."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, content=CLEAN, status=0):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        found = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert found == status, output.err
        if status:
            assert len(output.err.splitlines()) == 1
        return output

    return run


def weights(output):
    report = json.loads(output.out)
    return np.array([report["intercept"], *report["coef"].values()])


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "aligned": FRAME.replace("New Bern", '"New Bern"')
    .rename(columns={"floor area": "area"})
    .to_string(),
    "byte-order mark": "\ufeff" + BODY,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "padded": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("Oslo,2300.25\n", "Oslo,2300.25\n\n,,,\n   \n") + ",,,\n\n",
    "empty columns": "".join(f",{line.replace(',', ',,', 1)},,\n" for line in CLEAN.splitlines()),
    "title": "Flats, as sold\n\nExported,2024\n" + CLEAN,
    "padded title": "Flats,,,\n,,,\n" + CLEAN,
    "group names": "Flat,,Sale,\n" + CLEAN,
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "comment header": "# " + CLEAN,
    "no header": BODY,
    "title and no header": "Flats\n\n" + BODY,
    "row index": FRAME.to_csv(),
    "row index without its cell": FRAME.to_csv(index_label=False),
    "numbered columns": FRAME.drop(columns="city").set_axis(range(3), axis=1).to_csv(),
    "line break in a cell": CLEAN.replace("New Bern", '"New\nBern"'),
    "line break in a name": CLEAN.replace("floor area", '"floor\narea"'),
    "gap below the names": f"{HEADER}\n\n{BODY}",
    "row index after a margin": "".join(f",{line}\n" for line in FRAME.to_csv().splitlines()),
    "thousands": CLEAN.replace(",", "\t").replace("1200.5", "1,200.5"),
    "dollars": FRAME.assign(price=FRAME.price.map("${}".format)).to_csv(index=False),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "dirt in a text column": CLEAN.replace("Rome", "#REF!").replace("Oslo", "12"),
}


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them(cli, form):
    output = cli("fit", "t.csv", "--json", content=SAME[form])
    assert_allclose(weights(output), EXPECTED, rtol=1e-11)
    assert json.loads(output.out)["n_rows"] == 6
    assert "missing" not in output.err


@pytest.mark.parametrize(
    "form", ["line break in a cell", "empty rows", "decimal commas", "windows"]
)
def test_a_large_file(cli, form):
    header, body = SAME[form].split("\n", 1)
    content = f"{header}\n{body * 50_000}"
    output = cli("fit", "t.csv", "--json", "--exclude", "city", content=content)
    assert_allclose(weights(output), EXPECTED, rtol=1e-10)
    separator = header[4]
    content += separator.join(["1", "oops", "x", "3"])
    line = content.count("\n") + 1
    assert f"line {line}, column 'floor area'" in cli("fit", "t.csv", content=content, status=1).err


SETTLED = {
    "other encoding": (CLEAN.replace("Rome", "Köln").encode("cp1252"), "--encoding", "cp1252"),
    "utf-16": (CLEAN.encode("utf-16"), "--encoding", "utf-16"),
    "utf-16 unmarked": (CLEAN.encode("utf-16-le"), "--encoding", "utf-16-le"),
    "units row": (f"{HEADER}\nm,m2,,EUR\n{BODY}", "--header", "1"),
    "a number for a name": (f"size,2020,city,price\n{BODY}", "--header", "1"),
    "whole numbers for names": (
        "400,450,city,500\n"
        + FRAME.astype({"floor area": float}).to_csv(header=False, index=False),
        "--header",
        "1",
    ),
    "units after a gap": (f"{HEADER}\n\nm,m2,,EUR\n{BODY}", "--header", "1"),
    "years for names": (f"2019,2020,city,2021\n{BODY}", "--header", "1"),
}


@pytest.mark.parametrize("form", SETTLED)
def test_the_message_names_the_flag_that_settles_it(cli, form):
    content, flag, value = SETTLED[form]
    assert flag in cli("fit", "t.csv", content=content, status=1).err
    assert_allclose(weights(cli("fit", "t.csv", "--json", flag, value, content=content)), EXPECTED)


def test_a_comma_before_three_digits_is_not_guessed(cli):
    content = "x;y\n1;2,000\n2;4,000\n3;6,000\n"
    assert "--decimal ',' or --thousands ','" in cli("fit", "t.csv", content=content, status=1).err
    for flag, slope in ("--decimal", 2), ("--thousands", 2000):
        assert weights(cli("fit", "t.csv", "--json", flag, ",", content=content))[
            1
        ] == pytest.approx(slope)


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (CLEAN.replace("72", "7x2"), [], "line 3, column 'floor area': '7x2'"),
        (CLEAN.replace("60", "abc"), [], "line 2, column 'floor area'"),
        (CLEAN.replace("81", "inf"), [], "line 4, column 'floor area'"),
        (BODY.replace("60", "abc"), [], "line 1 could be column names or data"),
        (CLEAN.replace("New Bern", "Bern,CH"), [], "line 4 has more cells"),
        (CLEAN.replace("Riga", '"Riga'), [], "quote"),
        ("a b c\n1 2 3\n4 6\n7 8 9\n1 3 2\n", [], "line 3 has fewer cells"),
        (
            CLEAN.replace("Rome", '"Rome').replace("Riga", '"Riga"'),
            [],
            "line 2: a quote is not closed",
        ),
        ('a,b\n1,"1,200"\n2,"1,5"\n', ["--thousands", ","], "line 3, column 'b': '1,5'"),
        ("a\t\tb\ty\n1\t5\t\t18\n2\t3\t\t9\n", [], "--sep space"),
        (CLEAN, ["--target", "prise"], "Did you mean 'price'"),
        (CLEAN, ["--target", "city"], "line 2, column 'city'"),
        (CLEAN, ["--target", "1", "--features", "size"], "named twice"),
        (CLEAN, ["--sample-weight", "2"], "line 7: the weight is negative"),
        (CLEAN, ["--learning-rate", "1"], "largest stable rate"),
        (CLEAN, ["--resume", "t.csv"], "not a fastgd model"),
        (CLEAN, ["--save", "nowhere/m.npz"], "folder is missing"),
        ("", [], "empty"),
        (HEADER, [], "no rows"),
        ("x\n1\n2\n", [], "no column to be a feature"),
    ],
)
def test_errors_take_one_line(cli, content, arguments, message):
    assert message in cli("fit", "t.csv", *arguments, content=content, status=1).err


def test_the_report_says_what_was_left_out(cli):
    content = FRAME.to_csv().replace("72", "?").replace("1900.0", "") + "6,NA,NA,NA,NA\n"
    report = cli("fit", "t.csv", content=content).out
    assert "column1 (row index), city (too many levels)" in report
    assert "3 rows with a missing value" in report
    assert "Rows            4\n" in report


def test_unused_columns_may_be_dirty(cli):
    output = cli(
        "fit",
        "t.csv",
        "--json",
        "--target",
        "PRICE",
        "--features",
        "1",
        content=CLEAN.replace("72", "7x2").replace("81", ""),
    )
    assert_allclose(weights(output), least_squares(FRAME[["size"]], FRAME["price"]))
    assert list(json.loads(output.out)) == [
        "intercept",
        "coef",
        "n_rows",
        "n_iter",
        "status",
        "cost",
        "rmse",
        "r2",
        "left_out",
        "stderr",
    ]


def test_parquet_and_workbooks(cli):
    FRAME.assign(day=pd.date_range("2020", periods=6)).to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        FRAME.to_excel(book, startrow=2, startcol=1, index=False)
        FRAME.astype(object).replace(72, "oops").to_excel(book, sheet_name="bad", startrow=2)
    for name in "t.parquet", "t.xlsx":
        assert_allclose(weights(cli("fit", name, "--json")), EXPECTED)
    assert "line 5, column 'floor area'" in cli("fit", "t.xlsx", "--sheet", "bad", status=1).err


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--average --batch-size 2 --sampling replace",
            {"average": True, "batch_size": 2, "sampling": "replace"},
        ),
        (
            "--average 4 --batch-size 4 --drop-last",
            {"average": 4, "batch_size": 4, "drop_last": True},
        ),
        ("--betas 0.5 0.6 --eps 0.1", {"betas": (0.5, 0.6), "eps": 0.1}),
    ],
)
def test_flags_for_stochastic_descent(cli, flags, options):
    output = cli("fit", "t.csv", *f"{flags} --optimizer adam --max-iter 9 --tol 0 --json".split())
    options = {"optimizer": "adam", "max_iter": 9, "tol": 0, **options}
    result = fastgd.fit(FRAME[["size", "floor area"]], FRAME["price"], **options)
    assert weights(output).tolist() == [result.intercept, *result.coef]


def test_options_validation_and_resume(cli):
    flags = ["--optimizer", "adam", "--batch-size", 2, "--loss", "huber", "--l1", 0.1, "--tol", 0]
    cli("fit", "t.csv", *flags, "--max-iter", 10, "--validation", "t.csv", "--save", "m.npz")
    output = cli(
        "fit", "t.csv", "--resume", "m.npz", "--max-iter", "2e1", "--validation", "t.csv", "--json"
    )
    options = {"optimizer": "adam", "batch_size": 2, "loss": "huber", "l1": 0.1, "tol": 0}
    unbroken = fastgd.fit(FRAME[["size", "floor area"]], FRAME["price"], max_iter=20, **options)
    assert weights(output).tolist() == [unbroken.intercept, *unbroken.coef]


@pytest.mark.parametrize("fitted_on", [CLEAN, BODY])
@pytest.mark.parametrize("content", [BODY, "1.5,60\n1.75,72\n1.8,81\n1.62,55\n1.9,95\n1.55,-3\n"])
def test_predict_without_names(cli, fitted_on, content):
    cli("fit", "t.csv", "--save", "m.npz", content=fitted_on)
    flags = []
    if (fitted_on, content) == (CLEAN, BODY):
        assert "--features" in cli("predict", "m.npz", "t.csv", content=content, status=1).err
        flags = ["--features", 1, 2]
    printed = cli("predict", "m.npz", "t.csv", *flags, content=content).out.split()[1:]
    assert_allclose(np.array(printed, float), EXPECTED[0] + FRAME.iloc[:, :2] @ EXPECTED[1:])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predict_gives_a_row_for_each_row(cli, name):
    cli("fit", "t.csv", "--save", "m.npz")
    cli(
        "predict",
        "m.npz",
        "t.csv",
        "--output",
        name,
        content="Floor Area,size\n1,0\n?,1\n,\n0,1\nNA,NA\n\n",
    )
    written = pd.read_csv(name) if name.endswith("csv") else pd.read_parquet(name)
    expected = [EXPECTED[0] + EXPECTED[2], np.nan, np.nan, EXPECTED[0] + EXPECTED[1], np.nan]
    assert_allclose(written["prediction"], expected)
    assert (
        "no column 'floor area'"
        in cli("predict", "m.npz", "t.csv", content="size,x\n1,2", status=1).err
    )


@pytest.mark.parametrize(
    ("content", "empty"),
    [
        ("x,z\n1,5\n,\n,\n", [0, 1, 1]),
        (",\n1,5\n2,3\n", [1, 0, 0]),
        ('x\n1\n\n3\n""\n\n', [0, 1, 0, 1]),
    ],
)
def test_predict_keeps_empty_rows_at_either_end(cli, content, empty):
    features = ["x", "z"] if "," in content else ["x"]
    cli(
        "fit",
        "t.csv",
        "--features",
        *features,
        "--save",
        "m.npz",
        content="x,z,y\n1,2,3\n2,1,5\n4,4,4\n",
    )
    assert [
        row == '""' for row in cli("predict", "m.npz", "t.csv", content=content).out.split()[1:]
    ] == empty


def test_no_output_replaces_an_input(cli, tmp_path):
    cli("fit", "t.csv", "--save", "m.npz")
    (tmp_path / "link.csv").symlink_to("t.csv")
    predict = "predict", "m.npz", "t.csv", "--output"
    for arguments in (
        ("fit", "t.csv", "--save", "./t.csv"),
        (*predict, "link.csv"),
        (*predict, "m.npz"),
    ):
        assert "is an input" in cli(*arguments, status=1).err
        assert (tmp_path / "t.csv").read_text() == CLEAN


def test_fit_draws_its_pictures(cli, tmp_path):
    cli("fit", "t.csv", "--plot", "a/b")
    X, y = FRAME[["size", "floor area"]], FRAME["price"]
    assert_holds(tmp_path / "a/b", pictures_of(tmp_path, fastgd.fit(X, y), X, y))


def test_pictures_follow_the_flags_and_a_resumed_run(cli, tmp_path):
    (tmp_path / "v.csv").write_text("size,price\n1.4,900\n2,2800\n")
    rows = "x,size,w,price\n7,1.5,1,1200\n3,1.75,9,2300\n5,,2,4\n1,1.8,2,1900\n2,1.6,5,1000\n"
    data = "t.csv", "--sample-weight", "w", "--validation", "v.csv"
    flags = "--features size --learning-rate 0.1 --max-iter 2 --tol 0 --save m.npz"
    cli("fit", *data, *flags.split(), content=rows)
    cli("fit", *data, "--resume", "m.npz", "--max-iter", 4, "--plot", "p", content=rows)
    table, held_out = pd.read_csv(io.StringIO(rows)).dropna(), pd.read_csv(tmp_path / "v.csv")
    X, y, weight = table[["size"]], table["price"], table["w"]
    options = {"sample_weight": weight, "validation": (held_out[["size"]], held_out["price"])}
    result = fastgd.fit(X, y, learning_rate=0.1, max_iter=4, tol=0, **options)
    assert_holds(tmp_path / "p", pictures_of(tmp_path, result, X, y, weight))


def test_one_weight_has_no_path(cli, tmp_path):
    flags = "--features size --no-fit-intercept --optimizer gd --plot p"
    cli("fit", "t.csv", *flags.split())
    X, y = FRAME[["size"]], FRAME["price"]
    expected = pictures_of(tmp_path, fastgd.fit(X, y, fit_intercept=False, optimizer="gd"), X, y)
    del expected["path.png"]
    assert_holds(tmp_path / "p", expected)


def pictures_of_example(scratch, name, rates, step_size, max_iter, init=None, **options):
    (X, y), loss = getattr(fastgd.datasets, name)(), options.get("loss", "half_mse")
    result = fastgd.fit(
        X, y, learning_rate=1e-4, max_iter=max_iter, tol=0, engine="fused", init=init, **options
    )
    best_cost = fastgd.fit(X, y, loss=loss).cost
    pictures = pictures_of(scratch, result, X, y, best_cost=best_cost, step_size=step_size)
    runs = fastgd.sweep(X, y, rates, max_iter=2.5e6, init=init, loss=loss)
    pictures["sweep.png"] = [pixels_of_axes(fastgd.plot.sweep(runs))]
    return {f"{name}_{file}": frames for file, frames in pictures.items()}


def test_demo(cli, tmp_path):
    report = cli("demo", "--plot", "pictures").out
    for figure in "3281.92", "2,500,000", "24.93780", "8.103613", "4.02582", "0.721051", "25.8254":
        assert figure in report
    for figure in "48.8208268", "1.01409009", "1.30014281", "5.31455333", "10.273233", "simulated":
        assert figure in report
    rates = [2e-07, 2e-06, 2e-05, 0.00018, 0.00022]
    jobs = pictures_of_example(tmp_path, "job_prospects", rates, False, 2.5e6)
    rates, options = [2.1e-06, 2.1e-05, 0.00021, 0.0019, 0.0023], {"loss": "mse", "step_tol": 1e-4}
    days = pictures_of_example(tmp_path, "temperatures", rates, True, 1000, [1, 1], **options)
    assert_holds(tmp_path / "pictures", jobs | days)


def command(*arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-m", "fastgd", *arguments], cwd=ROOT, text=True, **pipes, **options
    )


def test_standard_input():
    printed, _ = command("fit", "-", "--json").communicate(CLEAN)
    assert json.loads(printed)["intercept"] == pytest.approx(EXPECTED[0])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_prints_and_saves_the_run(cli, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    flags = "--learning-rate 1e-9 --max-iter 1e15 --engine fused --tol 0 --progress --json --save"
    running = command(
        "fit", str(tmp_path / "t.csv"), *flags.split(), str(tmp_path / "m.npz"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )  # fmt: skip
    while "cost=" not in (line := running.stderr.readline()):
        assert line
    running.send_signal(signal.SIGINT)
    printed, notes = running.communicate()
    assert (running.returncode, json.loads(printed)["status"]) == (130, "interrupted")
    assert "Traceback" not in notes
    total = json.loads(printed)["n_iter"] + 5
    assert (
        json.loads(cli("fit", "t.csv", "--resume", "m.npz", "--max-iter", total, "--json").out)[
            "n_iter"
        ]
        == total
    )


@pytest.mark.parametrize(
    ("name", "target", "rows", "form"),
    [
        ("tables/winequality-red.csv", "quality", 1599, {"sep": ";"}),
        ("tables/Advertising.csv", "sales", 200, {"index_col": 0}),
        ("tables/california_housing.csv", "median_house_value", 20433, {}),
        ("tables/Fish.csv", "Weight(g)", 159, {}),
        ("tables/auto-mpg.data", 1, 392, {"sep": r"\s+", "header": None, "na_values": "?"}),
        ("tutorials/ww2data500.csv", 2, 500, {"header": None}),
        ("tutorials/nedrich_data.csv", 2, 100, {"header": None}),
        ("tutorials/ex1data1.txt", 2, 97, {"header": None}),
    ],
)
def test_public_tables(cli, reference_data, name, target, rows, form):
    output = cli("fit", reference_data / name, "--target", target, "--json")
    table = pd.read_csv(reference_data / name, **form)
    table = one_hot(table.drop(columns=8, errors="ignore").dropna())  # without the cars' names
    y = table.pop(target if isinstance(target, str) else target - 1)
    assert json.loads(output.out)["n_rows"] == len(y) == rows
    assert_close(weights(output), least_squares(table, y), 1e-10)


HARD_NUMBERS = [
    "0.00000000000000000027",
    "0000000000000000000001.5",
    "9,007,199,254,740,993.00000000001",
    "1,234,567.8901234567891",
    "-0.30000000000000004",
    "1.2345678901234567e-21",
    "8.41e21",
]


@pytest.mark.parametrize(("decimal", "thousands"), [".,", ",.", ",'", (".", ""), (",", "")])
@pytest.mark.parametrize("last", ["1", "NA", "NA "], ids=["numbers", "a gap", "read as text"])
def test_numbers_are_the_nearest_floats(cli, decimal, thousands, last):
    fastgd.fit([0, 1], [0, 1], init=[0, 1], max_iter=0, tol=0).save("identity.npz")
    marks = str.maketrans({".": decimal, ",": thousands})
    rows = [f"{word.translate(marks)};a\n" for word in [*HARD_NUMBERS, last]]
    flags = ["--decimal", decimal, *(["--thousands", thousands] if thousands else [])]
    output = cli("predict", "identity.npz", "t.csv", *flags, content="x;note\n" + "".join(rows))
    expected = [repr(float(word.replace(",", ""))) for word in HARD_NUMBERS]
    assert output.out.splitlines()[1:-1] == expected


@pytest.mark.parametrize("thousands", [[], ["--thousands", "'"]])
def test_a_point_among_decimal_commas_is_refused(cli, thousands):
    content = "x;y\n1,5;1\n2.5;2\n3,5;4\n"
    output = cli("fit", "t.csv", "--decimal", ",", *thousands, content=content, status=1)
    assert "'2.5' is not a plain number" in output.err


TWO_TARGETS = "fit", "t.csv", "--target", "price", "--target", "SIZE"


def test_several_targets_print_a_list(cli):
    reports = json.loads(cli(*TWO_TARGETS, "--json", "--validation", "t.csv").out)
    for report, name in zip(reports, ["price", "size"], strict=True):
        expected = least_squares(FRAME[["floor area"]], FRAME[name])
        assert_allclose([report["intercept"], report["coef"]["floor area"]], expected)
    assert "Targets         price, size\n" in cli(*TWO_TARGETS).out


def test_several_targets_are_saved_resumed_and_predicted(cli):
    steps = "--learning-rate", 1e-4, "--tol", 0, "--json"
    cli(*TWO_TARGETS, *steps, "--max-iter", 5, "--save", "m.npz")
    resumed = cli("fit", "t.csv", "--resume", "m.npz", "--max-iter", 9, "--save", "m.npz", "--json")
    assert resumed.out == cli(*TWO_TARGETS, *steps, "--max-iter", 9).out
    for targets in ["--target", "size"], ["--target", "size", "--target", "price"]:
        error = cli("fit", "t.csv", "--resume", "m.npz", *targets, status=1).err
        assert "targets 'price', 'size', in this order" in error
    output = cli("predict", "m.npz", "t.csv", content=CLEAN.replace(",72,", ",,"))
    fitted = pd.read_csv(io.StringIO(output.out))
    assert list(fitted) == ["prediction[price]", "prediction[size]"]
    expected = fastgd.load("m.npz").predict(FRAME)
    expected[1] = np.nan
    assert_allclose(fitted, expected)


def test_a_gap_in_one_target_leaves_the_row_out_for_all(cli):
    output = cli(*TWO_TARGETS, "--json", content=CLEAN.replace("1900", ""))
    assert [report["n_rows"] for report in json.loads(output.out)] == [5, 5]


def test_bad_choices_of_several_targets(cli):
    assert "named twice" in cli(*TWO_TARGETS, "--target", "price", status=1).err
    assert "besides the targets" in cli(*TWO_TARGETS, "--target", "2", status=1).err


def test_each_target_gets_its_pictures(cli, tmp_path):
    cli("fit", "t.csv", "--target", 4, "--target", 1, "--plot", "out", content="../" + CLEAN)
    names = sorted(path.name for path in (tmp_path / "out").glob("*fit.png"))
    assert names == ["1_price_fit.png", "2__size_fit.png"]
