"""`link=` and `offset()`."""

import json
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import softmax

import credibly as cr
from credibly.model.families import FAMILIES, Family
from credibly.model.families.classes import Bernoulli
from credibly.model.families.links import with_link
from credibly.model.families.ordinal import Ordinal
from tests.saved_models.answers import printed

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")
CHANCES = {"probit": stats.norm.cdf, "cloglog": stats.gumbel_l.cdf}
AT_MODE = {"prior": cr.Flat(), "method": "map"}


@pytest.fixture
def table(rng):
    x, z = rng.normal(size=(2, 300))
    table = pd.DataFrame({"x": x, "z": z + 0.5 * x + 3, "g": np.arange(300) % 10})
    table["t"] = rng.uniform(1e6, 9e6, 300)
    table["y"] = 1 + 0.5 * x + table["z"] + rng.normal(size=300)
    return table.assign(count=rng.poisson(1e-6 * table["t"] * np.exp(0.5 * x)))


@pytest.mark.parametrize("link", CHANCES)
@pytest.mark.parametrize("base", [Bernoulli(), FAMILIES["binomial"], FAMILIES["beta"]], ids=repr)
def test_the_density_and_its_derivatives(base, link):
    family, eta = with_link(base, link), np.array([[-4.0, -1.0, 0.0, 0.4, 1.5]])
    y = np.array([0.1, 0.3, 0.5, 0.6, 0.9] if base.shapes else [0.0, 1, 0, 1, 1])
    p, chance = {"eta": eta, "trials": 3.0, "precision": 5.0}, CHANCES[link](eta)
    expected = {
        "bernoulli": stats.bernoulli(chance).logpmf,
        "binomial": stats.binom(3, chance).logpmf,
        "beta": stats.beta(5 * chance, 5 * (1 - chance)).logpdf,
    }[base.name](y)
    np.testing.assert_allclose(family.log_prob(y, p), expected, 1e-9)
    for name, numeric in Family.gradient(family, y, p).items():
        np.testing.assert_allclose(family.gradient(y, p)[name], numeric, 1e-6, 1e-8)
    far = p | {"eta": np.array([[-500.0, -40.0, 0.0, 40.0, 500.0]])}
    found = family.log_prob(y, far), family.gradient(y, far)["eta"], family.information(y, far)
    assert np.isfinite(found).all()


@pytest.mark.parametrize("link", CHANCES)
def test_two_classes_give_the_maximum_likelihood(table, link, rng):
    x, chance = table["x"].to_numpy(), CHANCES[link]
    table["y"] = rng.random(300) < chance(0.8 * x - 0.3)
    model = cr.fit("y ~ x", table, link=link, **AT_MODE)
    best = optimize.minimize(
        lambda w: -stats.bernoulli.logpmf(table["y"], chance(w[0] + w[1] * x)).sum(),
        [0, 0],
        bounds=[(-1, 0), (0, 1.1)],
        tol=1e-12,
    ).x
    np.testing.assert_allclose(model.summary()["mean"], best, atol=1e-4)
    expected = chance(best[0] + best[1] * x)
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], expected, atol=1e-4)


@pytest.mark.parametrize("link", CHANCES)
def test_it_agrees_with_r(reference_data, link):
    path = reference_data / "studies" / "esoph.csv"
    references = json.loads(path.with_suffix(".json").read_text())["references"]
    expected = pd.DataFrame(next(own for call, own in references.items() if link in call)).T
    expected.index = ["intercept", *(f"alcgp[{name[5:]}]" for name in expected.index[1:])]
    options = {"trials": "n", "link": link, "random_state": 0}
    mode = cr.fit("ncases ~ alcgp", pd.read_csv(path), **options, **AT_MODE).summary()
    np.testing.assert_allclose(mode.loc[expected.index, "mean"], expected["estimate"], atol=2e-4)
    found = cr.fit("ncases ~ alcgp", pd.read_csv(path), **options).summary().loc[expected.index]
    assert (abs(found["mean"] - expected["estimate"]) < 0.25 * expected["se"]).all()
    np.testing.assert_allclose(found["sd"], expected["se"], 0.1)


