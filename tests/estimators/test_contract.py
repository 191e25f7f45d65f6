"""What scikit-learn, and the design, expect of every estimator."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

# The checks fit some eighty tiny, often separated tables, and none depends on convergence.
LINEAR = [cr.LinearRegressor(), cr.LinearClassifier(warmup=30, draws=25, random_state=0)]
SHORT = {"chains": 2, "warmup": 300, "draws": 20, "random_state": 0}
ALL = [*LINEAR, cr.NetworkRegressor(**SHORT), cr.NetworkClassifier(**SHORT)]
every = pytest.mark.parametrize("model", ALL, ids=lambda model: type(model).__name__)


def expected_failures(model):
    if isinstance(model, cr.LinearRegressor):
        return {}
    reason = "weights and repeated rows give the same posterior, but not the same draws from it"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@parametrize_with_checks(LINEAR, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def mixed_table(classify, rows=120):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "city": rng.choice(["Bern", "Oslo", "Rome", None], rows),
            "grade": pd.Categorical(rng.choice(["low", "high"], rows)),
            "member": rng.random(rows) < 0.5,
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )
    y = 2 * X["size"].fillna(0) + 3 * (X["city"] == "Oslo") + 0.5 * rng.normal(size=rows)
    return X, (y > 0.5).map({True: "yes", False: "no"}) if classify else y


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict_interval(X)


@pytest.fixture(scope="module", params=ALL, ids=lambda model: type(model).__name__)
def fitted(request):
    X, y = mixed_table(is_classifier(request.param))
    return clone(request.param).fit(X, y), X, y


def test_it_learns_from_a_mixed_table(fitted):
    model, X, y = fitted
    assert model.score(X, y) > 0.85
    assert {"mean", "sd", "lower", "upper"} <= set(model.summary())
    assert model.summary().loc["size", "lower"] > 0
    assert model.feature_names_in_.tolist() == X.columns.tolist()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_polars_and_arrow_give_the_same_model(fitted, convert):
    model, X, y = fitted
    other = clone(model).fit(convert(X), convert(y.to_frame("y"))["y"])
    np.testing.assert_allclose(answers(other, convert(X)), answers(model, X), rtol=1e-9)


def test_columns_are_found_by_name_and_rows_stand_alone(fitted):
    model, X, _ = fitted
    shuffled = X[X.columns[::-1]].assign(extra="ignored")
    np.testing.assert_allclose(answers(model, shuffled[::-7]), answers(model, X)[::-7], rtol=1e-9)
    with pytest.raises(cr.DataError, match="lacks 'city'"):
        model.predict(X.drop(columns="city"))


def test_an_unseen_category_is_less_certain(fitted):
    model, X, _ = fitted
    rows = X.iloc[[0] * 4].assign(size=0.0, city=["Bern", "Oslo", "Rome", "Lima"])
    found = model.predict_dist(rows)
    doubt = (
        found.mutual_information() if is_classifier(model) else np.diff(found.interval(), axis=0)[0]
    )
    assert doubt[3] > doubt[:3].max()
    assert found.flags["new_category"].tolist() == [False, False, False, True]


def test_the_seed_decides_whatever_n_jobs_is(fitted):
    model, X, y = fitted
    alone = clone(model).set_params(n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(answers(alone, X), answers(model, X))


def test_predicting_changes_nothing_and_pickling_keeps_all(fitted, tmp_path):
    model, X, y = fitted
    model.save(tmp_path / "before")
    assert model.sample(X, 7, random_state=0).shape == (7, len(X))
    assert np.isfinite(model.predict_dist(X).logpdf(y)).all()
    model.summary()
    pickle.loads(pickle.dumps(model)).save(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == (tmp_path / "before").read_bytes()


def test_a_fresh_process_predicts_the_same_without_jax(fitted, tmp_path):
    model, X, _ = fitted
    model.save(tmp_path / "m.credibly")
    X.to_parquet(tmp_path / "X.parquet")
    script = (
        "import sys, numpy, pandas, credibly; m = credibly.load('m.credibly');"
        "f = getattr(m, 'predict_proba', None) or m.predict_interval;"
        "numpy.save('out.npy', f(pandas.read_parquet('X.parquet')));"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), answers(model, X))
    assert cr.load(tmp_path / "m.credibly").get_params() == model.get_params()


@every
def test_bad_cells_are_named(model):
    X, y = mixed_table(is_classifier(model))
    with pytest.raises(cr.DataError, match=r"'outcome' is missing .* row 17"):
        clone(model).fit(X, y.rename("outcome").where(y.index != 17))
    X.loc[5, "size"] = -np.inf
    with pytest.raises(cr.DataError, match=r"'size' holds an infinite .* row 5"):
        clone(model).fit(X, y)


@every
def test_pipelines_searches_and_cross_validation(model):
    X, y = mixed_table(is_classifier(model))
    X = X[["size"]].assign(oslo=X["city"] == "Oslo")
    assert cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=2).min() > 0.8
    search = GridSearchCV(model, {"prior": [cr.Normal(scale=1e-3), None]}, cv=2).fit(X, y)
    assert search.best_params_ == {"prior": None}
