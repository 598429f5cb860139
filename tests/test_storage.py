"""What a saved file holds, and what becomes of one that is damaged, newer or foreign."""

import json
import pickle
from copy import deepcopy

import numpy as np
import pytest
import scipy.sparse

import fastgd
from tests.reference import assert_same_bits, regression

X, y = regression(60, 2)
SPARSE = scipy.sparse.csr_array(X)
BRIEF = {"learning_rate": 0.01, "max_iter": 5, "tol": 0}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


def contents(path):
    """The header and the other arrays, read without fastgd."""
    with np.load(path) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("header").tobytes()), arrays


def rewrite(path, header, arrays):
    np.savez(path, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def test_the_model_stands_apart_and_is_enough_to_predict(path):
    result = fastgd.fit(X, y, standardize=True, validation=(X, y), **BRIEF)
    result.save(path)
    _, arrays = contents(path)
    assert arrays["format_version"] == 2
    np.testing.assert_allclose(
        X @ arrays["model/coef"] + arrays["model/intercept"], result.predict(X)
    )
    assert (arrays["model/rmse"], arrays["model/r2"]) == (result.rmse, result.r2)
    for name in "iteration", "cost", "intercept", "coef", "validation_cost":
        np.testing.assert_array_equal(arrays[f"history/{name}"], getattr(result.history, name))


@pytest.mark.parametrize(
    ("cells", "options", "names"),
    [
        (X, {"engine": "fused"}, set()),
        (X, {"optimizer": "momentum"}, {"velocity"}),
        (X, {"optimizer": "nesterov"}, {"velocity"}),
        (X, {"optimizer": "adam"}, {"mean", "mean_square"}),
        (X, {"engine": "spectral"}, {"origin", "origin_step"}),
        (SPARSE, {"batch_size": 7}, {"scaled_weights", "scale"}),
    ],
)
def test_the_state_is_stored_by_name(cells, options, names, path):
    fastgd.fit(cells, y, **BRIEF, **options).save(path)
    _, arrays = contents(path)
    assert {name for name in arrays if name.startswith("state/")} == {f"state/{n}" for n in names}


def test_only_the_options_that_define_the_run_are_stored(path):
    fastgd.fit(X, y, n_threads=1, progress=False, **BRIEF).save(path)
    options = contents(path)[0]["options"]
    assert BRIEF.items() <= options.items()
    assert not {"n_threads", "progress", "momentum", "huber_delta", "seed"} & set(options)

    chosen = fastgd.fit(X, y, optimizer="momentum", loss="huber", batch_size=9, max_iter=5, tol=0)
    chosen.save(path)
    expected = {"learning_rate": chosen.learning_rate, "huber_delta": chosen.huber_delta}
    assert (expected | {"momentum": 0.9, "seed": 0}).items() <= contents(path)[0]["options"].items()


def test_an_unknown_fingerprint_predicts_but_does_not_resume(path):
    result = fastgd.fit(X, y, **BRIEF)
    result.save(path)
    header, arrays = contents(path)
    assert header["provenance"]["algorithm"] == "splitmix64-sums-1"
    header["provenance"]["algorithm"] = "another"
    rewrite(path, header, arrays)
    loaded = fastgd.load(path)
    assert_same_bits(loaded, result)
    with pytest.raises(ValueError, match="by the fingerprint 'another'"):
        fastgd.fit(X, y, resume=loaded, max_iter=9)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model/coef", np.zeros(2)),
        ("history/cost", np.zeros(1)),
        ("solver/weights", np.zeros(2)),
        ("solver/threshold", np.array("text")),
        ("state/velocity", np.zeros(99)),
    ],
)
def test_arrays_that_do_not_fit_together_are_refused(name, value, path):
    fastgd.fit(X, y, optimizer="momentum", **BRIEF).save(path)
    header, arrays = contents(path)
    rewrite(path, header, arrays | {name: value})
    with pytest.raises(ValueError, match="damaged"):
        fastgd.load(path)


def test_a_run_that_lacks_its_state_does_not_resume_from_zero(path):
    fastgd.fit(X, y, optimizer="momentum", **BRIEF).save(path)
    header, arrays = contents(path)
    del arrays["state/velocity"]
    rewrite(path, header, arrays)
    with pytest.raises(ValueError, match="its state is not what its header lists"):
        fastgd.load(path)
    rewrite(path, header | {"state": {}}, arrays)
    with pytest.raises(ValueError, match="damaged: its velocity"):
        fastgd.fit(X, y, resume=fastgd.load(path), max_iter=9)


def test_a_copy_is_as_immutable_as_the_result(path):
    result = fastgd.fit(X, y)
    result.save(path)
    for each in fastgd.load(path), pickle.loads(pickle.dumps(result)), deepcopy(result):
        with pytest.raises(ValueError, match="read-only"):
            each.coef[0] = 0


def test_a_result_survives_saving_and_pickling(tmp_path):
    frame, target = fastgd.datasets.job_prospects()
    result = fastgd.fit(frame, target, validation=(frame, target))
    result.save(tmp_path / "no suffix")
    assert [path.name for path in tmp_path.iterdir()] == ["no suffix"]
    for copy in fastgd.load(tmp_path / "no suffix"), pickle.loads(pickle.dumps(result)):
        assert_same_bits(copy, result)
        assert copy.summary() == result.summary()
        assert copy.feature_names == ("AI", "MachineLearning")


def test_a_damaged_file_is_refused_or_harmless(tmp_path):
    path, result = tmp_path / "model.npz", fastgd.fit(X, y)
    result.save(path)
    whole, refused = path.read_bytes(), 0
    cut = [whole[:size] for size in range(0, len(whole), 97)]
    flipped = [
        whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(0, len(whole), 11)
    ]
    for content in cut + flipped:
        path.write_bytes(content)
        try:
            assert_same_bits(fastgd.load(path), result)
        except ValueError as error:
            assert "damaged" in str(error)
            refused += 1
    assert refused > len(cut) + len(flipped) // 2


def test_a_newer_or_foreign_file_is_refused(tmp_path):
    np.savez(tmp_path / "newer.npz", format_version=3)
    with pytest.raises(ValueError, match="version 3, from a newer fastgd"):
        fastgd.load(tmp_path / "newer.npz")
    np.savez(tmp_path / "pickled.npz", format_version=1, header=np.array([{}], object))
    with pytest.raises(ValueError, match="not a fastgd model"):
        fastgd.load(tmp_path / "pickled.npz")


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("disk full")

    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        fastgd.fit(X, y).save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
