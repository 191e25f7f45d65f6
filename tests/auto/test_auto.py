import threading
import time

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import credibly as cr
from credibly.auto import cross_validation
from credibly.auto.stacking import PRIOR_ROWS, stacking_weights
from credibly.runtime import by_deadline, progress

LINES = {"line": cr.LinearRegressor(), "cubic": cr.LinearRegressor(basis=cr.Polynomial(3))}
NOISES = {"narrow": cr.LinearRegressor(noise=0.3), "wide": cr.LinearRegressor(noise=3.0)}


@pytest.fixture(scope="module")
def mixed():
    """Neither candidate is right, but a mixture of the two is."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 1))
    y = X[:, 0] + rng.normal(size=900) * np.where(rng.random(900) < 0.7, 0.3, 3.0)
    return cr.AutoRegressor(candidates=NOISES, random_state=0).fit(X, y), X, y


def test_stacking_finds_the_maximum(rng):
    scores, weights = rng.normal(size=(50, 2)), rng.integers(1, 4, 50)

    def loss(w):
        shares = np.array([w, 1 - w])
        return -weights @ np.log(np.exp(scores) @ shares) - PRIOR_ROWS * np.log(shares).sum()

    best = optimize.minimize_scalar(loss, bounds=(0.01, 0.99)).x
    np.testing.assert_allclose(stacking_weights(scores, weights), [best, 1 - best], atol=1e-4)
    hopeless = np.column_stack([scores, np.full(50, -30)])
    assert stacking_weights(hopeless, weights)[2] == 0


def test_the_weights_are_those_of_the_true_mixture(mixed):
    model, _, _ = mixed
    assert model.weights_["narrow"] == pytest.approx(0.7, abs=0.07)
    assert model.summary().index.tolist() == list(model.models_) == ["narrow", "wide"]
    assert model.held_out_.scores.loc["log_score", "model"] > model.summary()["mean"].max() + 0.3


def test_the_predictive_is_the_mixture_of_its_members(mixed):
    model, X, y = mixed
    found, weights = model.predict_dist(X[:5]), np.array(list(model.weights_.values()))
    each = [member.predict_dist(X[:5]) for member in model.models_.values()]
    squares = weights @ [own.std() ** 2 + own.mean() ** 2 for own in each]

    np.testing.assert_allclose(model.predict(X[:5]), weights @ [own.mean() for own in each])
    np.testing.assert_allclose(found.std() ** 2, squares - found.mean() ** 2)
    densities = weights @ np.exp([own.logpdf(y[:5]) for own in each])
    np.testing.assert_allclose(np.exp(found.logpdf(y[:5])), densities)
    np.testing.assert_allclose(weights @ [own.cdf(found.ppf(0.03)) for own in each], 0.03)
    assert (np.diff(found.mean_interval(), axis=0) < 0.2 * np.diff(found.interval(), axis=0)).all()
    for draws in (found.rvs(2000, 0), model.sample(X[:5], 2000, random_state=0)):
        assert stats.kstest(found.cdf(draws)[:, 0], "uniform").pvalue > 0.001


def test_reported_scores_come_from_other_rows_than_set_the_weights(rng):
    """Each fold suits one candidate, so honest weights are wrong, where leaky ones would win."""
    X, first = rng.normal(size=(200, 1)), np.arange(200) < 100
    y = rng.normal(size=200) * np.where(first, 0.3, 3.0)
    cv = [(~first, first), (first, ~first)]
    model = cr.AutoRegressor(candidates=NOISES, cv=cv)
    with pytest.warns(cr.FitWarning, match="too narrow"):
        model.fit(X, y)
    assert model.held_out_.scores.loc["log_score", "model"] < model.summary()["mean"].max()


@pytest.mark.slow
def test_it_finds_a_curve_with_the_default_candidates(rng):
    X = pd.DataFrame(rng.uniform(-2, 2, (500, 3)), columns=list("abc"))
    y = np.sin(3 * X["a"]) + 0.2 * rng.normal(size=500)
    model = cr.AutoRegressor(random_state=0).fit(X[:300], y[:300])
    assert list(model.weights_)[:3] == ["linear", "sparse", "network"]
    assert model.weights_["linear"] + model.weights_["sparse"] < 0.1
    assert cr.check(model, X[300:], y[300:]).scores.loc["rmse", "model"] < 0.26


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(150, 5), (450, 10), (1300, 20)])
def test_a_brief_network_does_not_overfit_noisy_rows(rng, shape, monkeypatch):
    # On the smallest table Auto would not try one.
    monkeypatch.setattr("credibly.auto.racing.Race._due", lambda race: race.waiting)
    X = rng.normal(size=shape)
    y = X[:, 0] + 0.5 * X[:, 1] * X[:, 2] + rng.normal(size=len(X))
    model = cr.AutoRegressor(random_state=0).fit(X, y)
    assert model.summary().loc["network", "mean"] > model.summary().loc["linear", "mean"] - 0.1
    assert "drifting" not in " ".join(model.diagnostics_.problems)


@pytest.mark.slow
def test_it_leaves_out_what_does_not_suit_and_says_so(rng):
    X = rng.normal(size=(60, 200))
    model = cr.AutoRegressor(random_state=0).fit(X, 3 * X[:, 0] + 0.3 * rng.normal(size=60))
    assert model.weights_["sparse"] > 0.9
    assert any(note.startswith("Left out the network model, since") for note in model.notes_)


def test_serial_correlation_warns_unless_the_split_follows_time(rng):
    X = pd.DataFrame({"x": rng.normal(size=300)})
    y = X["x"] + np.sin(np.arange(300) / 5) + 0.2 * rng.normal(size=300)
    with pytest.warns(cr.FitWarning, match="Neighbouring rows .*--split-by"):
        cr.AutoRegressor(candidates=LINES, random_state=0).fit(X, y)
    assert cr.AutoRegressor(candidates=LINES, cv=TimeSeriesSplit(3)).fit(X, y).diagnostics_.ok


@pytest.mark.filterwarnings("ignore:The 90% intervals")
def test_groups_held_out_whole_score_worse(rng):
    X = pd.DataFrame({"site": rng.integers(0, 12, 240), "x": rng.normal(size=240)})
    y = X["x"] + 3 * rng.normal(size=12)[X["site"]] + 0.3 * rng.normal(size=240)
    candidates = {"grouped": cr.LinearRegressor(group_by="site"), "plain": cr.LinearRegressor()}
    pairs = list(GroupKFold(3).split(X, y, X["site"]))
    random, by_name, by_pairs = (
        cr.AutoRegressor(candidates=candidates, cv=cv, random_state=0).fit(X, y).held_out_.gain
        for cv in (None, "site", pairs)
    )
    assert random > max(by_name, by_pairs) + 1


def test_classes_and_the_model_file(rng, tmp_path):
    X = pd.DataFrame({"x": rng.normal(size=150), "z": rng.normal(size=150)})
    y = np.array(["low", "mid", "high"])[np.digitize(X["x"] + 0.3 * rng.normal(size=150), [-1, 1])]
    candidates = {
        "free": cr.LinearClassifier(method="laplace"),
        "tight": cr.LinearClassifier(prior=cr.Normal(scale=3)),
    }
    model = cr.AutoClassifier(candidates=candidates, random_state=0).fit(X, y)
    model.save(tmp_path / "m")
    loaded = cr.load(tmp_path / "m")
    each = [w * model.models_[name].predict_proba(X) for name, w in model.weights_.items()]

    np.testing.assert_allclose(model.predict_proba(X), sum(each))
    np.testing.assert_allclose(model.predict_dist(X).mean(), sum(each))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert (repr(loaded), repr(loaded.held_out_)) == (repr(model), repr(model.held_out_))
    alone = cr.AutoClassifier(candidates=candidates, random_state=0, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(alone.predict_proba(X), model.predict_proba(X))


def test_a_row_that_is_held_out_again_is_still_one_row(rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    folds = list(KFold(4).split(X))
    once, thrice = (cr.AutoRegressor(candidates=LINES, cv=folds * k).fit(X, y) for k in (1, 3))
    pd.testing.assert_frame_equal(once.summary(), thrice.summary())
    assert thrice.held_out_.rows == 40


def test_refusals(mixed):
    model, X, y = mixed
    for ask in (model.to_datatree, lambda: cr.evidence(model, X, y)):
        with pytest.raises(ValueError, match="models_"):
            ask()
    for candidates, message in [
        ({"wrong": cr.LinearClassifier()}, "LinearRegressor or"),
        ({"counts": cr.LinearRegressor(family="poisson"), **LINES}, "both count"),
        ([cr.LinearRegressor()], "map names"),
    ]:
        with pytest.raises(ValueError, match=message):
            cr.AutoRegressor(candidates=candidates).fit(X, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@parametrize_with_checks(
    [
        cr.AutoRegressor(candidates=NOISES | {"learnt": cr.LinearRegressor()}, random_state=0),
        cr.AutoClassifier(candidates={"mode": cr.LinearClassifier(method="map")}, random_state=0),
    ],
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_time_limit_gives_what_was_ready_and_says_so(rng, monkeypatch):
    """The clock is one that ticks at each fit."""
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    whole = cr.AutoRegressor(candidates=LINES, random_state=0).fit(X, y)

    def fitted(fits):
        left = iter(range(fits))

        def by_deadline(work, deadline):
            if next(left, None) is None:
                raise TimeoutError
            return work()

        monkeypatch.setattr(cross_validation, "by_deadline", by_deadline)
        model = cr.AutoRegressor(candidates=LINES, random_state=0, time_limit=1).fit(X, y)
        return model, " ".join(model.notes_)

    model, notes = fitted(0)
    assert (model.weights_, model.held_out_) == ({"line": 1}, None)
    assert "no room for 'cubic'" in notes
    model, notes = fitted(4)
    assert (list(model.weights_), model.held_out_.rows) == (["line"], 60)
    model, notes = fitted(5)
    assert (list(model.weights_), model.held_out_.rows) == (["line", "cubic"], 20)
    assert "room for 1 of the 3 folds" in notes
    model, notes = fitted(7)
    assert model.weights_ == whole.weights_
    assert "time limit" not in notes
    with pytest.raises(ValueError, match="positive number of seconds"):
        cr.AutoRegressor(time_limit=0).fit(X, y)


def test_work_past_its_deadline_is_abandoned_and_stops():
    stopped = threading.Event()

    def endless():
        try:
            while True:
                progress("Working")
        finally:
            stopped.set()

    with pytest.raises(TimeoutError):
        by_deadline(endless, time.monotonic() + 0.5)
    assert stopped.wait(60)
    assert by_deadline(lambda: 3, time.monotonic() + 60) == 3
