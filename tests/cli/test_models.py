"""Default models of published tables. The right values are from pandas and statsmodels."""

import re

import pandas as pd
import pytest


def r2(value):
    return pytest.approx(value, abs=5e-7)


def test_yes_and_no(commands, reference_data):
    report = commands.json(reference_data / "tables/student-mat.csv")
    assert (report["n_rows"], report["r2"]) == (395, r2(0.111808))
    assert report["left_out"] == {"columns": {}, "rows": {}}


def test_fish(commands, reference_data):
    report = commands.json(reference_data / "tables/Fish.csv", "--target", "Weight(g)")
    assert report["r2"] == r2(0.936085)
    assert report["coef"]["Species[Smelt]"] == pytest.approx(446.073317, abs=5e-7)
    assert report["stderr"]["Species[Smelt]"] == pytest.approx(119.430307, abs=5e-7)


def test_california(commands, reference_data):
    path = reference_data / "tables/california_housing.csv"
    report = commands.json(path, "--target", "median_house_value")
    assert (report["n_rows"], report["r2"]) == (20_433, r2(0.646464))
    assert report["left_out"] == {"columns": {}, "rows": {"total_bedrooms": 207}}


def test_ames(commands, reference_data):
    path = reference_data / "tables/AmesHousing.csv"
    report = commands.json(path)
    assert (report["n_rows"], report["r2"]) == (2274, r2(0.938673))
    assert report["left_out"]["columns"] == {"Order": "identifier", "PID": "identifier"}
    assert report["left_out"]["rows"]["Lot Frontage"] == 490
    assert report["stderr"]["Total Bsmt SF"] is None
    output = commands.fit(path)
    assert "656 rows with a missing value: Lot Frontage (490), " in output.out
    assert re.search(r"not unique.*BsmtFin SF 1", output.out, re.DOTALL | re.IGNORECASE)
    assert output.err == ""


def test_a_parquet_categorical_of_codes(commands):
    codes = pd.Categorical(["01", "02", "03"] * 2)
    pd.DataFrame({"code": codes, "y": [10, 50, 10, 12, 52, 12]}).to_parquet("t.parquet")
    report = commands.json("t.parquet")
    assert report["coef"] == pytest.approx({"code[02]": 40, "code[03]": 0}, abs=1e-9)
    assert report["r2"] == pytest.approx(0.997, abs=5e-4)
