import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import logsumexp

import credibly as cr
from credibly.fitting.rows import observations
from credibly.inference.joint import joint_density
from credibly.model.linear import ImproperError
from credibly.tables.training import Labelled

pytestmark = pytest.mark.filterwarnings("error", "ignore::credibly.EffectWarning")


def classifier(**arguments):
    return cr.LinearClassifier(random_state=0, **arguments)


def logistic_rows(rng, count=200):
    X = rng.normal(size=(count, 3))
    return X, (rng.logistic(size=count) < X @ [1.5, -1, 0]).astype(int)


def agrees(model, means, sds):
    table = model.summary().loc[list(means)]
    sd = np.array([sds[name] for name in means])
    assert (np.abs(table["mean"] - list(means.values())) < 0.1 * sd).all()
    np.testing.assert_allclose(table["sd"], sd, rtol=0.1)


def test_german_credit_matches_stan(reference_data):
    table = pd.read_csv(reference_data / "logistic/german_numeric.csv")
    known = json.loads((reference_data / "logistic/german_numeric-logistic.json").read_text())
    prior = cr.Normal(scale=1)
    model = classifier(prior=prior, intercept_prior=prior).fit(table.iloc[:, :-1], table["bad"])
    agrees(
        model, *({k: v[part] for k, v in known["parameters"].items()} for part in ("mean", "sd"))
    )


@pytest.mark.parametrize("name", ["model1", "model2"])
def test_pima_matches_its_reference_and_the_joint_density_gives_its_evidence(
    name, reference_data, rng, tmp_path
):
    table = pd.read_csv(reference_data / "evidence/pima532.csv")
    spec = json.loads((reference_data / "evidence/pima532.json").read_text())["models"][name]
    X, y, known = table[spec["covariates"]], table["diabetes"], spec["precision_0.01"]
    priors = dict.fromkeys(("prior", "intercept_prior"), cr.Normal(scale=10))
    classifier(**priors).fit(X, y).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    agrees(model, known["posterior_mean"], known["posterior_sd"])
    assert evidence(model, X, y, rng) == pytest.approx(known["log_evidence_recomputed"], abs=0.015)
    laplace = classifier(method="laplace", **priors).fit(X, y)
    assert laplace.log_evidence_ == pytest.approx(known["log_evidence_laplace"], abs=1e-4)


def evidence(model, X, y, rng):
    observed = observations(model._posterior.model, model._fitted.with_targets(Labelled.of(X, y)))
    draws, log_joint = joint_density(model._posterior, observed)
    assert np.abs(draws.std(axis=(0, 1)) - 1).max() < 0.3
    z = rng.normal(size=(20_000, draws.shape[2]))
    log_proposal = -0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=1) - z.shape[1] * np.log(1.2)
    return logsumexp(log_joint(1.2 * z) - log_proposal) - np.log(len(z))


def test_groups_match_quadrature_in_the_spread_and_the_evidence(rng):
    from scipy import stats

    group, x = np.arange(30) % 5, rng.normal(size=30)
    X, y = pd.DataFrame({"x": x, "g": group}), x + rng.normal(size=5)[group] + rng.normal(size=30)
    priors = dict.fromkeys(("prior", "intercept_prior"), cr.Normal(scale=2))
    model = cr.LinearRegressor(group_by="g", noise=0.8, random_state=0, **priors).fit(X, y)
    grid = np.linspace(-9, 4, 300)
    fixed, same = 4 + 4 * np.outer(x, x) + 0.64 * np.eye(30), group == group[:, None]
    joint = [stats.multivariate_normal(cov=fixed + np.exp(2 * s) * same).logpdf(y) for s in grid]
    joint += stats.halfnorm(scale=y.std()).logpdf(np.exp(grid)) + grid + np.log(grid[1] - grid[0])
    shares = np.exp(joint - logsumexp(joint))
    logs = np.log(model.to_datatree()["posterior"]["group_scale"].values)
    error = logs.std() / np.sqrt(model.summary().loc["group_scale[g]", "ess_bulk"])
    assert logs.mean() == pytest.approx(shares @ grid, abs=4 * error)
    assert evidence(model, X, y, rng) == pytest.approx(logsumexp(joint), abs=0.05)


