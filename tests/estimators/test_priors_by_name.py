"""`prior={name: prior}`, `StudentT`, and bounds in every family."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import credibly as cr
from credibly.model.priors.marginals import POSITIVE, REAL, UNIT, Marginals
from credibly.posterior.convergence import ess_of_mean
from tests.saved_models.answers import printed

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")
# Each prior, and the same from SciPy. The rows put the coefficient near 0.8.
PRIORS = {
    "normal": (cr.Normal(0.2, 0.1), stats.norm(0.2, 0.1)),
    "student_t": (cr.StudentT(3, -0.5, 0.1), stats.t(3, -0.5, 0.1)),
    "boxed": (cr.Uniform(0.1, 0.6), stats.uniform(0.1, 0.5)),
    "wrong sign": (cr.Uniform(high=0), stats.uniform(-100, 100)),
    "right sign": (cr.Uniform(low=0), stats.uniform(0, 100)),
    "half_normal": (cr.HalfNormal(0.3), stats.halfnorm(0, 0.3)),
    "half_cauchy": (cr.HalfCauchy(0.05), stats.halfcauchy(0, 0.05)),
}


@pytest.fixture
def table(rng):
    x, z = rng.normal(size=(2, 120))
    table = pd.DataFrame({"x": x + 1, "z": z + 4, "g": np.arange(120) % 8})
    table["a"] = rng.choice(["u", "v", "w"], 120)
    table["y"] = 0.8 * x + 0.3 * z + rng.normal(size=120)
    table["event"] = rng.random(120) < expit(0.8 * x)
    return table.assign(amount=rng.gamma(3, np.exp(0.8 * x) / 3))


def assert_means(draws, expected):
    for values, mean in zip(draws, expected, strict=True):
        assert (
            abs(values.mean() - mean) < 4 * values.std() / ess_of_mean(values[..., None])[0] ** 0.5
        )


def test_normal_scores_are_carried_to_each_shape():
    df, support = (
        np.array([np.inf, 3, np.inf, 1, np.inf]),
        np.array([REAL, REAL, POSITIVE, POSITIVE, UNIT]),
    )
    marginals = Marginals(np.arange(5), df, support, 0 * df[1:2], support > 0, ())
    shapes = stats.norm, stats.t(3), stats.halfnorm, stats.halfcauchy, stats.uniform
    z = np.linspace(-4, 4, 17)[:, None] * np.ones(5)
    expected = np.transpose([shape.ppf(stats.norm.cdf(z[:, 0])) for shape in shapes])
    np.testing.assert_allclose(marginals.value(z), expected, 1e-7, 1e-9)
    np.testing.assert_allclose(marginals.score(expected), z, atol=1e-6)
    below, at, above = (marginals.value(z + step) for step in (-1e-3, 0, 1e-3))
    slope, bend = marginals.derivatives(z)
    np.testing.assert_allclose(slope, (above - below) / 2e-3, 1e-4)
    np.testing.assert_allclose(slope * bend, (above - 2 * at + below) / 1e-6, 1e-3, 1e-3)


@pytest.mark.parametrize("name", PRIORS)
def test_a_logistic_posterior_and_its_evidence_match_quadrature(table, name):
    (prior, density), x = PRIORS[name], table["x"].to_numpy()
    priors = {"x": prior, "intercept": cr.Normal(0, 2)}
    model = cr.fit("event ~ x", table, prior=priors, random_state=0)
    low, high = np.clip(density.support(), -1.5, 2.5)
    slopes = low + (high - low) * (np.arange(400) + 0.5) / 400
    a, b = np.meshgrid(np.linspace(-4, 2, 121), slopes)
    margins = (a[..., None] + b[..., None] * x) * (2 * table["event"].to_numpy() - 1)
    joint = density.logpdf(b) + stats.norm.logpdf(a, 0, 2) - np.logaddexp(0, -margins).sum(axis=-1)
    shares, draws = np.exp(joint - logsumexp(joint)), model._posterior.traces()
    assert model.diagnostics_.ok
    assert low <= draws["x"].min() < draws["x"].max() <= high
    expected = [np.sum(shares * own) for own in (a, b, b**2)]
    assert_means([draws["intercept"], draws["x"], draws["x"] ** 2], expected)
    if "sign" in name:
        with pytest.raises(ValueError, match="improper"):
            cr.evidence(model, table)
    else:
        found, cell = cr.evidence(model, table), 0.05 * (high - low) / 400
        assert abs(found.value - logsumexp(joint) - np.log(cell)) < 4 * found.standard_error + 2e-3


@pytest.mark.parametrize("scale", [1e-9, 1e-5, 1e-3, 1e-2])
@pytest.mark.parametrize("slope", [0.0, 0.3, 0.45, 0.6, 0.8, 1.2, 3.0])
def test_heavy_tails_give_way_or_both_peaks_are_owned_up_to(table, slope, scale):
    """A search that starts from the prior finds a peak there, however little mass that has."""
    x, z = table["x"].to_numpy(), table["z"].to_numpy() + table["x"].to_numpy()
    y = table["y"].to_numpy() + (slope - 0.8) * x
    prior = {"x": cr.StudentT(3, 0, scale), "z": cr.Normal(0, 100)}
    model = cr.fit("y ~ x + z", {"x": x, "y": y, "z": z}, prior=prior, noise=1.0, random_state=0)
    columns = np.column_stack([x, z, 1 + 0 * x])
    covariance = np.linalg.inv(columns.T @ columns)
    likelihood = stats.norm((covariance @ columns.T @ y)[0], covariance[0, 0] ** 0.5)
    steps = np.linspace(-25, 25, 50_001)
    w = scale * np.sinh(steps)
    logs = likelihood.logpdf(w) + stats.t.logpdf(w, 3, 0, scale) + np.log(np.cosh(steps))
    is_far = np.abs(w) > likelihood.std()
    far = np.exp(logs - logsumexp(logs))[is_far].sum().clip(0, 1)
    if model.diagnostics_.ok:
        drawn = np.abs(model._posterior.traces()["x"]) > likelihood.std()
        error = np.sqrt(far * (1 - far) / model.summary().loc["x", ["ess_bulk", "ess_tail"]].min())
        assert abs(drawn.mean() - far) < 4 * error + 0.01  # a peak of under 1% may be left out
    else:
        assert 0.003 < far < 0.997


def test_bounds_give_what_the_gibbs_sampler_gives(table):
    """Known errors make the same model go to the other engine."""
    table["z"] += 2 * table["x"]
    prior = cr.Uniform(low={"z": 0.5}, high={"x": 0})
    shared = {"prior": prior, "random_state": 0}
    gibbs = cr.fit("y ~ x + z + a", table, noise=1.0, **shared).summary()
    warped = cr.fit("y ~ x + z + a", table.assign(s=1.0), se="s", **shared).summary()
    gibbs = gibbs.loc[warped.index]
    error = gibbs["sd"] * np.sqrt(1 / gibbs["ess_bulk"] + 1 / warped["ess_bulk"])
    assert (abs(warped[["mean", "sd"]] - gibbs[["mean", "sd"]]).max(axis=1) < 4 * error).all()


@pytest.mark.parametrize(
    "given", [{"x": cr.Normal(0.2, 0.1)}, cr.Normal({"x": 0.2}, {"x": 0.1})], ids=["dict", "Normal"]
)
def test_naming_one_prior_changes_no_other(table, given):
    plain, named = (cr.fit("y ~ x * z + a", table, prior=prior) for prior in (None, given))
    assert named.method_ == "exact"
    lines = [set(model.summary().attrs["priors"]) for model in (plain, named)]
    assert lines[1] - lines[0] == {"x ~ Normal(mean 0.2, sd 0.1)"}
    assert len(lines[0] - lines[1]) == 1
    # It is about the row of the summary: the slope at z = 0, and not that at the mean of z.
    before = named._posterior.prior(4000, np.random.default_rng(0)).traces()
    assert stats.kstest(before["x"].ravel(), stats.norm(0.2, 0.1).cdf).pvalue > 1e-3
    assert named.summary().loc["x", "sd"] < 0.1


@pytest.mark.parametrize("basis", [None, cr.Polynomial(2)], ids=repr)
def test_without_a_formula_too_the_others_keep_their_default(table, basis):
    X, y = table[["x", "z"]] + 3, table["y"]
    plain, by_dict, named = (
        cr.LinearRegressor(prior=prior, basis=basis, random_state=0).fit(X, y)
        for prior in (None, {"x": cr.Normal(0.2, 0.1)}, cr.Normal({"x": 0.2}, {"x": 0.1}))
    )
    pd.testing.assert_frame_equal(named.summary(), by_dict.summary())
    rng = np.random.default_rng(0)
    usual, before = (model._posterior.prior(4000, rng).traces() for model in (plain, named))
    assert stats.kstest(before["x"].ravel(), stats.norm(0.2, 0.1).cdf).pvalue > 1e-3
    # Each weight is relative to σ and τ.
    z = [np.ravel(w["z"] / w["noise_scale"] / w["global_scale"]) for w in (usual, before)]
    assert stats.ks_2samp(*z).pvalue > 1e-3


def test_with_every_coefficient_named_the_closed_form_remains(table):
    X, y = table[["x"]] + 3, table["y"]
    shared = {"basis": cr.Polynomial(2), "intercept_prior": cr.Normal(0, 2), "method": "exact"}
    named, listed = (
        cr.LinearRegressor(prior=cr.Normal(scale=scale), **shared).fit(X, y)
        for scale in ({"x": 0.1, "x^2": 0.05}, [0.1, 0.05])
    )
    pd.testing.assert_frame_equal(named.summary(), listed.summary(), rtol=1e-6)
    assert named.log_evidence_ == pytest.approx(listed.log_evidence_, abs=1e-6)
    with pytest.raises(ValueError, match="Name them all"):
        cr.LinearRegressor(prior=cr.Normal(scale={"x": 0.1}), **shared).fit(X, y)


def test_under_a_basis_the_intercepts_prior_is_about_its_row(table):
    model = cr.LinearRegressor(basis=cr.Polynomial(2), intercept_prior=cr.Normal(7, 0.01))
    found = model.fit(table[["x"]] + 3, table["y"]).summary().loc["intercept"]
    assert found[["mean", "sd"]].tolist() == pytest.approx([7, 0.01], rel=0.01)


def test_a_bound_holds_for_the_row_as_it_is_reported(table):
    model = cr.fit("y ~ x * z + (1 | g)", table, prior={"x": cr.Uniform(high=0)}, random_state=0)
    assert model.diagnostics_.ok
    assert model._posterior.traces()["x"].max() <= 0


def test_beside_a_learnt_scale_it_matches_quadrature(table):
    X, y = table[["x", "z"]] - table[["x", "z"]].mean(), table["y"] - table["y"].mean()
    prior = {"x": cr.Normal(0.2, 0.1)}
    model = cr.LinearRegressor(prior=prior, noise=1.0, fit_intercept=False, random_state=0)
    draws = model.fit(X, y)._posterior.traces()
    logs, joint, means = np.linspace(-9, 6, 150), [], []
    for tau in np.exp(logs):
        variances = np.array([0.01, (tau / X["z"].std(ddof=0)) ** 2])
        covariance = np.eye(120) + (X * variances).to_numpy() @ X.T.to_numpy()
        joint.append(stats.multivariate_normal(0.2 * X["x"], covariance).logpdf(y))
        step = X.T.to_numpy() @ np.linalg.solve(covariance, y - 0.2 * X["x"])
        means.append([0.2, 0] + variances * step)
    joint += stats.halfcauchy.logpdf(np.exp(logs)) + logs
    expected = np.exp(joint - logsumexp(joint)) @ np.column_stack([means, logs])
    assert_means([draws["x"], draws["z"], np.log(draws["global_scale"])], expected)


def test_a_shape_matches_quadrature(table):
    y = table["amount"].to_numpy()[:15]
    prior = {"shape": cr.HalfNormal(0.5), "intercept": cr.Normal(0, 1)}
    model = cr.fit("y ~ 1", {"y": y}, family="gamma", prior=prior, random_state=0)
    a, shape = np.meshgrid(np.linspace(-3, 3, 121), np.arange(1, 401) / 100)
    joint = stats.gamma.logpdf(y, shape[..., None], scale=(np.exp(a) / shape)[..., None]).sum(-1)
    joint += stats.norm.logpdf(a) + stats.halfnorm.logpdf(shape, 0, 0.5)
    assert_means(
        [model._posterior.traces()["shape"]],
        [np.exp(joint - logsumexp(joint)).sum(1) @ shape[:, 0]],
    )
    found = cr.evidence(model, {"y": y})
    assert (
        abs(found.value - logsumexp(joint) - np.log(0.05 * 0.01)) < 4 * found.standard_error + 1e-3
    )


def test_every_kind_of_row_can_be_named_and_saved(table, tmp_path):
    prior = {
        "a": cr.StudentT(4, 0, 0.5),
        "a[w]": cr.Uniform(low=0),
        "group_scale[g]": cr.HalfNormal(0.01),
        "smooth_scale[s(z)]": cr.HalfNormal(0.02),
        "noise~x": cr.Normal(0.3, 0.001),
        "noise~intercept": cr.Normal(-0.2, 0.001),
    }
    table.loc[:5, "x"] = np.nan
    formula, weights = "y ~ x + a + s(z) + (1 | g); noise ~ x", 1 + table["g"] % 2
    options = {"prior": prior, "draws": 40, "warmup": 40, "chains": 4, "random_state": 0}
    cr.fit(formula, table, sample_weight=weights, **options).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    found = model.summary()
    assert model.prior == prior
    assert {"a[v] ~ StudentT(df 4, mean 0, scale 0.5)", "a[w] ~ Uniform(0, inf)"} <= set(
        found.attrs["priors"]
    )
    assert found.loc["a[w]", "lower"] > 0
    assert (found.loc[["group_scale[g]", "smooth_scale[s(z)]"], "upper"] < 0.06).all()
    np.testing.assert_allclose(found.loc[["noise~x", "noise~intercept"], "mean"], [0.3, -0.2], 0.01)


def test_the_command_line_gives_the_same(table, tmp_path):
    table.to_csv(path := tmp_path / "t.csv", index=False)
    flags = [
        "--prior=x = normal(0.2, 0.1)",
        "--prior=z=uniform(high=0)",
        "--prior=shape=HalfNormal(2)",
    ]
    printed(
        "fit", path, "--formula=amount ~ x + z", "--family=gamma", *flags, f"--out={tmp_path / 'm'}"
    )
    expected = {"x": cr.Normal(0.2, 0.1), "z": cr.Uniform(high=0), "shape": cr.HalfNormal(2)}
    assert cr.load(tmp_path / "m").prior == expected


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("y ~ x", {"prior": {"xx": cr.Normal()}}, "Did you mean 'x'"),
        ("y ~ x", {"prior": {"x": cr.Horseshoe()}}, "must be Normal, StudentT"),
        ("y ~ x", {"prior": {"noise~x": cr.Normal()}}, "no such predictor"),
        ("y ~ x", {"prior": {"noise_scale": cr.HalfNormal(1)}, "noise": 1.0}, "Keep one"),
        ("y ~ x", {"prior": {"smooth_scale[s(x)]": cr.HalfNormal(1)}}, "no smooth"),
        ("y ~ x", {"prior": cr.StudentT(), "method": "laplace"}, "heavy tails"),
        ("event ~ x", {"prior": cr.Uniform(low=0), "method": "map"}, "under bounds"),
        ("a ~ x", {"prior": cr.Uniform(low=0)}, "unordered classes"),
        ("y ~ x", {"prior": {"skew": cr.HalfNormal(1)}, "family": "skew_normal"}, "Normal or"),
    ],
)
def test_mistakes_are_named(table, formula, arguments, message):
    with pytest.raises(ValueError, match=message):
        cr.fit(formula, table, **arguments)


def test_such_a_model_is_not_updated(table):
    model = cr.fit("event ~ x", table, prior=cr.StudentT(), draws=10, warmup=10, random_state=0)
    with pytest.raises(ValueError, match="all the rows"):
        model.partial_fit(table[:50])


@pytest.mark.slow
@pytest.mark.parametrize("varying", ["1", "x"])
def test_it_is_calibrated_with_groups(varying):
    """Simulation-based calibration, where two correlated columns have a bound and heavy tails."""
    x = np.resize([-1.0, -0.5, 0.5, 1.0], 40)
    z, g, ranks = 0.7 * x + np.resize([0.5, -0.5, 0], 40), np.arange(40) // 8, []
    prior = {"x": cr.Uniform(0, 1), "z": cr.StudentT(4, 0, 0.4), "intercept": cr.Normal(0.5, 0.5)}
    options = {"prior": prior, "group_prior": cr.HalfNormal(0.5), "family": "poisson"}
    options |= {"chains": 8, "warmup": 60, "draws": 30}
    for seed in range(200):
        rng = np.random.default_rng(seed)
        truth = {"intercept": rng.normal(0.5, 0.5), "x": rng.random(), "z": 0.4 * rng.standard_t(4)}
        scales, correlation = np.abs(rng.normal(0, 0.5, 2)), 2 * rng.beta(2, 2) - 1  # LKJ(2)
        own = scales * rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], 5)
        eta = truth["intercept"] + truth["x"] * x + truth["z"] * z + own[g, 0]
        y = rng.poisson(np.exp(eta + own[g, 1] * x * (varying == "x")))
        table, formula = {"y": y, "x": x, "z": z, "g": g}, f"y ~ x + z + ({varying} | g)"
        draws = cr.fit(formula, table, random_state=seed, **options)._posterior.traces()
        truth["group_scale[g]"] = scales[0]
        below = [(draws[name][:, 9::10] < value).sum() for name, value in truth.items()]
        ranks.append((below + rng.random(len(truth))) / 25)
    ranks = np.hstack([ranks, 2 * np.abs(np.array(ranks) - 0.5)])
    assert stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1] > 0.001
