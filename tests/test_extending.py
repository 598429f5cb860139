"""A new loss or optimizer takes one class and one table entry, as docs/architecture.md says."""

import re
import shutil

from tests.conftest import ROOT

USE = """
import numpy as np
import scipy.optimize
from numpy.testing import assert_allclose

import fastgd
from fastgd._cli.arguments import parser
from fastgd.sklearn import GDRegressor

random = np.random.default_rng(0)
X = random.standard_normal((70, 9))
y = X @ np.arange(9) + 3 + random.standard_t(2, 70)
weight = random.uniform(0, 2, 70)
A = np.column_stack([np.ones(70), X])


def cost(w):
    return np.average(np.hypot(A @ w - y, 1) - 1, weights=weight)


def gradient(w):
    return (weight * (A @ w - y) / np.hypot(A @ w - y, 1)) @ A / weight.sum()


def weights_of(result):
    return np.append(result.intercept, result.coef)


loss = {"loss": "pseudo_huber", "sample_weight": weight}
best = fastgd.fit(X, y, **loss)
assert best.converged
assert_allclose(weights_of(best), scipy.optimize.root(gradient, weights_of(best) + 0.1).x, 1e-7)
assert_allclose(best.cost, cost(weights_of(best)), 1e-13)
assert_allclose(best.rmse**2, np.average((best.predict(X) - y) ** 2, weights=weight))

spoilt = np.append(y[1:], 1e12)  # its pull is that of any large value
robust = [fastgd.fit(np.roll(X, -1, 0), each, **loss) for each in (spoilt, spoilt.clip(max=1e5))]
assert_allclose(*map(weights_of, robust), 1e-6)

lasso = fastgd.fit(X, y, l1=0.1, **loss)
used, pull = lasso.coef != 0, -gradient(weights_of(lasso))[1:]
assert lasso.converged and 0 < used.sum() < 9
assert_allclose(pull[used], 0.1 * np.sign(lasso.coef[used]), 1e-7)
assert (np.abs(pull[~used]) < 0.1).all()

w, square = np.zeros(10), np.zeros(10)
for _ in range(30):
    square = 0.99 * square + 0.01 * gradient(w) ** 2
    w = w - 0.01 * gradient(w) / (np.sqrt(square) + 1e-8)
steps = {"optimizer": "rmsprop", "learning_rate": 0.01, "tol": 0}
fastgd.fit(X, y, max_iter=10, **steps, **loss).save("run.npz")
resumed = fastgd.fit(X, y, resume=fastgd.load("run.npz"), max_iter=30, sample_weight=weight)
assert_allclose(weights_of(resumed), w, 1e-11)
assert "state/mean_square" in np.load("run.npz")

model = GDRegressor(loss="pseudo_huber", max_iter=30, **steps).fit(X, y, weight)
assert model.coef_.tolist() == resumed.coef.tolist()
flags = parser().parse_args(["fit", "-", "--loss", "pseudo_huber", "--optimizer", "rmsprop"])
assert (flags.loss, flags.optimizer) == ("pseudo_huber", "rmsprop")

for options in {"engine": "gram", **loss}, {"engine": "spectral", **steps}:
    try:
        fastgd.fit(X, y, **options)
    except ValueError as error:
        print(error)
"""


def test_the_manuals_loss_and_optimizer_work_everywhere(tmp_path, run_python):
    package = tmp_path / "fastgd"  # beside the script, which therefore imports it
    shutil.copytree(ROOT / "fastgd", package, ignore=shutil.ignore_patterns("__pycache__"))
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    for place, code in re.findall(r"```python (\S+)\n(.*?)```", page, re.DOTALL):
        if place.endswith(".py"):
            with (tmp_path / place).open("a", encoding="utf-8") as file:
                file.write(code)
        else:
            options = package / "_options.py"
            source = options.read_text(encoding="utf-8")
            entered = source.replace(f"\n{place} = {{", f"\n{place} = {{{code}")
            options.write_text(entered, encoding="utf-8")

    on_gram, on_spectral = run_python(USE).splitlines()
    assert "cannot be combined with loss='pseudo_huber'" in on_gram
    assert "cannot be combined with optimizer='rmsprop'" in on_spectral
