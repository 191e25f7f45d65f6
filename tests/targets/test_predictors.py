"""`noise ~` and `zero ~`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import credibly as cr
from credibly.posterior.convergence import ess_of_mean
from tests.targets.kinds import KINDS, simulated

slow = pytest.mark.slow


def near(summary, truth):
    rows = summary.loc[list(truth)]
    return ((rows["mean"] - list(truth.values())).abs() < 3.5 * rows["sd"]).all()


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
@pytest.mark.parametrize("kind", ["lognormal", "gamma", "weibull", "beta", "inflated", "tobit"])
def test_a_larger_noise_is_always_noisier(kind, method, rng):
    x, u = rng.normal(size=(2, 800))
    noise, zero = -1 + 0.4 * u, -1 - u
    table = simulated(kind, 0.8 + 0.5 * x, rng, np.exp(noise), np.exp(-noise), zero).assign(
        x=x, u=u
    )
    formula = "y ~ x; noise ~ u" + "; zero ~ u" * (kind == "inflated")
    model = cr.fit(formula, table, method=method, random_state=0, **KINDS[kind])
    truth = {"x": 0.5, "noise~intercept": -1, "noise~u": 0.4}
    assert near(model.summary(), truth | ({"zero~u": -1} if kind == "inflated" else {}))
    assert not {"noise_scale", "shape", "precision", "concentration"} & set(model.summary().index)


def test_two_groups_with_their_own_noise_match_quadrature(rng):
    """With flat priors on the means, each is a Student-t, but for the weak prior on log σ."""
    table = pd.DataFrame({"t": [0] * 30 + [1] * 6})
    table["y"] = rng.normal(size=36) * (1 + 3 * table["t"])
    model = cr.fit("y ~ t; noise ~ t", table, prior=cr.Flat(), draws=2000, random_state=0)
    share, sd = table["t"].mean(), table["y"].std(ddof=0)
    logs = np.meshgrid(*[np.linspace(-2, 5, 400)] * 2)
    density = stats.norm.logpdf(logs[0] + share * (logs[1] - logs[0]), np.log(sd), 2.5)
    density += stats.norm.logpdf(logs[1] - logs[0], 0, 2.5 / table["t"].std(ddof=0))
    variance = 0
    for log_sigma, (_, y) in zip(logs, table.groupby("t")["y"], strict=True):
        density -= (len(y) - 1) * (log_sigma + y.var() / 2 * np.exp(-2 * log_sigma))
        variance += np.exp(2 * log_sigma) / len(y)
    weights, draws = np.exp(density - density.max()), model._posterior.traces()
    effect = np.diff(table.groupby("t")["y"].mean())[0]
    for values, expected in [
        (draws["noise~t"], logs[1] - logs[0]),
        (np.abs(draws["t"] - effect), np.sqrt(2 * variance / np.pi)),
    ]:
        error = values.std() / ess_of_mean(values[..., None])[0] ** 0.5
        assert abs(values.mean() - np.average(expected, weights=weights)) < 4 * error


def test_any_term_goes_in_any_predictor(rng, tmp_path):
    x, g = rng.uniform(-2, 2, 600), np.arange(600) % 12
    sigma, zero = np.exp(-0.7 + 0.5 * np.sin(g)), x**2 - 2
    table = simulated("lognormal", 0.5 * x, rng, sigma).assign(x=x, g=g)
    table["y"] *= rng.logistic(size=600) > zero
    formula = "y ~ x + (1 | g); noise ~ (1 | g); zero ~ s(x, k=6)"
    prior = {"noise~group_scale[g]": cr.HalfNormal(0.75)}
    options = {"family": "lognormal", "zeros": "hurdle", "group_prior": prior, "random_state": 0}
    model = cr.fit(formula, table, **options)
    assert model.diagnostics_.ok
    assert near(model.summary(), {"x": 0.5, "noise~group_scale[g]": 0.36})
    assert "in noise ~ …: intercepts of g ~ Normal(0, sd s), with s ~ HalfNormal(0.75)" in str(
        model
    )
    assert np.corrcoef(model.group_effects("noise~g")["mean"], np.sin(range(12)))[0, 1] > 0.9
    assert model.summary().attrs["edf"]["zero~s(x)"] > 2
    new = pd.DataFrame({"x": [-1.8, 0, 1.8, np.nan], "g": [0, 1, 99, 2]})
    assert model.predict_dist(new).cdf(0)[:3] == pytest.approx(
        expit(new["x"][:3] ** 2 - 2), abs=0.12
    )
    assert {"zero~coef", "noise~coef", "group_effect[noise~g]"} <= set(
        model.to_datatree().posterior
    )
    model.save(tmp_path / "m")
    assert np.array_equal(cr.load(tmp_path / "m").predict(new), model.predict(new))


@pytest.mark.parametrize("prior", [None, cr.Hierarchical()], ids=repr)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_units_do_not_matter(unit, prior, rng):
    x = rng.uniform(1, 3, 200)
    table = pd.DataFrame({"x": x, "y": x + x * rng.normal(size=200)})
    moved = pd.DataFrame({"x": x + 1e6, "y": unit * table["y"]})
    first, second = (
        cr.fit(
            "y ~ x; noise ~ x", own, method="laplace", prior=prior, random_state=0
        ).predict_interval(own)
        for own in (table, moved)
    )
    np.testing.assert_allclose(second / unit, first, atol=1e-4)


def noisy_tenth(rng):
    t = 1 * (np.arange(400) < 40)
    return pd.DataFrame({"t": t, "y": rng.normal(size=400) * (1 + 3 * t)}), "t", "t", 0


def noise_in_proportion(rng):
    x = rng.lognormal(size=400)
    return pd.DataFrame({"x": x, "y": x + x * rng.normal(size=400)}), "x", "log(x)", 1


@slow
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize("design", [noisy_tenth, noise_in_proportion])
def test_it_restores_the_coverage_of_an_effect(design):
    covered = []
    for seed in range(400):
        table, name, noise, truth = design(np.random.default_rng(seed))
        formulas = (f"y ~ {name}", f"y ~ {name}; noise ~ {noise}")
        rows = [cr.fit(own, table, random_state=seed).summary().loc[name] for own in formulas]
        covered.append([row["lower"] < truth < row["upper"] for row in rows])
    constant, varying = np.mean(covered, axis=0)
    print(f"{design.__name__}: {constant:.1%} without, {varying:.1%} with")
    assert constant < 0.7
    assert 0.85 <= varying <= 0.95


@pytest.mark.parametrize(
    ("name", "column", "noise", "truth"),
    [("hetero", "x", "log(x)", 1), ("hetero_group", "t", "t", 0)],
)
def test_the_tables_of_unequal_noise(name, column, noise, truth, reference_data):
    path = reference_data.parent / f"faults/{name}.csv"
    if not path.exists():
        pytest.skip("The folder of faults is not beside the reference tables")
    table = pd.read_csv(path)
    row = cr.fit(f"y ~ {column}; noise ~ {noise}", table, random_state=0).summary().loc[column]
    # Weighted least squares that is told how the noise varies.
    sigma = table["x"] if name == "hetero" else 1 + 3 * table["t"]
    (best, _), covariance = np.polyfit(table[column], table["y"], 1, w=1 / sigma, cov=True)
    assert abs(row["mean"] - best) < 0.2 * row["sd"]
    assert row["sd"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.2)
    assert abs(row["mean"] - truth) < 2 * row["sd"]


@pytest.mark.parametrize("method", ["laplace", "mcmc"])
def test_the_skewness_has_a_predictor_and_the_effect_is_that_on_the_mean(method, rng):
    """The arms differ in their skewness, and so in their medians and modes, but not their means."""
    arm, x = np.arange(1500) % 2, rng.normal(size=1500)
    skew = 0.99 * np.tanh((-2 + 4 * arm) / 2)
    table = simulated("skewed", 0.5 * x, rng, sigma=2.0, skew=skew).assign(arm=arm, x=x)
    model = cr.fit(
        "y ~ arm + x; skew ~ arm", table, family="skew_normal", method=method, random_state=0
    )
    truth = {"arm": 0, "x": 0.5, "noise_scale": 2, "skew~intercept": -2, "skew~arm": 4}
    assert near(model.summary(), truth)
    assert near(cr.effects(model, table).set_index("column"), {"arm": 0, "x": 0.5})


def test_a_shape_has_a_predictor_under_its_own_name(rng):
    x, u = rng.normal(size=(2, 800))
    table = simulated("gamma", 0.5 * x, rng, shape=np.exp(1 + 0.5 * u)).assign(x=x, u=u)
    model = cr.fit("y ~ x; shape ~ u", table, family="gamma", random_state=0)
    assert near(model.summary(), {"x": 0.5, "shape~intercept": 1, "shape~u": 0.5})
    table["y"] = x + rng.standard_t(2 + np.exp(1 + 1.5 * u))
    model = cr.fit("y ~ x; degrees_of_freedom ~ u", table, family="student_t", random_state=0)
    assert near(model.summary(), {"x": 1, "degrees_of_freedom~u": 1.5})
    for more, message in [
        ("shape ~ u; noise ~ u", "one parameter"),
        ("skew ~ u", "skew_normal"),
        ("sigma ~ u", "'noise' and 'shape' can have one"),
    ]:
        with pytest.raises(ValueError, match=message):
            cr.fit(f"y ~ x; {more}", table, family="gamma")


@pytest.mark.parametrize("formula", ["y ~ t", None])
def test_zeros_take_the_terms_of_the_amount(formula, rng):
    t = np.arange(2000) % 2
    y = rng.gamma(2, 50, 2000) * (rng.random(2000) > 0.2 + 0.4 * t)
    X, options = pd.DataFrame({"t": t}), {"family": "gamma", "zeros": "hurdle", "random_state": 0}
    model = cr.LinearRegressor(formula=formula, method="laplace", **options).fit(X, y)
    mean, sd = model.summary().loc["zero~t", ["mean", "sd"]]
    assert abs(mean - np.log(6)) < 3.5 * sd
    error = np.hypot(*(y[t == arm].std() for arm in (0, 1))) / 1000**0.5
    assert abs(np.diff(model.predict(X[:2]))[0] + 40) < 3.5 * error


def test_zeros_take_groups_and_an_intercept_but_no_offset(rng):
    table = pd.DataFrame({"x": rng.normal(size=200), "t": 1.0 + np.arange(200) % 3})
    table = table.assign(g=np.arange(200) % 8, y=rng.poisson(3, 200) * rng.integers(0, 2, 200))
    options = {"family": "poisson", "zeros": "hurdle", "method": "map"}
    options["prior"] = {"zero~x": cr.Normal(1, 0.1)}
    right = "y ~ 0 + x + offset(log(t)) + (1 | g)"
    implied, written = (
        cr.fit(own, table, **options).summary() for own in (right, right + "; zero ~ x + (1 | g)")
    )
    pd.testing.assert_frame_equal(implied, written)
    constant = cr.fit("y ~ x; zero ~ 1", table, **options | {"prior": None}).summary()
    assert list(constant.index) == ["intercept", "x", "zero~intercept"]
