"""Data with several targets, and the comparison of their fit with single fits."""

import numpy as np

import fastgd
from tests.reference import assert_close, path_of, regression, weights_of


def several(n, d, k, seed=0, noise=0.5):
    """The targets differ in their scale, so that none can pass for another."""
    X, _ = regression(n, d, seed)
    random = np.random.default_rng(seed + 1)
    Y = X @ random.uniform(-2, 2, (d, k)) + random.uniform(2, 5, k)
    return X, (Y + noise * random.standard_normal((n, k))) * np.geomspace(0.3, 3, k)


def options_of(number, options):
    """Those for one target alone."""
    own = dict(options)
    if "validation" in own:
        X, Y = own["validation"]
        own["validation"] = X, Y[:, number]
    if np.ndim(own.get("init")) == 2:
        own["init"] = own["init"][number]
    return own


def assert_like_single_fits(X, Y, tolerance=1e-9, **options):
    """Textbook runs must also take the same steps."""
    fits = fastgd.fit(X, Y, **options)
    assert len(fits) == Y.shape[1]
    for number, ours in enumerate(fits):
        alone = fastgd.fit(X, Y[:, number], **options_of(number, options))
        assert ours.status == alone.status == fits.status[number]
        assert ours._provenance == alone._provenance
        assert_close(weights_of(ours), weights_of(alone), tolerance)
        assert weights_of(ours).tolist() == [fits.intercept[number], *fits.coef[number]]
        rows = [0, -1]
        if alone.options["optimizer"] != "auto":
            rows = slice(None)
            assert ours.history.iteration.tolist() == alone.history.iteration.tolist()
        assert_close(path_of(ours)[rows], path_of(alone)[rows], tolerance)
        for name in ["cost"] + ["validation_cost"] * ("validation" in options):
            costs, expected = (getattr(each.history, name)[rows] for each in (ours, alone))
            np.testing.assert_allclose(costs, expected, 10 * tolerance, 1e-20 * expected[0])
        np.testing.assert_allclose(
            ours.rmse, alone.rmse, 10 * tolerance, 1e-10 * alone.initial_cost**0.5
        )
        np.testing.assert_allclose(ours.r2, alone.r2, 10 * tolerance, 1e-12)
        np.testing.assert_allclose(ours.huber_delta or 0, alone.huber_delta or 0, tolerance)
        assert ours.learning_rate == alone.learning_rate
    return fits
