"""X, y and the weights stay together row by row, or are refused."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st

import credibly as cr
from credibly.batches.collections import partitioned
from credibly.tables.training import Labelled

SHOPS = pd.DataFrame({"shop": np.arange(200), "size": 1.0})
SHUFFLES = {
    "merge": lambda table: table.merge(dd.from_pandas(SHOPS, 3), on="shop"),
    "sort": lambda table: table.sort_values("shop"),
    "set_index": lambda table: table.set_index("shop"),
    "shuffle and filter": lambda table: table.shuffle("shop").query("shop >= 0"),
}


def sales(seed=0, rows=2000):
    """Each row can be known by any one of its cells: y is 3x, and w is x + 1."""
    rng = np.random.default_rng(seed)
    x = rng.permutation(rows) + 0.0
    return pd.DataFrame({"shop": rng.integers(0, 200, rows), "x": x, "y": 3 * x, "w": x + 1})


def count_paired(rows):
    x = rows.inputs.column(0).to_numpy()
    return int(((rows.y.to_numpy() == 3 * x) & (rows.weights == x + 1)).sum())


@pytest.fixture(scope="module", params=["threads", "cluster"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads", num_workers=4):
            yield
        return
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster):
        yield


@pytest.mark.parametrize("shuffle", SHUFFLES)
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), partitions=st.integers(4, 7))
def test_columns_of_one_frame_stay_paired(scheduler, shuffle, seed, partitions):
    table = SHUFFLES[shuffle](dd.from_pandas(sales(seed), partitions))
    columns = table[["x"]], table["y"], table["w"]
    assert count_paired(Labelled.of(*columns)) == 2000
    assert partitioned(*columns).total(lambda rows: count_paired(rows), int.__add__, "") == 2000


@pytest.mark.parametrize("shuffle", ["merge", "sort"])
def test_columns_computed_apart_after_a_shuffle_are_refused(scheduler, shuffle):
    table = SHUFFLES[shuffle](dd.from_pandas(sales(), 4))
    for X, y in [(table[["x"]], np.zeros(2000)), (table[["x"]].values, table["y"].values)]:
        for use in (Labelled.of, cr.LinearRegressor().fit):
            with pytest.raises(cr.DataError, match="persist"):
                use(X, y)
    with pytest.raises(cr.DataError, match="persist"):
        partitioned(table[["x"]], table["y"].repartition(npartitions=2), None)
    table = table.persist()
    assert count_paired(Labelled.of(table[["x"]].values, table["y"].values, table["w"])) == 2000


def test_small_files_that_dask_would_fuse(tmp_path):
    dd.from_pandas(sales(), 8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    model = cr.LinearRegressor(noise=1).fit(table[["x", "shop"]], table["y"])
    np.testing.assert_allclose(model.predict(table[["x", "shop"]]).compute(), sales().y, atol=0.01)
    assert model.score(table[["x", "shop"]], table["y"]) == pytest.approx(1)


def test_polars_queries_are_paired_or_refused():
    query = pl.from_pandas(sales()).lazy()
    table = query.filter(pl.col("x") >= 0).sort("shop")
    assert count_paired(Labelled.of(*(table.select(name) for name in "xyw"))) == 2000
    joined = query.join(pl.from_pandas(SHOPS).lazy(), on="shop")
    for table in (joined, query.group_by("shop").mean(), query.unique()):
        with pytest.raises(cr.DataError, match="Collect the table once"):
            Labelled.of(table.select("x"), table.select("y"))


@pytest.mark.parametrize("lazy", [False, True])
def test_the_same_labels_in_another_order_are_refused(lazy):
    table = sales()
    X = dd.from_pandas(table[["x"]], 3) if lazy else table[["x"]]
    with pytest.raises(cr.DataError, match=r"y\.loc\[X\.index\]"):
        cr.LinearRegressor().fit(X, table["y"].sort_values())
    with pytest.raises(cr.DataError, match=r"sample_weight\.loc\[X\.index\]"):
        cr.LinearRegressor().fit(X, table["y"], table["w"].sort_values())


@pytest.mark.parametrize("labels", [None, pd.date_range("2020", periods=2000)])
@pytest.mark.parametrize(
    ("lost_by_X", "lost_by_y"),
    [([0], [1999]), ([1999], [7]), ([3, 50], [4, 900]), ([0, 1], [1998, 1999])],
)
def test_rows_that_only_one_of_them_lost_are_refused(labels, lost_by_X, lost_by_y):
    table = sales() if labels is None else sales().set_axis(labels)
    X, y = table.drop(table.index[lost_by_X]), table.drop(table.index[lost_by_y])["y"]
    with pytest.raises(cr.DataError, match=r"X and y hold different rows.*y\.to_numpy"):
        Labelled.of(X[["x"]], y)
    with pytest.raises(cr.DataError, match="y and sample_weight hold different rows"):
        Labelled.of(X[["x"]].to_numpy(), y, X["w"])


def test_the_targets_of_the_other_half_are_refused():
    table = sales().sample(frac=1, random_state=0)
    with pytest.raises(cr.DataError, match="different rows"):
        Labelled.of(table[:1000], table["y"][1000:])


@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: y.reset_index(drop=True),
        lambda y: y.set_axis(pd.date_range("2020", periods=len(y))),
        lambda y: y.set_axis(pd.Index(y.index + 1, name="customer")),
    ],
)
def test_labels_of_another_kind_are_matched_by_position_with_a_warning(relabel):
    for table in (sales().query("shop > 5"), sales().sample(1500, random_state=0), sales()[1500:]):
        with pytest.warns(cr.FitWarning, match="matched by position"):
            rows = Labelled.of(table[["x"]], relabel(table["y"]), table["w"])
        assert count_paired(rows) == len(table)


@pytest.mark.filterwarnings("error")
def test_a_column_without_an_index_is_matched_by_position():
    table = sales().sort_values("x")
    assert count_paired(Labelled.of(table[["x"]], pl.Series(table["y"]), list(table["w"]))) == 2000
