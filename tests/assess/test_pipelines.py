import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

import credibly as cr


def test_steps_that_ignore_the_target_change_nothing(rng):
    X = rng.normal(size=(120, 1))
    y, new, new_y = (X[:, 0] ** 2 + rng.normal(size=120))[:60], X[60:], X[60:, 0] ** 2
    X = X[:60]
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), cr.LinearRegressor()).fit(X, y)
    last, wide = pipeline[-1], pipeline[0].transform(X)

    assert cr.loo(pipeline, X, y).elpd == cr.loo(last, wide, y).elpd
    assert cr.loo(pipeline, X, y, cv=4).method == "k-fold"
    assert cr.evidence(pipeline, X, y) == cr.evidence(last, wide, y)
    assert (
        cr.check(pipeline, new, new_y).gain
        == cr.check(last, pipeline[0].transform(new), new_y).gain
    )
    table = cr.compare({"line": cr.LinearRegressor().fit(X, y), "curve": pipeline}, X, y)
    assert table.loc["curve", "probability"] > 0.99
    with pytest.raises(cr.DataError, match="not the rows"):
        cr.loo(pipeline, new, y)


def test_steps_that_learn_from_the_target_are_fitted_again(rng):
    X, y = rng.normal(size=(60, 2000)), rng.normal(size=60)
    chosen = make_pipeline(SelectKBest(f_regression, k=10), cr.LinearRegressor()).fit(X, y)
    nothing = cr.LinearRegressor().fit(X[:, :1], y)
    no_signal = cr.loo(nothing, X[:, :1], y).elpd

    assert cr.loo(chosen[-1], chosen[0].transform(X), y).elpd > no_signal + 10  # the trap
    assert cr.loo(chosen, X, y).elpd < no_signal
    assert cr.compare({"chosen": chosen}, X, y)["log_evidence"].isna().all()
    with pytest.raises(ValueError, match="learn from the target"):
        cr.evidence(chosen, X, y)


def test_steps_that_encode_training_rows_otherwise(rng):
    X = rng.integers(8, size=(80, 1))
    y = X[:, 0] % 2 + rng.normal(0, 0.2, 80)
    pipeline = make_pipeline(TargetEncoder(), cr.LinearRegressor()).fit(X, y)
    assert cr.loo(pipeline, X, y).elpd / 80 == pytest.approx(np.log(1 / 0.2) - 1.42, abs=0.3)


@pytest.mark.parametrize("last", ["linear", "auto"])
def test_questions_are_about_the_columns_before_the_steps(last, rng, tmp_path):
    X = pd.DataFrame({"x": rng.normal(50, 10, 400), "g": rng.choice(["a", "b"], 400, p=[0.7, 0.3])})
    X = X.assign(
        binned=rng.uniform(0, 100, 400), kids=rng.integers(0, 3, 400), id=list(map(str, range(400)))
    )
    y = (
        0.2 * X["x"]
        + 3 * (X["g"] == "b")
        + 4 * (X["binned"] > 50)
        + X["kids"]
        + rng.normal(size=400)
    )
    X.loc[:5, "x"] = np.nan
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["x"]),
        (OneHotEncoder(), ["g", "kids"]),
        (KBinsDiscretizer(2, encode="ordinal", strategy="uniform"), ["binned"]),
    )
    linear = cr.LinearRegressor(random_state=0)
    auto = cr.AutoRegressor(
        candidates={"a": linear, "b": cr.LinearRegressor(prior=cr.Weak())}, random_state=0
    )
    pipeline = make_pipeline(steps, linear if last == "linear" else auto).fit(X, y)

    found = cr.effects(pipeline, X).set_index("column")
    assert found["contrast"].tolist() == ["per unit", "b vs a", "+20", "+1"]
    inside = X["binned"][X["binned"] + 20 <= X["binned"].max()]
    truth = [0.2, 3, 4 * inside.between(30, 50).mean(), 1]
    assert (np.abs(found["mean"] - truth) < 4 * found["sd"]).all()
    assert found.attrs["corrected"]

    shares = cr.explain(pipeline, X, rows=9)
    assert shares["column"].tolist() == list(X)
    assert shares["mean"].sum() + shares.attrs["baseline"] == pytest.approx(pipeline.predict(X)[9])
    expected = 3 * ((X["g"][9] == "b") - (X["g"] == "b").mean())
    assert shares["mean"][1] == pytest.approx(expected, abs=0.3)

    cr.report(pipeline, X, y, tmp_path / "page.html")
    assert "g = b, rather than a" in (tmp_path / "page.html").read_text()