def test_small_groups_shrink_and_new_ones_come_from_the_population(rng, tmp_path):
    group = np.concatenate([np.arange(600) % 30, [30]])
    y = np.append(rng.normal(size=30), 0)[group] + rng.normal(size=601)
    y[-1] = 4
    X = pd.DataFrame({"x": rng.normal(size=601), "g": group.astype(str)})
    cr.LinearRegressor(group_by=["g"], random_state=0).fit(X, y).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    table = model.summary()
    assert 0.8 < model.group_effects().set_index("level").loc["30", "mean"] < 3
    new = pd.DataFrame({"x": 0.0, "g": ["0", "a", "a", "b", None]})
    spread = model.predict_dist(new).model_std()
    assert spread[1] == pytest.approx(table.loc["group_scale[g]", "mean"], rel=0.1)
    assert spread[1] == spread[3] == spread[4] > 3 * spread[0]
    np.testing.assert_allclose(model.predict(new), model.predict_dist(new).mean(), atol=0.03)
    together = np.corrcoef(model.sample(new, 2000, noise=False, random_state=0).T)
    assert together[1, 2] == pytest.approx(1)
    assert np.abs(together[1, 3:]).max() < 0.2
    assert np.isfinite(model.sample(new, 10, prior=True, random_state=0)).all()


def test_student_t_sets_outliers_aside(rng):
    X = rng.normal(size=(200, 2))
    y = X @ [2, -1] + 0.1 * rng.normal(size=200)
    y[:6] += 1e4
    model = cr.LinearRegressor(family="student_t", random_state=0).fit(X, y)
    np.testing.assert_allclose(model.coef_, [2, -1], atol=0.04)
    assert model.noise_scale_ < 0.15


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts_are_proportional_to_the_exposure(family, rng):
    X = pd.DataFrame({"x": rng.normal(size=300), "days": rng.uniform(10, 1000, 300)})
    y = rng.poisson(X["days"] * np.exp(0.5 * X["x"] - 4))
    model = cr.LinearRegressor(family=family, exposure="days", random_state=0).fit(X, y)
    assert model.coef_[0] == pytest.approx(0.5, abs=4 * model.coef_std_[0])
    assert model.intercept_ == pytest.approx(-4, abs=4 * model.intercept_std_)
    np.testing.assert_allclose(model.predict(X.assign(days=2 * X["days"])), 2 * model.predict(X))
    assert model.sample(X, 3, prior=True, random_state=0).shape == (3, 300)


def test_softmax_rows_sum_to_zero_and_arviz_agrees_with_the_summary(rng):
    from arviz_stats.base import array_stats

    X, _ = logistic_rows(rng)
    y = np.array(["a", "b", "c"])[(X + rng.gumbel(size=X.shape)).argmax(axis=1)]
    model = classifier().fit(X, y)
    assert model.coef_.shape == (3, 3)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    tree, ours = model.to_datatree(X, y), model.summary()
    draws = tree["posterior"]["coef"].sel({"class": "b", "feature": "x2"}).values
    theirs = [draws.mean(), array_stats.rhat(draws), array_stats.ess(draws)]
    np.testing.assert_allclose(ours.loc["b: x2", ["mean", "r_hat", "ess_bulk"]], theirs, rtol=1e-3)
    assert ours["r_hat"].max() == pytest.approx(model.diagnostics_.r_hat)
    each = logsumexp(tree["log_likelihood"]["y"], axis=(0, 1), b=1 / draws.size)
    np.testing.assert_allclose(each, model.predict_dist(X).logpdf(y), atol=0.02)


def test_separated_classes_get_finite_weights(rng):
    X, _ = logistic_rows(rng, 60)
    model = classifier().fit(X, X[:, 0] > 0)
    assert 2 < model.coef_[0, 0] < 20
    assert 0 < model.predict_proba(X).min() < 0.01


