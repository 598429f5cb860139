"""The progress bar."""

import fastgd
from tests.reference import regression

X, y = regression(60, 2)
RUN = {"learning_rate": 0.01, "tol": 0}


def test_progress_goes_to_standard_error_and_changes_nothing(capsys):
    quiet = fastgd.fit(X, y, max_iter=1000, **RUN)
    assert capsys.readouterr() == ("", "")
    shown = fastgd.fit(X, y, max_iter=1000, progress=True, **RUN)
    output = capsys.readouterr()
    assert output.out == ""
    assert f"cost={quiet.cost:.6g}" in output.err
    assert shown.cost == quiet.cost
