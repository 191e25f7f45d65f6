import os
import signal
import sys

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from sklearn.base import clone

import credibly as cr
from credibly.cli.main import run

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def table(rows=1200):
    """Sorted, so that no partition has all the levels, classes or missing cells."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "x": 1e4 + rng.normal(size=rows),
            "late": np.where(np.arange(rows) < rows / 2, np.nan, rng.normal(size=rows)),
            "city": np.sort(rng.choice(["Bern", "Lima", "Oslo", "Rome"], rows)),
            "site": np.sort(rng.integers(0, 30, rows))[::-1],
        }
    )
    return X, (X["x"] - 1e4 + (X["city"] == "Oslo") + rng.normal(size=rows)).rename("y")


def assert_same(found, expected, tolerance=1e-8):
    assert found.coef_names_ == expected.coef_names_
    assert (abs(found.coef_ - expected.coef_) <= tolerance * (1 + expected.coef_std_)).all()
    np.testing.assert_allclose(found.coef_std_, expected.coef_std_, rtol=tolerance)
    assert found.log_evidence_ == pytest.approx(expected.log_evidence_, rel=tolerance)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (cr.LinearRegressor(), lambda y: y),
        (cr.LinearRegressor(basis=cr.Spline(3)), lambda y: y),
        (cr.LinearRegressor(family="poisson", group_by="site"), lambda y: np.exp(y / 2) // 1),
        (cr.LinearClassifier(), lambda y: (y > 0).astype(int) + (y.index > 1000) * (y > 1)),
    ],
    ids=["exact", "basis", "grouped counts", "classes"],
)
def test_a_data_frame_gives_the_in_memory_posterior(model, target):
    X, y = table()
    y, weights = target(y), np.arange(len(y)) % 3
    lazy = clone(model).fit(dd.from_pandas(X, 11), dd.from_pandas(y, 11), weights)
    assert lazy.method_ == ("exact" if y.dtype.kind == "f" and not model.group_by else "laplace")
    assert_same(lazy, clone(model).set_params(method=lazy.method_).fit(X, y, weights))
    assert ("Laplace" in " ".join(lazy.notes_)) == (lazy.method_ == "laplace")
    assert np.isfinite(cr.loo(lazy, X, y, weights).elpd)


def test_arrays_may_be_cut_in_any_way(rng):
    X, y = rng.normal(size=(500, 6)), rng.normal(size=500)
    expected = cr.LinearRegressor().fit(X, y)
    for target in (y, da.from_array(y, 77), dd.from_pandas(pd.Series(y), 3)):
        assert_same(cr.LinearRegressor().fit(da.from_array(X, (120, 4)), target), expected)
    with pytest.raises(cr.DataError, match="500 rows, but y has 499"):
        cr.LinearRegressor().fit(da.from_array(X, 100), y[1:])


def test_predictions_are_lazy_and_empty_partitions_are_harmless():
    X, y = table()
    computed = []

    def watched(part):
        computed.append(len(part))
        return part[part["city"] != "Bern"]

    lazy, kept = dd.from_pandas(X, 8).map_partitions(watched, meta=X[:0]), X[X["city"] != "Bern"]
    regressor = cr.AutoRegressor(candidates={"line": cr.LinearRegressor()}).fit(X, y)
    classifier = cr.LinearClassifier(method="map").fit(X, np.where(y > 0, "up", "down"))
    methods = [
        regressor.predict,
        regressor.predict_interval,
        lambda rows: regressor.predict(rows, return_std=True)[1],
        classifier.predict_proba,
    ]
    results = [method(lazy) for method in methods]
    assert not computed
    for result, method in zip(results, methods, strict=True):
        np.testing.assert_allclose(result.compute(), method(kept))
    assert classifier.predict(lazy).compute().tolist() == classifier.predict(kept).tolist()


def test_samplers_collect_the_rows(rng):
    X, y = rng.normal(size=(100, 2)), rng.random(100) < 0.5
    model = cr.LinearClassifier(method="mcmc", random_state=0)
    lazy = clone(model).fit(da.from_array(X, 30), da.from_array(y, 30))
    np.testing.assert_array_equal(lazy.coef_, model.fit(X, y).coef_)


@pytest.mark.skipif(os.name != "posix", reason="kills a process by signal")
def test_a_cluster_gives_the_same_posterior_though_a_worker_is_killed(client, tmp_path):
    X, y = table(6000)
    visits = tmp_path / "visits"

    def dying(part):
        if part.index[0] == 3000:
            with visits.open("a") as log:
                log.write("x")
            if visits.read_text() == "xx":  # the second pass
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    lazy = dd.from_pandas(X, 12).map_partitions(dying, meta=X[:0])
    found = cr.LinearRegressor().fit(lazy, dd.from_pandas(y, 12))
    assert visits.read_text() == "xxx"
    assert_same(found, cr.LinearRegressor().fit(X, y))


@pytest.mark.parametrize(
    "model",
    [
        cr.AutoRegressor(candidates={"a": cr.LinearRegressor(), "b": cr.LinearRegressor(noise=2)}),
        pytest.param(
            cr.NetworkRegressor(hidden=4, chains=2, warmup=200, draws=20), marks=pytest.mark.slow
        ),
    ],
    ids=["candidates", "chains"],
)
def test_work_goes_to_the_cluster_through_joblib(client, model):
    X, y = table(200)
    model = clone(model).set_params(random_state=0)
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        found = clone(model).fit(X, y)
    assert len(stream.data) >= 2
    np.testing.assert_allclose(found.predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("as_folder", [True, False])
def test_the_command_line_takes_a_scheduler(cluster, client, tmp_path, monkeypatch, as_folder):
    X, y = table()
    path = tmp_path / "rows"
    if as_folder:
        path.mkdir()
        for k in range(4):
            X.assign(y=y)[300 * k :][:300].to_csv(path / f"{k}.csv", index=False)
    else:
        monkeypatch.setattr("credibly.tables.reading.sources.PART_BYTES", 10_000)
        X.assign(y=y).to_parquet(path, row_group_size=100)
    command = ["fit", str(path), "--target", "y", "--model", "linear", "--out", str(tmp_path / "m")]
    with get_task_stream(client) as stream:
        assert run([*command, "--scheduler", cluster.scheduler_address]) == 0
    assert len(stream.data) >= 8
    assert_same(cr.load(tmp_path / "m"), cr.LinearRegressor().fit(X, y))


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run(["fit", "any.csv", "--target", "y", "--scheduler", "tcp://127.0.0.1:1"]) == 2
    assert "credibly[dask]" in capsys.readouterr().err
