"""Varying terms and smooths: their answers, and that they serve wherever a linear model does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import credibly as cr
from credibly.posterior.convergence import ess_of_mean

SLOPES = "y ~ x + (x | g)"


def simulated(rng, groups=15, size=8, sds=(1.0, 0.6)):
    g, x = np.arange(groups).repeat(size), rng.normal(1, 1, groups * size)
    own = rng.normal(size=(groups, 2)) * sds
    eta = 1 + own[g, 0] + (0.5 + own[g, 1]) * x
    return pd.DataFrame({"g": g, "x": x, "y": eta + 0.5 * rng.normal(size=len(x))})


@pytest.fixture(scope="module")
def table():
    return simulated(np.random.default_rng(0))


@pytest.fixture(scope="module")
def model(table):
    return cr.fit(SLOPES, table, random_state=0)


@pytest.mark.parametrize("options", [{}, {"warmup": 60}], ids=["independent", "blocks"])
def test_the_posterior_and_the_evidence_match_quadrature(options):
    table = simulated(np.random.default_rng(1), 6, 4)
    priors = {"prior": cr.Normal(scale=2), "intercept_prior": cr.Normal(scale=3), "noise": 0.5}
    priors |= {"group_prior": {"group_scale[g]": cr.HalfNormal(1), "g, x": cr.HalfCauchy(0.5)}}
    model = cr.fit(SLOPES, table, correlation_prior=cr.LKJ(3), random_state=0, **priors, **options)

    # Sobol's points among the priors' quantiles, with a dense covariance of y at each.
    q = stats.qmc.Sobol(3, seed=0).random(2**15).T
    axes = (
        stats.halfnorm.ppf(q[0]),
        stats.halfcauchy.ppf(q[1], scale=0.5),
        2 * stats.beta.ppf(q[2], 3, 3) - 1,
    )
    a, b, r = (own.reshape(-1, 1, 1) for own in axes)
    x, y, g = (table[name].to_numpy() for name in "xyg")
    within = a**2 + a * b * r * (x + x[:, None]) + b**2 * np.outer(x, x)
    covariance = 9 + 4 * np.outer(x, x) + (g == g[:, None]) * within + 0.25 * np.eye(24)
    solved = np.linalg.solve(covariance, y[:, None])[..., 0]
    density = np.exp(-0.5 * (solved @ y + np.linalg.slogdet(2 * np.pi * covariance)[1]))
    truth = {"x": 4 * solved @ x, "group_scale[g]": a.ravel(), "group_scale[g, x]": b.ravel()}
    truth["group_correlation[g, intercept, x]"] = r.ravel()

    for name, values in truth.items():
        draws = model._posterior.traces()[name]
        error = draws.std() / np.sqrt(ess_of_mean(draws[..., None])[0])
        assert abs(draws.mean() - np.average(values, weights=density)) < 4 * error, name
    found = cr.evidence(model, table)
    assert abs(found.value - np.log(density.mean())) < 4 * found.standard_error + 0.005


def test_group_effects_add_up_to_the_predictions(model, table):
    own = model.group_effects("g").pivot(index="level", columns="term", values="mean")
    own = own.loc[table["g"].astype(str)].to_numpy()
    expected = model.intercept_ + own[:, 0] + (model.coef_[0] + own[:, 1]) * table["x"]
    np.testing.assert_allclose(model.predict(table), expected, atol=1e-9)
    with pytest.raises(ValueError, match="one of 'g'"):
        model.group_effects("h")


def test_a_new_group_has_slopes_from_the_population(model):
    x, traces = np.array([-4.0, 1, 6]), model._posterior.traces()
    fixed, slope, _, a, b, r = (own.reshape(-1, 1) for own in traces.values())
    expected = (fixed + slope * x).var(axis=0) + (a**2 + 2 * a * b * r * x + (b * x) ** 2).mean(0)
    new = pd.DataFrame({"x": x, "g": "new"})
    np.testing.assert_allclose(model.predict_dist(new).model_std() ** 2, expected, rtol=0.15)
    # Rows of one new group lie on one line, and those of two groups do not.
    draws = model.sample(new, 50, noise=False, random_state=0)
    np.testing.assert_allclose(np.diff(draws, 2), 0, atol=1e-9)
    assert np.diff(model.sample(new.assign(g=list("abc")), 50, noise=False), 2).std() > 1


def test_it_serves_wherever_a_linear_model_does(model, table, tmp_path):
    model.save(tmp_path / "m")
    loaded = cr.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    np.testing.assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))
    assert loaded.score(table) > 0.8
    assert cr.check(model, table).gain > 0.5
    assert model.sample(table, 7, prior=True).shape == (7, 120)

    tree = model.to_datatree(table)
    effects = tree["posterior"]["group_effect[g]"].sel(g_level="3", g_term="x")
    assert float(effects.mean()) == pytest.approx(model.group_effects()["mean"][7])
    assert tree["log_likelihood"]["y"].shape[2] == 120

    steps = make_pipeline(FunctionTransformer(), clone(model).set_params(method="laplace"))
    np.testing.assert_allclose(steps.fit(table).predict(table), model.predict(table), atol=0.1)
    cr.report(steps[-1], table, path=tmp_path / "r.html")
    assert SLOPES in (tmp_path / "r.html").read_text()


def test_comparison_finds_the_slopes_and_can_hold_out_whole_groups(rng):
    table = simulated(rng, sds=(1, 2))
    model = cr.fit(SLOPES, table, random_state=0)
    models = {"slopes": model, "intercepts": cr.fit("y ~ x + (1 | g)", table, random_state=0)}
    found = cr.compare(models, table)
    assert found.index[0] == "slopes"
    assert found["probability"].iloc[0] > 0.99
    by_group = cr.loo(models["intercepts"], table, cv="g")
    assert by_group.elpd < found.loc["intercepts", "elpd"] - 10


def test_groups_of_one_row_are_not_taken_for_times(rng):
    table = simulated(rng, 30, 1)
    model = cr.fit("y ~ x + (1 | g)", table, method="laplace")
    assert np.isfinite(cr.loo(model, table, cv="g").pointwise).all()


def test_group_by_is_the_same_term(table):
    options = {"prior": cr.Weak(), "noise": cr.HalfNormal(1), "group_prior": cr.HalfNormal(2)}
    options |= {"method": "map"}
    plain = cr.LinearRegressor(group_by="g", **options).fit(table[["x", "g"]], table["y"])
    for written in (
        cr.fit("y ~ x + (1 | g)", table, **options),
        cr.fit("y ~ x", table, group_by="g", **options),
    ):
        np.testing.assert_allclose(written.predict(table), plain.predict(table), atol=1e-4)


def test_a_column_can_be_a_number_a_category_and_a_grouping(table):
    table = table.assign(h=np.where(table["x"] > 1, "high", "low"))
    apart = table.assign(G=table["g"], H=table["h"])
    once = cr.fit("y ~ g + h + (1 | g) + (1 | g:h)", table, method="map")
    twice = cr.fit("y ~ g + h + (1 | G) + (1 | G:H)", apart, method="map")
    np.testing.assert_allclose(once.predict(table), twice.predict(apart), atol=1e-6)


@pytest.mark.parametrize("family", ["student_t", "gamma", "poisson", "bernoulli", "categorical"])
def test_every_family_takes_slopes(family, rng):
    table = simulated(rng, 12, 30, (0.5, 0.8))
    eta, y = table["y"] - 1.5, table["y"]
    if family in ("bernoulli", "categorical"):
        y = np.digitize(eta, [0] if family == "bernoulli" else [-0.5, 0.5])
    elif family != "student_t":
        y = np.exp(eta) if family == "gamma" else rng.poisson(np.exp(eta))
    rows = table.assign(y=y)
    with pytest.warns(cr.FitWarning, match="not converged"):
        model = cr.fit(
            SLOPES, rows[::2], family=family, chains=4, draws=40, warmup=30, random_state=0
        )
    assert model.summary().loc["group_scale[g, x]", "lower"] > 0.15
    pooled = cr.fit("y ~ x", rows[::2], family=family, method="map")
    assert cr.check(model, rows[1::2]).gain > cr.check(pooled, rows[1::2]).gain + 0.1


@pytest.mark.parametrize(
    ("groups", "size", "sd", "formula"),
    [(3, 20, 1.0, SLOPES), (60, 1, 0.5, "y ~ x + (1 | g)"), (20, 6, 0.0, SLOPES)],
    ids=["three groups", "one row a group", "no difference"],
)
def test_hard_designs_get_sound_answers(groups, size, sd, formula, rng):
    table = simulated(rng, groups, size, (sd, 0))
    model = cr.fit(formula, table, random_state=0)
    summary = model.summary(0.99)
    assert model.diagnostics_.ok
    for name, truth in {"intercept": 1, "x": 0.5, "noise_scale": 0.5}.items():
        assert summary.loc[name, "lower"] < truth < summary.loc[name, "upper"]
    assert sd < summary.loc["group_scale[g]", "upper"] < 5 * sd + 0.5
    assert summary.loc["noise_scale", "mean"] > 0.25


def test_a_smooth_bends_as_much_as_the_rows_ask(rng):
    x, g = rng.uniform(0, 1, 400), np.repeat(["bent", "straight"], 200)
    truth = np.where(g == "bent", np.sin(9 * x), 3 + x)
    table = pd.DataFrame({"x": x, "g": g, "y": truth + 0.3 * rng.normal(size=400)})
    model = cr.fit("y ~ s(x, by=g)", table, random_state=0)
    edf = model.summary().attrs["edf"]
    assert 7 < edf["s(x):g[bent]"] < 14
    assert 1 < edf["s(x):g[straight]"] < 4
    assert "effective degrees of freedom" in repr(model.summary())
    lower, upper = model.predict_dist(table).mean_interval(0.99)
    assert np.mean((lower < truth) & (truth < upper)) > 0.9
    few = cr.fit("y ~ s(x, k=5)", table.assign(y=np.sin(9 * x)), method="laplace")
    assert any("raise its k" in note for note in few.notes_)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"group_prior": cr.Normal()}, "HalfNormal or HalfCauchy"),
        ({"group_prior": {"h": cr.HalfNormal(1)}}, r"the rows are 'group_scale\[g\]'"),
        ({"correlation_prior": 2}, "LKJ"),
        ({"basis": cr.Spline()}, "leave basis out"),
        ({"prior": cr.Horseshoe()}, "one varying coefficient"),
        ({"missing": "mean"}, "missing must be one of"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(table, options, said):
    with pytest.raises(ValueError, match=said):
        cr.fit(SLOPES, table, **options)
