"""The rows of a Dask X meet their own rows of y and of the weights, or the fit is refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from distributed import Client
from numpy.testing import assert_allclose

import fastgd
from fastgd.sklearn import GDRegressor
from tests.reference import assert_close, weights_of

ROWS, FEATURES = 600, ["a", "b"]
RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.standard_normal((ROWS, 4)), columns=["a", "b", "noise", "unused"])
TABLE["y"] = 1 + 2 * TABLE.a + 3 * TABLE.b + TABLE.pop("noise")
TABLE["w"] = RANDOM.uniform(0.1, 2, ROWS)
TABLE["key"] = RANDOM.permutation(ROWS)
TABLE["group"] = 1000 + TABLE.key % 7


def expected(table=TABLE, weight=None):
    root = np.ones(len(table)) if weight is None else np.sqrt(weight.to_numpy())
    design = np.column_stack([np.ones(len(table)), table[FEATURES]])
    return np.linalg.lstsq(design * root[:, None], table.y * root, rcond=None)[0]


def lazy(table=TABLE, partitions=4):
    return dd.from_pandas(table, npartitions=partitions)


def merged(**options):
    return lazy(TABLE.drop(columns="b")).merge(lazy(TABLE[["key", "b"]], 3), **options)


SHUFFLED = {
    "merge": merged,
    "broadcast merge": lambda: merged(broadcast=True),
    "merge and more": lambda: merged().assign(b=lambda frame: frame.b * 1).fillna(0),
    "repartitioned merge": lambda: merged().repartition(npartitions=2),
    "shuffle": lambda: lazy().shuffle("key").reset_index(drop=True),
    "index with ties": lambda: lazy().set_index("group"),
    "sort with ties": lambda: lazy().sort_values("group").reset_index(drop=True),
}
each_shuffle = pytest.mark.parametrize("make", SHUFFLED.values(), ids=SHUFFLED)


@pytest.fixture
def from_csv(tmp_path):
    """Each partition's index counts from 0."""

    def read(table=TABLE, partitions=4):
        pattern = str(tmp_path / f"{partitions}-*.csv")
        lazy(table, partitions).to_csv(pattern, index=False)
        return dd.read_csv(pattern)

    return read


@pytest.fixture
def parquet(tmp_path):
    lazy(partitions=8).to_parquet(tmp_path / "table", write_index=False)
    return dd.read_parquet(tmp_path / "table")


@each_shuffle
def test_columns_of_one_shuffled_frame_however_they_are_cut(make):
    frame = make()
    y, weight = frame.y.repartition(npartitions=3), frame.w.repartition(npartitions=9)
    result = fastgd.fit(frame[FEATURES], y, sample_weight=weight)
    assert_close(weights_of(result), expected(weight=TABLE.w))
    assert result.score(frame[FEATURES[::-1]], y, weight) == pytest.approx(result.r2)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "huber", "huber_delta": 1.0},
        {"engine": "fused", "learning_rate": 0.5, "max_iter": 5, "tol": 0},
    ],
)
def test_an_order_that_changes_with_every_pass(options):
    frame = lazy().map_partitions(pd.DataFrame.sample, frac=1).reset_index(drop=True)
    result = fastgd.fit(frame[FEATURES], frame.y.repartition(npartitions=3), **options)
    in_memory = fastgd.fit(TABLE[FEATURES], TABLE.y, **options)
    assert_close(weights_of(result), weights_of(in_memory), 1e-8)


APART = {
    "arrays": lambda frame: (frame[FEATURES].values, frame.y.values),
    "frame and array": lambda frame: (frame[FEATURES], frame.y.to_dask_array(lengths=True)),
    "array and series": lambda frame: (frame[FEATURES].to_dask_array(lengths=True), frame.y),
    "computed series": lambda frame: (frame[FEATURES], frame.y.compute()),
    "computed array": lambda frame: (frame[FEATURES], frame.y.compute().to_numpy()),
    "both persisted": lambda frame: (frame[FEATURES].persist(), frame.y.persist()),
    "one persisted": lambda frame: (frame[FEATURES].persist(), frame.y),
    "persisted and recut": lambda frame: (
        frame[FEATURES].persist(),
        frame.y.repartition(npartitions=3).persist(),
    ),
}


def persisted_arrays(frame):
    return frame[FEATURES].values.persist(), frame.y.values.persist()


@each_shuffle
@pytest.mark.parametrize("split", APART.values(), ids=APART)
def test_separate_runs_of_a_shuffle_are_refused(make, split):
    with pytest.raises(ValueError, match="Pass columns of one Dask frame"):
        fastgd.fit(*split(make()))