# The arguments, the true line in x from 0 to 1, and SciPy's distribution of y given eta.
LINES = {
    "gaussian": (
        {"link": "log", "noise": 3000.0},
        (9, 1),
        lambda eta: stats.norm(np.exp(eta), 3000),
    ),
    "poisson": ({"link": "identity"}, (1.5, 4), stats.poisson),
    "bernoulli": ({"link": "log"}, (-1.6, 0.8), lambda eta: stats.bernoulli(np.exp(eta))),
    "binomial": ({"link": "identity", "trials": "n"}, (0.2, 0.4), partial(stats.binom, 4)),
}


def assert_is_the_quadrature(model, table, distribution, priors):
    """Of the intercept and the slope, on a grid. Where a mean is impossible, SciPy gives NaN."""
    found = model.summary().loc[["intercept", "x"]]
    axes = found["mean"].to_numpy() + np.outer(np.linspace(-9, 9, 180), found["sd"])
    a, b = np.meshgrid(*axes.T)
    rows = distribution(a[..., None] + b[..., None] * table["x"].to_numpy())
    each = (rows.logpmf if hasattr(rows.dist, "pmf") else rows.logpdf)(table["y"].to_numpy())
    log_density = np.nan_to_num(each.sum(axis=-1), nan=-np.inf) + priors(a, b)
    mass = softmax(log_density)
    for values, (_, row) in zip((a, b), found.iterrows(), strict=True):
        mean = (mass * values).sum()
        sd = np.sqrt((mass * (values - mean) ** 2).sum())
        assert abs(row["mean"] - mean) < 4 * sd / np.sqrt(row["ess_bulk"])
        assert abs(row["sd"] - sd) < 4 * sd / np.sqrt(row["ess_tail"])


@pytest.mark.parametrize("family", LINES)
def test_log_and_identity_links_give_the_posterior(family, rng, tmp_path):
    arguments, (a, b), distribution = LINES[family]
    table = pd.DataFrame({"x": rng.random(80), "n": 4})
    table["y"] = distribution(a + b * table["x"]).rvs(random_state=rng)
    # At this prior's mean, from which the search starts, some rows' means are impossible.
    priors = {"intercept": cr.Normal(a, 2), "x": cr.Normal(b + 3, 2)}
    model = cr.fit("y ~ x", table, family=family, prior=priors, random_state=0, **arguments)
    assert_is_the_quadrature(
        model, table, distribution, lambda u, v: -((u - a) ** 2 + (v - b - 3) ** 2) / 8
    )
    model.save(tmp_path / "m")
    far = pd.DataFrame({"x": [-50.0, 50.0], "n": 4})
    if family == "bernoulli":
        np.testing.assert_allclose(cr.load(tmp_path / "m").predict_proba(far).sum(axis=1), 1)
        assert (model.predict_proba(far) >= 0).all()
    else:
        mean = cr.load(tmp_path / "m").predict(far)
        assert 0 <= mean[0] < mean[1] <= (4 if family == "binomial" else np.inf)


@pytest.mark.slow
def test_the_posterior_is_cut_off_where_a_mean_is_impossible():
    """With no event in 40 rows, the flat prior's posterior of their risk is Beta(1, 41)."""
    table = pd.DataFrame({"x": [0, 1] * 40, "y": [0, 0, 0, 1] * 20})
    model = cr.fit("y ~ x", table, link="identity", prior=cr.Normal(scale=100), random_state=0)
    risk, found = stats.beta(1, 41), model.summary().loc["intercept"]
    assert abs(found["mean"] - risk.mean()) < 4 * risk.std() / np.sqrt(found["ess_bulk"])
    assert model._posterior.traces()["intercept"].min() > -1e-4


