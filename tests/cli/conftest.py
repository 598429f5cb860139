import pytest

pytest.register_assert_rewrite("tests.cli.sales")


@pytest.fixture
def commands(tmp_path, monkeypatch, capsys):
    from tests.cli.sales import Commands

    monkeypatch.chdir(tmp_path)
    return Commands(capsys)