def test_weights_and_validation_from_another_shuffle_are_refused():
    frame = merged()
    pair = frame[FEATURES], frame.y
    with pytest.raises(ValueError, match="X and sample_weight do not come from the same"):
        fastgd.fit(*pair, sample_weight=frame.w.values)
    with pytest.raises(ValueError, match="X and sample_weight do not come from the same"):
        fastgd.curvature(pair[0], sample_weight=frame.w.persist())
    with pytest.raises(ValueError, match="validation X and validation y do not come"):
        fastgd.fit(*pair, validation=(pair[0], frame.y.values))
    with pytest.raises(ValueError, match="different indexes"):
        fastgd.fit(lazy().shuffle("key")[FEATURES], lazy().shuffle("key").y.shuffle(on_index=True))


@pytest.mark.parametrize("split", APART.values(), ids=APART)
@pytest.mark.parametrize("source", ["pandas", "csv"])
def test_frames_that_keep_their_order_can_be_split_in_any_way(source, split, from_csv):
    frame = lazy() if source == "pandas" else from_csv()
    assert_close(weights_of(fastgd.fit(*split(frame))), expected())


def persisted_frames(frame):
    return frame[FEATURES].persist(), frame.y.persist()


def in_pieces():
    return [TABLE[top : top + 150].reset_index(drop=True) for top in range(0, ROWS, 150)]


