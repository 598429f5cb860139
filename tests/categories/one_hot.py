"""Tables with categories, and their one-hot twins by pandas."""

import numpy as np
import pandas as pd


def table(n=400, levels=(3, 7), numbers=2, seed=0):
    """Categories and numbers take turns, and the first number follows the last category."""
    random = np.random.default_rng(seed)
    columns, y, effect = {}, 5 + random.standard_normal(n), 0
    for k in reversed(range(max(len(levels), numbers))):
        if k < len(levels):
            codes = random.permutation(np.arange(n) % levels[k])
            effect = random.standard_normal(levels[k])[codes]
            columns[f"c{k}"] = pd.Categorical([f"v{code:05}" for code in codes])
            y += effect
        if k < numbers:
            columns[f"x{k}"] = (k + 1) * random.standard_normal(n) + k + effect
            y += columns[f"x{k}"] / (k + 2)
    return pd.DataFrame(columns), y


def one_hot(X, penalised=False, fit_intercept=True):
    parts, keeps_first = [], not fit_intercept
    for name, column in X.items():
        if column.dtype.kind in "fiub":
            parts.append(column)
            continue
        column = column.astype("category").cat.remove_unused_categories()
        if column.isna().any():
            column = column.cat.add_categories("(missing)").fillna("(missing)")
        dummies = pd.get_dummies(column, drop_first=not (penalised or keeps_first), dtype=float)
        parts.append(dummies.rename(columns=lambda level, name=name: f"{name}[{level}]"))
        keeps_first = False
    return pd.concat(parts, axis=1)


def twin(X, options):
    penalised = any(np.any(options.get(name, 0)) for name in ("l1", "l2"))
    return one_hot(X, penalised, options.get("fit_intercept", True))


def least_squares(X, y, weight=None):
    """The intercept and the coefficients of minimum norm, by the SVD."""
    cells = one_hot(X).to_numpy(float)
    weight = np.ones(len(y)) if weight is None else weight
    mean, level = np.average(cells, 0, weight), np.average(y, 0, weight)
    root = np.sqrt(weight)
    coef = np.linalg.lstsq((cells - mean) * root[:, None], (y - level) * root, rcond=1e-11)[0]
    return level - mean @ coef, coef


def assert_same_fit(result, expected, tolerance=1e-9):
    assert result.feature_names == expected.feature_names
    np.testing.assert_allclose(result.coef, expected.coef, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(result.intercept, expected.intercept, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(result.cost, expected.cost, rtol=tolerance)
