import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss

import credibly as cr
from credibly.assess.folds import folds_for
from credibly.tables.training import Labelled


def test_a_right_model_is_calibrated_and_its_scores_match_closed_forms(rng):
    X = rng.normal(size=(6000, 1))
    y = 3 * X[:, 0] + rng.normal(size=6000)
    model = cr.LinearRegressor().fit(X[:4000], y[:4000])
    found, (mean, sd) = cr.check(model, X[4000:], y[4000:]), model.predict(X[4000:], True)
    z, normal = (y[4000:] - mean) / sd, stats.norm()
    crps = sd * (z * (2 * normal.cdf(z) - 1) + 2 * normal.pdf(z) - np.pi**-0.5)

    assert found.ok
    assert stats.kstest(found.pit, "uniform").pvalue > 0.001
    assert found.scores.loc["crps", "model"] == pytest.approx(crps.mean(), rel=0.01)
    assert found.gain == pytest.approx(np.log(10) / 2, abs=4 * found.gain_error)
    np.testing.assert_allclose(found.coverage["model"], found.coverage.index, atol=0.045)


def test_narrow_intervals_and_training_rows_are_problems(rng):
    X, y = rng.normal(size=(600, 1)), rng.normal(size=600)
    model = cr.LinearRegressor().fit(X[:300], y[:300])
    assert "too narrow" in cr.check(model, X[300:], 2 * y[300:]).problems[0]
    assert "fitted on" in cr.check(model, X[:300], y[:300]).problems[0]


def test_counts_have_uniform_pit(rng):
    X = rng.normal(size=(3000, 1))
    y = rng.poisson(np.exp(X[:, 0] - 1))
    model = cr.LinearRegressor(family="poisson", method="laplace", random_state=0)
    found = cr.check(model.fit(X[:2000], y[:2000]), X[2000:], y[2000:])
    assert stats.kstest(found.pit, "uniform").pvalue > 0.001


def test_classes_match_scikit_learn(rng):
    X = rng.normal(size=(1500, 1))
    y = rng.random(1500) < expit(2 * X[:, 0])
    model = cr.LinearClassifier(method="laplace", random_state=0).fit(X[:500], y[:500])
    found, stated = cr.check(model, X[500:], y[500:]), model.predict_proba(X[500:])[:, 1]

    assert found.ok
    assert found.scores.loc["log_loss", "model"] == pytest.approx(log_loss(y[500:], stated))
    assert found.scores.loc["brier", "model"] == pytest.approx(brier_score_loss(y[500:], stated))
    assert found.reliability["rows"].sum() == 1000
    assert "too sure" in cr.check(model, 3 * X[500:], y[500:]).problems[0]


def test_folds_respect_dates_groups_and_copies(rng):
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(90), "D"),
            "site": rng.choice(list("abcdefg"), 90),
        }
    )
    rows = Labelled.of(pd.concat([X, X]), np.tile(rng.normal(size=90), 2))
    table = rows.inputs.data
    for train, test in folds_for("day", rows, False, rng).splits:
        assert table["day"].iloc[train].max() < table["day"].iloc[test].min()
    for train, test in folds_for("site", rows, False, rng).splits:
        assert not set(table["site"].iloc[train]) & set(table["site"].iloc[test])
    for train, test in folds_for(None, rows, False, rng).splits:
        assert not set(train % 90) & set(test % 90)


def test_dates_held_as_text_are_still_dates(rng):
    days = pd.date_range("2020-01-01", periods=40).astype(str)
    rows = Labelled.of(pd.DataFrame({"day": days}), rng.normal(size=40))
    assert all(
        train.max() < test.min() for train, test in folds_for("day", rows, False, rng).splits
    )