NEVER_SHUFFLED = {
    "from_pandas": lambda: lazy(partitions=7),
    "short last partition": lambda: dd.from_pandas(TABLE, chunksize=170),
    "repartition": lambda: lazy().repartition(npartitions=2),
    "reset_index": lambda: lazy().reset_index(drop=True),
    "concat": lambda: dd.concat([lazy(piece, 1) for piece in in_pieces()]),
    "from_map": lambda: dd.from_map(lambda j: in_pieces()[j], range(4), meta=TABLE[:0]),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("split", [persisted_arrays, persisted_frames])
@pytest.mark.parametrize("make", NEVER_SHUFFLED.values(), ids=NEVER_SHUFFLED)
def test_evenly_cut_columns_can_be_persisted_apart(make, split):
    assert_close(weights_of(fastgd.fit(*split(make()))), expected())


def test_arrays_of_a_file_can_be_persisted_apart(from_csv):
    assert_close(weights_of(fastgd.fit(*persisted_arrays(from_csv()))), expected())


@each_shuffle
def test_shuffled_arrays_that_were_persisted_apart_are_refused(make):
    with pytest.raises(ValueError, match="persisted apart"):
        fastgd.fit(*persisted_arrays(make()))


@pytest.mark.parametrize("split", [persisted_arrays, persisted_frames])
def test_even_cuts_do_not_excuse_a_visible_shuffle(split):
    frame = lazy(TABLE.assign(group=TABLE.key % 4)).set_index("group", divisions=[0, 2, 3])
    assert frame.map_partitions(len).compute().tolist() == [ROWS // 2] * 2
    with pytest.raises(ValueError, match="persisted apart"):
        fastgd.fit(*split(frame))


def test_a_persisted_merge_beside_a_computed_y_is_refused():
    frame = merged()
    for y in frame.y.compute(), frame.y.compute().to_numpy():
        with pytest.raises(ValueError, match="computed apart"):
            fastgd.fit(frame[FEATURES].persist(), y)


def test_the_labels_of_an_xarray_y_are_compared():
    y = TABLE.y.to_xarray()
    assert_close(weights_of(fastgd.fit(lazy()[FEATURES], y)), expected())
    with pytest.raises(ValueError, match="different indexes"):
        fastgd.fit(lazy()[FEATURES], y[::-1])


def test_what_shows_that_shuffled_rows_belong_together(from_csv):
    kept, indexed, read = merged().persist(), lazy().set_index("key"), from_csv()
    cells = merged()[[*FEATURES, "y"]].to_dask_array(lengths=True)
    by_key = TABLE.set_index("key").sort_index()
    for X, y in [
        (kept[FEATURES], kept.y),
        (kept[FEATURES].values, kept.y.values),
        (kept[FEATURES].persist(), kept.y),
        (kept[FEATURES], kept.y.compute().to_numpy()),
        dask.persist(read[FEATURES], read.y),
        (cells[:, :2], cells[:, 2].rechunk(77)),
        (indexed[FEATURES].persist(), indexed.y.persist()),
        (indexed[FEATURES], by_key.y),
        (indexed[FEATURES], by_key.y.to_numpy()),
    ]:
        assert_close(weights_of(fastgd.fit(X, y)), expected())


def test_a_merge_on_a_cluster():
    place = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **place):
        frame = merged()
        result = fastgd.fit(frame[FEATURES], frame.y.repartition(npartitions=2))
        assert_close(weights_of(result), expected())
        kept = frame.persist()
        assert_close(weights_of(fastgd.fit(kept[FEATURES], kept.y.values)), expected())
        for split in APART["arrays"], APART["both persisted"], persisted_arrays:
            with pytest.raises(ValueError, match="Pass columns of one Dask frame"):
                fastgd.fit(*split(frame))


def test_equally_many_partitions_cut_differently(from_csv):
    X, y = lazy()[FEATURES], lazy().y.repartition(divisions=[0, 10, 160, 500, ROWS - 1])
    for pair in (X, y), (X.values, y.values), (X, y.to_dask_array(lengths=True)):
        assert_close(weights_of(fastgd.fit(*pair)), expected())
    separate_files = from_csv(TABLE[FEATURES], 4), from_csv(TABLE[["y"]], 3).y
    assert_close(weights_of(fastgd.fit(*separate_files)), expected())
    with pytest.raises(ValueError, match="600 rows but y has 599"):
        fastgd.fit(X, lazy(TABLE[1:]).y)
    with pytest.raises(ValueError, match="different indexes"):
        fastgd.fit(X, dd.from_pandas(TABLE.y[::-1], npartitions=3, sort=False))


def test_empty_partitions_on_either_side():
    frame, table = lazy(partitions=6), TABLE[(TABLE.index // 100) % 2 == 1]
    frame = frame[(frame.index.to_series() // 100) % 2 == 1]
    for pair in (frame[FEATURES], lazy(table, 2).y), (lazy(table, 2)[FEATURES], frame.y):
        assert_close(weights_of(fastgd.fit(*pair)), expected(table))


@pytest.mark.parametrize("partitions", [1, 3, 8, 11])
def test_a_repartitioned_parquet_x(parquet, partitions):
    X = parquet[FEATURES].repartition(npartitions=partitions)
    targets = parquet.y, parquet.y.values, parquet.repartition(npartitions=partitions).y
    for y in *targets, TABLE.y.to_numpy():
        assert_close(weights_of(fastgd.fit(X, y)), expected())


def test_a_merge_whose_order_depends_on_how_parquet_is_cut(parquet):
    small = lazy(TABLE[["key", "b"]].sample(frac=1, random_state=0, ignore_index=True), 1)
    large = parquet.drop(columns="b")
    in_order = large.merge(small)
    assert_close(weights_of(fastgd.fit(in_order[FEATURES], in_order.y.values)), expected())
    frame = small.merge(large)
    assert_close(weights_of(fastgd.fit(frame[FEATURES], frame.y)), expected())
    for y in frame.y.values, frame.y.compute().to_numpy():
        with pytest.raises(ValueError, match="same shuffle"):
            fastgd.fit(frame[FEATURES], y)


def test_parquet_is_read_once_and_only_the_columns_in_use(parquet, monkeypatch):
    reads, read = [], pyarrow.parquet.ParquetFile.read

    def spy(file, columns=None, **options):
        reads.append(sorted(columns))
        return read(file, columns, **options)

    monkeypatch.setattr(pyarrow.parquet.ParquetFile, "read", spy)
    frame, table = parquet[parquet.key != 5], TABLE[TABLE.key != 5]
    result = fastgd.fit(frame[FEATURES], frame.y, sample_weight=frame.w)
    assert_close(weights_of(result), expected(table, table.w))
    assert reads == [["a", "b", "key", "w", "y"]] * 8


def test_shared_tasks_run_once():
    calls = []

    def note(part):
        calls.append(len(part))
        return part

    frame = lazy().map_partitions(note, meta=TABLE[:0])
    fastgd.fit(frame[FEATURES], frame.y, sample_weight=frame.w)
    assert calls == [150] * 4


def test_the_estimator_on_a_merge():
    frame, weights = merged(), expected()
    model = GDRegressor().fit(frame[FEATURES], frame.y)
    assert_close(np.append(model.intercept_, model.coef_), weights)
    assert list(model.feature_names_in_) == FEATURES
    fitted = weights[0] + TABLE[FEATURES] @ weights[1:]
    r2 = 1 - (TABLE.y - fitted).var() / TABLE.y.var()
    assert model.score(frame[FEATURES], frame.y) == pytest.approx(r2)
    assert_allclose(model.predict(lazy()[FEATURES]).compute(), fitted)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[FEATURES[::-1]])
    cells = lazy()[FEATURES].values
    assert_allclose(GDRegressor().fit(cells, lazy().y.values).predict(cells).compute(), fitted)
