import numpy as np
import pytest
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, TargetEncoder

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