@pytest.mark.parametrize("method", ["map", "laplace"])
def test_a_mode_at_the_edge_is_a_problem(method):
    table = pd.DataFrame({"x": [0, 1] * 40, "y": [0, 0, 0, 1] * 20})
    for rows, is_at_edge in ((table, True), (table.assign(y=[1, 0, 0, 1] * 20), False)):
        model = cr.fit("y ~ x", rows, link="identity", method=method, random_state=0)
        assert any("at the edge" in line for line in model.diagnostics_.problems) == is_at_edge


@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", "log"), ("gamma", "identity"), ("negative_binomial", "identity")],
)
def test_with_two_groups_the_mode_is_their_means(family, link, rng):
    table = pd.DataFrame({"x": [0, 1] * 50})
    table["y"] = 1 + rng.negative_binomial(4, 0.01 / (1 + table["x"]))
    model = cr.fit("y ~ x", table, family=family, link=link, **AT_MODE)
    means = table.groupby("x")["y"].mean().to_numpy()
    a, b = np.log(means) if link == "log" else means
    np.testing.assert_allclose(model.summary()["mean"].iloc[:2], [a, b - a], 1e-4)
    np.testing.assert_allclose(model.predict(table[:2]), means, 1e-4)


@pytest.mark.parametrize("prior", [None, cr.Hierarchical()], ids=repr)
@pytest.mark.parametrize(("family", "link"), [("student_t", "log"), ("gamma", "identity")])
def test_under_another_link_the_defaults_follow_the_units(table, family, link, prior):
    shared = {"family": family, "link": link, "prior": prior, "method": "map"}
    small, large = (
        cr.fit("y ~ x + s(z, k=5) + (1 | g)", table.assign(y=unit * (table["y"] + 9)), **shared)
        for unit in (1e-6, 1e6)
    )
    np.testing.assert_allclose(
        1e12 * small.predict_interval(table), large.predict_interval(table), 1e-3
    )


@pytest.mark.parametrize("link", ["logit", *CHANCES])
def test_ordered_classes_take_a_link(link, rng):
    chance, x = CHANCES.get(link, stats.logistic.cdf), rng.normal(size=400)
    y = (rng.random((400, 1)) > chance(np.array([-1, 0, 0.5, 1]) - 0.7 * x[:, None])).sum(axis=1)

    def loss(w):
        below = chance(np.array([-np.inf, *w[1:], np.inf]) - w[0] * x[:, None])
        return -np.log(np.diff(below)[np.arange(400), y]).sum()

    best = optimize.minimize(loss, [0.7, -1, 0, 0.5, 1], method="Nelder-Mead", tol=1e-7).x
    table = pd.DataFrame({"x": x, "y": y})
    found = cr.fit("y ~ x", table, family="ordinal", link=link, random_state=0).summary()
    assert (abs(found["mean"] - best) < 0.25 * found["sd"]).all()

    family = with_link(Ordinal(tuple("abcde")), link)
    p = {"eta": x[None, None]} | {f"gap_{k}": np.full((1, 1, 1), k / 3) for k in (1, 2, 3)}
    for name, numeric in Family.gradient(family, y, p).items():
        np.testing.assert_allclose(family.gradient(y, p)[name], numeric, 1e-6, 1e-8)
    far = p | {"eta": 200 * p["eta"]}
    assert np.isfinite([family.log_prob(y, far), family.gradient(y, far)["eta"]]).all()


