"""gp() against an exact Gaussian process, wide random networks, and calibration."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import Matern

import credibly as cr
from credibly.model.priors.process import KERNELS
from tests.targets.kinds import KINDS, simulated

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

NOISE = 0.3


def covariance(kernel, x, length):
    if kernel == "matern":
        return Matern(length, nu=2.5)(x)
    return KERNELS[kernel].between(x / length, x / length)


def exact(kernel, x, y, new):
    """The mean and sd at `new`, summed over a grid of amplitudes and length scales."""
    both, n = (np.vstack([x, new]) - x.mean(axis=0)) / x.std(axis=0), len(y)
    found = []
    for log_length in np.linspace(-3.5, 4, 31):
        unit = covariance(kernel, both, np.exp(log_length))
        for amplitude in np.geomspace(0.02, 60, 40):
            K = 1 + amplitude**2 * unit  # with an intercept that is Normal(0, 1)
            seen = K[:n, :n] + NOISE**2 * np.eye(n)
            gain = np.linalg.solve(seen, np.column_stack([y, K[:n, n:]]))
            log_weight = -0.5 * (y @ gain[:, 0] + np.linalg.slogdet(seen)[1])
            log_weight += np.log(amplitude / (1 + (amplitude / y.std()) ** 2))
            log_weight -= 0.5 * (log_length - 0.5 * np.log(x.shape[1])) ** 2
            variance = K.diagonal()[n:] - np.vecdot(K[:n, n:], gain[:, 1:], axis=0)
            found.append([log_weight, *K[n:, :n] @ gain[:, 0], *variance])
    found = np.array(found)
    weights = np.exp(found[:, 0] - found[:, 0].max())
    means, variances = np.split(found[:, 1:], 2, axis=1)
    mean = np.average(means, 0, weights)
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, 0, weights))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("inputs", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_it_matches_the_exact_process(kernel, inputs, rng):
    x, new = rng.uniform(-2, 2, (50, inputs)), rng.uniform(-2.5, 2.5, (30, inputs))
    y = np.sin(2 * x[:, 0]) + 0.3 * x[:, -1] ** 2 + NOISE * rng.normal(size=50)
    options = {"noise": NOISE, "intercept_prior": cr.Normal(scale=1), "random_state": 0}
    model = cr.LinearRegressor(formula=f'~ gp(., kernel="{kernel}")', **options).fit(x, y)
    found, (mean, sd) = model.predict_dist(new), exact(kernel, x, y, new)

    # Four standard errors of 1,000 draws, whose tails are heavy.
    assert np.abs((found.mean() - mean) / sd).max() < 4 / 1000**0.5
    np.testing.assert_allclose(found.model_std(), sd, rtol=4 * (3 / 2000) ** 0.5)


def test_the_relu_kernel_is_the_limit_of_wide_random_networks(rng):
    x, units = rng.normal(size=(6, 3)), 200_000
    hidden = np.maximum(x @ rng.normal(size=(3, units)) + rng.normal(size=units), 0)
    products = 2 * hidden[:, None] * hidden
    error = products.std(axis=2) / units**0.5
    assert (np.abs(KERNELS["relu"].between(x, x) - products.mean(axis=2)) < 4 * error).all()
    np.testing.assert_allclose(
        KERNELS["relu"].variance(x), KERNELS["relu"].between(x, x).diagonal()
    )


def test_a_surface_beside_other_terms_is_saved_and_forgotten_far_away(rng, tmp_path):
    table = pd.DataFrame(rng.uniform(-2, 2, (400, 2)), columns=["a", "b"])
    table = table.assign(t=rng.integers(0, 2, 400), g=rng.integers(0, 8, 400))
    truth = np.sin(table.a * table.b) + table.t + 0.3 * np.cos(table.g)
    table["y"] = truth + NOISE * rng.normal(size=400)
    formula = "y ~ t + gp(a, b, k=60) + (1 | g)"
    cr.fit(formula, table, method="laplace", random_state=0).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    summary = model.summary()

    assert np.sqrt(np.mean((model.predict(table) - truth) ** 2)) < NOISE / 2
    assert abs(cr.effects(model, table, "t")["mean"][0] - 1) < 4 * summary.loc["t", "sd"]
    far = model.predict_dist(table[:1].assign(a=50)).model_std()
    assert far > summary.loc["gp_scale[gp(a, b, k=60)]", "mean"]
    held_out = stats.norm.logpdf(table.y, truth, NOISE).sum()
    assert held_out - 60 < cr.loo(model, table).elpd < held_out  # less than 1 for each anchor
    assert "length_scale" in model.to_datatree()["posterior"]


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k != "ordinal")) for k in KINDS]
)
def test_every_family_finds_a_curve(kind, rng):
    x = rng.uniform(-2, 2, 300)
    table = simulated(kind, 0.3 + np.sin(2 * x), rng).assign(x=x)
    model = cr.fit("y ~ gp(x, k=20)", table, **KINDS[kind], method="laplace", random_state=0)
    steps = [cr.effects(model, table[:5], "x", between=(at, 0.8)).iloc[-1] for at in (-0.8, 1.9)]
    assert min(step["lower"] for step in steps) > 0


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ gp()", "missing"),
        ("y ~ gp(x, kernel=relu)", "in quotes"),
        ("y ~ gp(x, by=z)", "does not fit"),
        ("y ~ gp(x):z", "can only be added"),
        ("y ~ gp(z)", "three or more"),
        ("y ~ gp(x, y)", "target"),
    ],
)
def test_mistakes_are_named(formula, message, rng):
    table = pd.DataFrame({"x": rng.normal(size=20), "z": np.arange(20) % 2, "y": rng.random(20)})
    with pytest.raises(cr.DataError, match=message):
        cr.fit(formula, table)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", KERNELS)
def test_it_is_calibrated_on_draws_from_the_exact_process(kernel):
    """For classes, whose priors owe nothing to the rows."""
    x, ranks = np.linspace(-1, 1, 40)[:, None], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        amplitude, length = 5 * abs(rng.normal()), np.exp(rng.normal())
        root = np.linalg.cholesky(covariance(kernel, x / x.std(), length) + 1e-8 * np.eye(40))
        eta = rng.normal() + amplitude * root @ rng.normal(size=40)
        if len(set(y := eta + rng.logistic(size=40) > 0)) < 2:
            continue  # leaving tables out by their y alone does not bias the ranks
        options = {"chains": 8, "warmup": 40, "draws": 30, "intercept_prior": cr.Normal(scale=1)}
        model = cr.LinearClassifier(formula=f'~ gp(x0, kernel="{kernel}")', **options)
        posterior = model.set_params(random_state=seed).fit(x, y)._posterior.of_draws()
        curve = posterior.params(model._fitted.encode(x[[0, 13, 25]]))["eta"][:, 0]
        draws = np.dstack([posterior.parameters()[0][..., 1:], curve.T.reshape(8, 30, 3)])
        below = (draws[:, 9::10] < [amplitude, length, *eta[[0, 13, 25]]]).sum(axis=(0, 1))
        ranks.append((below + rng.random(5)) / 25)
    ranks = np.hstack([ranks, 2 * np.abs(np.array(ranks) - 0.5)])
    assert stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1] > 0.001
