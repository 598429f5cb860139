"""The commands of docs/tables.md print what that page shows."""

import re
import shlex

import pytest

import fastgd
from tests.conftest import ROOT

PAGE = (ROOT / "docs" / "tables.md").read_text(encoding="utf-8")
FULL_PRECISION = r"\d+\.\d{9,}"  # whose last digits depend on the processor


def split(text):
    numbers = list(map(float, re.findall(FULL_PRECISION, text)))
    return re.split(FULL_PRECISION, text), numbers


def test_the_page_shows_what_is_printed(commands):
    names = {}
    table, in_python = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(table, names)
    sessions = re.findall(r"```console\n\$ fastgd (.*?)\n(.*?)```", PAGE, re.DOTALL)
    assert [command.split()[0] for command, _ in sessions] == ["fit", "predict"]
    for command, shown in sessions:
        output = commands.run(*shlex.split(command))
        words, numbers = split(shown)
        assert split(output.err + output.out) == (words, pytest.approx(numbers, rel=1e-9))

    exec(in_python, names)
    saved = fastgd.load("model.npz")
    assert names["result"].to_series().to_dict() == pytest.approx(saved.to_series().to_dict())