def test_the_command_line_takes_a_link(table, tmp_path):
    table.assign(y=table["y"] > 4).to_csv(path := tmp_path / "t.csv", index=False)
    out = tmp_path / "m.credibly"
    printed("fit", path, "--formula=y ~ x + offset(z / 9)", "--link=probit", f"--out={out}")
    assert "Family: bernoulli (probit link)" in str(cr.load(out))


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x", {"link": "probit"}, 'takes link="identity"'),
        ("count ~ x", {"link": "sqrt", "family": "poisson"}, 'takes link="log"'),
        ("g ~ x", {"link": "probit", "family": "categorical"}, 'takes link="logit";'),
        ("g ~ x", {"link": "log", "family": "ordinal"}, '"logit" or "probit" or "cloglog";'),
        ("t ~ x", {"link": "identity", "family": "lognormal"}, 'takes link="log";'),
        ("count ~ x", {"link": "identity", "exposure": "t"}, 'exposure needs link="log"'),
        ("y ~ x", {"link": "log", "prior": cr.Horseshoe()}, "relative to the noise"),
        ("loss ~ x", {"link": "log"}, "the mean is above 0"),
        ("g ~ x + offset(z)", {"family": "categorical"}, "which of several classes"),
    ],
)
def test_what_does_not_suit_the_family_is_refused(table, formula, arguments, message):
    with pytest.raises(ValueError, match=message):
        cr.fit(formula, table.assign(loss=-table["y"]), **arguments)


@pytest.mark.parametrize("terms", ["x", "x * z", "0 + x", "x + I(z^2)"])
def test_an_offset_is_taken_from_a_gaussian_target(table, terms):
    table["rest"] = table["y"] - table["z"]
    found = cr.fit(f"y ~ {terms} + offset(z)", table, prior=cr.Flat())
    expected = cr.fit(f"rest ~ {terms}", table, prior=cr.Flat())
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-6)
    np.testing.assert_allclose(found.predict(table), expected.predict(table) + table["z"])
    assert not any("aliased" in note for note in found._outcome.notes)
    weak = cr.fit(f"y ~ {terms} + offset(z)", table).summary()
    assert (abs(weak["mean"] - expected.summary()["mean"]) < 0.1 * weak["sd"]).all()


@pytest.mark.parametrize("prior", [None, cr.Hierarchical(), cr.Normal(), cr.Horseshoe()], ids=repr)
@pytest.mark.parametrize("more", ["", " + (1 | g)"])
@pytest.mark.parametrize("target", ["y", "count"])
def test_an_offset_holds_under_every_prior(table, prior, more, target):
    offset, family = ("z", "gaussian") if target == "y" else ("log(t)", "poisson")
    formula = f"{target} ~ x + offset({offset}){more}"
    model = cr.fit(formula, table, family=family, prior=prior, draws=100, random_state=0)
    found = model.summary().loc[["intercept", "x"]]
    truth = [1 if target == "y" else np.log(1e-6), 0.5]
    assert (abs(found["mean"] - truth) < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.15).all()


def test_an_offset_of_a_logarithm_is_an_exposure(table, tmp_path):
    shared = {"family": "poisson", "prior": cr.Flat(), "method": "laplace", "random_state": 0}
    exposed = cr.fit("count ~ x", table, exposure="t", **shared)
    parts = dd.from_pandas(table, npartitions=2)
    for rows in (table, parts):
        cr.fit("count ~ x + offset(log(t))", rows, **shared).save(tmp_path / "m")
        model = cr.load(tmp_path / "m")
        np.testing.assert_allclose(model.coef_, exposed.coef_, 1e-3)
        np.testing.assert_allclose(model.predict(table), exposed.predict(table), 0.01)
    chunked = cr.fit("count ~ x + offset(log(t))", table[:150], **shared).partial_fit(table[150:])
    assert abs(chunked.coef_ - exposed.coef_) < 0.1 * exposed.coef_std_


def test_offsets_add_up_and_go_in_any_predictor(table, rng):
    table["y"] = table["x"] - table["z"] + table["t"] * 1e-6 * rng.normal(size=300)
    formula = "y ~ offset(x) + offset(-z); noise ~ offset(log(t))"
    found = cr.fit(formula, table.assign(t=table["t"] * 1e-6), random_state=0).summary()
    assert list(found.index) == ["intercept", "noise~intercept"]
    assert (abs(found["mean"]) < 3.5 * found["sd"]).all()
    assert found.loc["noise~intercept", "sd"] < 0.06
