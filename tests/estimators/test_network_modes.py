"""`map`, `laplace`, and networks from given weights."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import expit, log_softmax
from sklearn.neural_network import MLPClassifier

import credibly as cr
from credibly.network.inference import gauss_newton, mode

CORNERS = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
AGREE = np.array([1, 1, 0, 0])
BY_HAND = [[[1, -1], [1, -1]], [[5], [5]]], [[0, 0], [-5]]


@pytest.fixture
def wave(rng):
    X = rng.normal(size=(1200, 3))
    f = np.sin(2 * X[:, 0]) + X[:, 1]
    return X, f, f + 0.3 * rng.normal(size=1200)


@pytest.mark.parametrize(("activation", "classes"), [("tanh", 2), ("tanh", 3), ("relu", 2)])
def test_map_minimises_cross_entropy_plus_weight_decay(activation, classes, rng):
    X = np.tile(3 * rng.normal(size=(40, 3)) + 1, (2, 1))  # each row counts, copy or not
    y = np.digitize(X[:, 0] * X[:, 1], [0, 4][: classes - 1])
    options = {"bias": False, "standardize": False, "prior": cr.Normal.from_penalty(0.3)}
    model = cr.NetworkClassifier(
        hidden=4, activation=activation, method="map", random_state=0, **options
    ).fit(X, y)

    def log_probabilities(w):
        sums = X @ w[:12].reshape(3, 4)
        logits = (np.tanh(sums) if activation == "tanh" else sums.clip(0)) @ w[12:].reshape(4, -1)
        return log_softmax(np.hstack([0 * logits, logits]) if classes == 2 else logits, axis=1)

    def loss(w):
        return -log_probabilities(w)[np.arange(80), y].sum() + 0.3 * w @ w

    found = np.concatenate([coef.ravel() for coef in model.coefs_])
    assert model.diagnostics_.ok
    assert not np.concatenate(model.intercepts_).any()
    assert loss(found) < 0.8 * loss(0 * found)
    assert loss(found) - optimize.minimize(loss, found, method="Powell").fun < 1e-5
    np.testing.assert_allclose(model.predict_proba(X), np.exp(log_probabilities(found)), atol=1e-12)
    if activation == "tanh":
        assert np.abs(optimize.approx_fprime(found, loss)).max() < 1e-3


def test_signs_that_agree_need_a_hidden_layer():
    given = cr.NetworkClassifier.from_weights(*BY_HAND, activation="relu")
    np.testing.assert_allclose(given.predict_proba(CORNERS)[:, 1], expit([5, 5, -5, -5]))
    np.testing.assert_array_equal(given.hidden_features(CORNERS), [[2, 0], [0, 2], [0, 0], [0, 0]])
    linear = cr.LinearClassifier(method="map").fit(CORNERS, AGREE)
    np.testing.assert_allclose(linear.predict_proba(CORNERS), 0.5, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_map_finds_that_layer_from_any_seed(seed):
    model = cr.NetworkClassifier(
        hidden=2, activation="relu", prior=cr.Normal(scale=10), method="map", random_state=seed
    ).fit(CORNERS, AGREE)
    assert model.predict_proba(CORNERS)[np.arange(4), AGREE].min() > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_weights_give_its_predictions_also_once_saved(rng, tmp_path):
    X, y = rng.normal(size=(50, 9)), rng.choice(["a", "b", "c"], 50)
    peer = MLPClassifier((5, 4), max_iter=20, random_state=0).fit(X, y)
    cr.NetworkClassifier.from_weights(
        peer.coefs_, peer.intercepts_, "relu", classes=peer.classes_
    ).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    np.testing.assert_allclose(model.predict_proba(9 * X), peer.predict_proba(9 * X))
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))
    np.testing.assert_array_equal(model.coefs_[0], peer.coefs_[0])
    with pytest.raises(ValueError, match="seen no rows"):
        model.summary()


@pytest.mark.parametrize(
    ("coefs", "intercepts", "message"),
    [
        ([], None, "each layer"),
        ([np.ones((2, 3)), np.ones((2, 1))], None, r"coefs\[1\] must have the shape \(3, units"),
        ([np.ones((2, 1))], [[0, 0]], r"intercepts\[0\] must hold 1"),
        ([[[np.nan]]], None, "finite"),
        ([np.ones((2, 2))], None, "has 1 unit"),
    ],
)
def test_bad_weights_are_refused(coefs, intercepts, message):
    with pytest.raises(ValueError, match=message):
        cr.NetworkRegressor.from_weights(coefs, intercepts)


def test_coefs_are_in_the_users_units(wave):
    X, _, y = (part[:100] for part in wave)
    X = 1000 * X + 5000
    model = cr.NetworkRegressor(hidden=4, method="map", warp=None, random_state=0).fit(
        X, 50 * y - 9
    )
    copy = cr.NetworkRegressor.from_weights(model.coefs_, model.intercepts_)
    np.testing.assert_allclose(copy.predict(X), model.predict(X), atol=1e-8)
    last = model.hidden_features(X) @ model.coefs_[-1] + model.intercepts_[-1]
    np.testing.assert_allclose(last[:, 0], model.predict(X), atol=1e-8)
    assert model.summary()["sd"].isna().all()
    with pytest.warns(cr.FitWarning, match="noise only"):
        model.predict_interval(X)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
def test_several_chains_are_a_deep_ensemble(wave):
    X, f, y = wave
    model = cr.NetworkRegressor(hidden=6, method="map", chains=3, random_state=0)
    predictive = model.fit(X[:200], y[:200]).predict_dist(X[200:])
    assert np.median(np.abs(predictive.mean() - f[200:])) < 0.1
    assert 0 < np.median(predictive.model_std()) < 0.3


@pytest.mark.parametrize("size", [4, 40])
def test_laplace_is_exact_without_a_hidden_layer(size, rng):
    X, y, new = rng.normal(size=(size, 5)) + 1, rng.normal(size=size), rng.normal(size=(1, 5))
    options = {"hidden": (), "family": "gaussian", "noise": 0.5, "standardize": False}
    model = cr.NetworkRegressor(prior=cr.Normal(scale=2), method="laplace", **options).fit(X, y)
    design = np.column_stack([X, np.ones(size)])
    marginal = stats.multivariate_normal(cov=4 * design @ design.T + 0.25 * np.eye(size))
    assert model.log_evidence_ == pytest.approx(marginal.logpdf(y), abs=1e-6)
    covariance = np.linalg.inv(np.eye(6) / 4 + design.T @ design / 0.25)
    new = np.append(new.clip(X.min(axis=0), X.max(axis=0)), 1)
    predictive = model.predict_dist(new[None, :5])
    assert predictive.mean()[0] == pytest.approx(new @ covariance @ design.T @ y / 0.25, abs=1e-5)
    assert predictive.model_std()[0] == pytest.approx(np.sqrt(new @ covariance @ new), rel=1e-5)


def test_learnt_scales_maximise_the_evidence(rng):
    X = rng.normal(size=(40, 12))
    y = 0.3 * X @ rng.normal(size=12) + rng.normal(size=40)
    options = {"hidden": (), "family": "gaussian", "standardize": False, "bias": False}
    model = cr.NetworkRegressor(prior=cr.Hierarchical(), method="laplace", **options).fit(X, y)

    def evidence(log_scale, level):
        noise = model._posterior.model.constants.output.noise_unit * np.logaddexp(level, 0)
        cov = np.exp(2 * log_scale) / 12 * X @ X.T + noise**2 * np.eye(40)
        return stats.multivariate_normal(cov=cov).logpdf(y)

    best = optimize.minimize(
        lambda h: h[0] ** 2 / 2 + (h[1] + 1) ** 2 / 12.5 - evidence(*h), [0, 0]
    )
    assert model.log_evidence_ == pytest.approx(evidence(*best.x), abs=0.02)
    assert model._posterior.raw_noise[0] == pytest.approx(best.x[1], abs=0.02)


def test_the_evidence_is_in_the_targets_units(wave):
    X, _, y = (part[:150] for part in wave)
    model = cr.NetworkRegressor(hidden=(), method="laplace", random_state=0)
    small, large = (model.fit(X, unit * np.exp(y)).log_evidence_ for unit in (1, 1000))
    assert "log scale" in " ".join(model.notes_)
    assert small - large == pytest.approx(150 * np.log(1000), abs=0.01)


@pytest.mark.parametrize("side", [1000, 10], ids=["full", "last layer"])
def test_laplace_is_calibrated_and_saves(wave, side, monkeypatch, tmp_path):
    monkeypatch.setattr(gauss_newton, "FULL_SIDE", side)
    X, f, y = wave
    model = cr.NetworkRegressor(hidden=(6, 6), method="laplace", random_state=0)
    model.fit(X[:250], y[:250]).save(tmp_path / "m")
    predictive = model.predict_dist(X[250:])
    assert ("last layer" in " ".join(model.notes_)) == (side == 10)
    assert np.median(np.abs(predictive.mean() - f[250:])) < 0.1
    assert np.mean(np.abs(predictive.cdf(y[250:]) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.05)
    assert model.summary().importance["x2"] < 0.02
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(X), model.predict(X))
    assert model.predict_dist([[0, np.nan, 0]]).std() > 2 * model.predict_dist([[0, 0, 0]]).std()


def test_laplace_does_not_overfit_noisy_classes(rng):
    X = rng.normal(size=(1400, 8))
    truth = expit(X[:, 0] - X[:, 1])
    y = rng.random(1400) < truth
    model = cr.NetworkClassifier(method="laplace", random_state=0).fit(X[:400], y[:400])
    assert np.abs(model.predict_proba(X[400:])[:, 1] - truth[400:]).mean() < 0.08


def test_a_search_that_is_cut_short_is_reported(wave, monkeypatch):
    monkeypatch.setattr(mode, "FINAL_ROUNDS", 1)
    with pytest.warns(cr.FitWarning, match="still climbing"):
        cr.NetworkRegressor(hidden=2, method="map").fit(wave[0][:30], wave[2][:30])


def test_a_mode_through_every_row_is_reported(rng):
    X = rng.normal(size=(12, 100))
    with pytest.warns(cr.FitWarning, match="nearly every row"):
        cr.NetworkRegressor(hidden=(), method="laplace", prior=cr.Normal(scale=5)).fit(X, X[:, 0])