def test_a_class_with_one_row(rng):
    X, y = logistic_rows(rng, 100)
    y[0] = 2
    assert 0.002 < classifier().fit(X, y).predict_proba(X)[:, 2].mean() < 0.03


def test_one_positive_in_a_thousand(rng):
    X, _ = logistic_rows(rng, 1000)
    expected = classifier().fit(X, np.arange(1000) == 0).predict_proba(X)[:, 1].sum()
    assert expected == pytest.approx(1, abs=0.25)


def test_duplicate_and_constant_columns(rng):
    X, y = logistic_rows(rng)
    model = classifier().fit(np.column_stack([X, X[:, 0], np.full(len(y), 0.1)]), y)
    assert model.coef_[0, 0] == pytest.approx(model.coef_[0, 3], abs=0.3 * model.coef_std_[0, 0])
    assert model.coef_[0, 4] == 0
    assert "Constant" in model.notes_[0]


def test_unknown_cells_widen_a_prediction(rng):
    X, y = logistic_rows(rng)
    table = pd.DataFrame({"x": X[:, 0], "c": np.where(X[:, 1] > 0, "p", "q")})
    new = pd.DataFrame({"x": [0, np.nan, 0], "c": ["p", "p", "new"]})
    lower, upper = classifier().fit(table, y).predict_dist(new).mean_interval()
    assert ((upper - lower)[1:, 1] > 2 * (upper - lower)[0, 1]).all()


@pytest.mark.filterwarnings("ignore:The chains have not converged")  # the run is cut short
def test_the_seed_decides_whatever_the_threads(rng, monkeypatch):
    monkeypatch.setattr("credibly.inference.glm.rows.THREAD_CELLS", 1000)
    monkeypatch.setattr("credibly.inference.glm.rows.TILE_CELLS", 1000)
    X, y = logistic_rows(rng, 1500)
    one, two = (classifier(n_jobs=n, draws=200).fit(X, y).predict_proba(X) for n in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_too_few_draws_warn(rng):
    with pytest.warns(cr.FitWarning, match="effective sample size"):
        classifier(chains=1, draws=20, warmup=0).fit(*logistic_rows(rng))


@pytest.mark.parametrize("method", ["map", "laplace", "mcmc"])
def test_improper_posteriors_are_refused(method, rng):
    X, y = logistic_rows(rng)
    model = classifier(prior=cr.Flat(), method=method)
    assert model.fit(X, y).diagnostics_.ok
    rare = np.column_stack([X, (y == 1) & (X[:, 2] > 1.5)])
    for rows, target in ((X, X[:, 0] > 0), (rare, y), (X, y + (X[:, 0] > 2) * (2 - y))):
        with pytest.raises(ImproperError, match="separate"):
            model.fit(rows, target)
    for rows in (X[:, [0, 1, 1]], rng.normal(size=(200, 300)), sparse.csr_array(X[:, [0, 0]])):
        with pytest.raises(ImproperError, match="collinear"):
            model.fit(rows, y)
    counts = cr.LinearRegressor(family="poisson", prior=cr.Flat(), method=method)
    with pytest.raises(ImproperError, match="counts of 0"):
        counts.fit(rare, rng.poisson(3, 200) * (rare[:, 3] == 0))


def test_what_cannot_work_is_refused_with_what_would(rng):
    X, y = logistic_rows(rng)
    with pytest.raises(ValueError, match='method="mcmc"'):
        classifier(method="exact").fit(X, y)
    with pytest.raises(ValueError, match="Normal"):
        classifier(prior=cr.Flat(), intercept_prior=cr.Uniform(0, 1)).fit(X, y)
    huge = sparse.random_array((400_000, 300_000), density=1e-5, rng=rng, format="csr")
    with pytest.raises(cr.DataError, match="GB of memory"):
        classifier().fit(huge[:, :60_000], np.arange(400_000) % 20)
