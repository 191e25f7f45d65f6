"""The gamma family, by every method of both kinds of model."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import credibly as cr
from credibly.model.families import FAMILIES
from credibly.posterior.convergence import ess_of_mean

SHAPE = 4.0
SHORT = {"hidden": 4, "chains": 2}


def table(rng, rows):
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]).assign(g=np.arange(rows) % 5)
    mean = 1000 * np.exp(0.5 * X["a"].to_numpy())
    return X, rng.gamma(SHAPE, mean / SHAPE), mean


@pytest.mark.filterwarnings('ignore:Under method="map"', "ignore:.* of NUTS diverged")
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        *((cr.LinearRegressor(method=method), 500) for method in ("map", "laplace", "mcmc")),
        (cr.LinearRegressor(prior=cr.Horseshoe()), 500),
        (cr.LinearRegressor(group_by="g"), 500),
        (cr.NetworkRegressor(method="mcmc", **SHORT), 500),
        *(
            pytest.param(cr.NetworkRegressor(**options, **SHORT), 500, marks=pytest.mark.slow)
            for options in (
                {"method": "map"},
                {"method": "laplace"},
                {"method": "nuts", "warmup": 60, "draws": 40},
            )
        ),
        (cr.NetworkRegressor(method="minibatch", **SHORT), 2500),
    ],
    ids=repr,
)
def test_it_fits_saves_and_predicts(model, rows, rng, tmp_path):
    (X, y, _), (new, new_y, truth) = table(rng, rows), table(rng, 1000)
    model.set_params(family="gamma", random_state=0).fit(X, y).save(tmp_path / "m")
    loaded = cr.load(tmp_path / "m")
    found = loaded.predict_dist(new)

    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
    np.testing.assert_allclose(loaded.predict(new), found.mean(), rtol=1e-10)
    assert found.interval(0.999)[0].min() > 0
    # Learning k parameters from n rows costs about k/2n in log score: here k is up to 20.
    loss = stats.gamma(SHAPE, scale=truth / SHAPE).logpdf(new_y) - found.logpdf(new_y)
    assert loss.mean() < 20 / (2 * rows) + 4 * stats.sem(loss)


def test_the_sampled_posterior_is_that_of_a_grid(rng):
    x = rng.normal(size=25)
    y = rng.gamma(2, np.exp(0.7 * x) / 2)
    model = cr.LinearRegressor(
        family="gamma", prior=cr.Normal(scale=1), fit_intercept=False, random_state=0, draws=2000
    )
    posterior = model.fit(x[:, None], y).to_datatree()["posterior"]
    draws = np.dstack([posterior["coef"].values, np.log(posterior["shape"].values)])

    slope, log_shape = np.meshgrid(np.linspace(-1, 2.5, 200), np.linspace(-2, 3, 200))
    shape, variation = np.exp(log_shape)[..., None], np.exp(-log_shape / 2)
    rows = stats.gamma.logpdf(y, shape, scale=np.exp(slope[..., None] * x) / shape).sum(axis=2)
    mass = np.exp(rows) * stats.norm.pdf(slope) * stats.expon.pdf(variation) * variation
    exact = [np.average(values, weights=mass) for values in (slope, log_shape)]
    errors = draws.std(axis=(0, 1)) / np.sqrt(ess_of_mean(draws))
    assert (np.abs(draws.mean(axis=(0, 1)) - exact) < 4 * errors).all()


@pytest.mark.parametrize("shape", [0.05, 1.0, 19.9, 20.1, 1e6])
def test_the_density_holds_in_float32(shape):
    import jax.numpy as jnp

    y = stats.gamma(shape, scale=1 / shape).ppf([0.3, 0.5, 0.9])
    exact, p = stats.gamma.logpdf(y, shape, scale=1 / shape), {"eta": 0.0, "shape": shape}
    np.testing.assert_allclose(FAMILIES["gamma"].log_prob(y, p), exact, atol=1e-8)
    single = FAMILIES["gamma"].log_prob(jnp.float32(y), p | {"shape": jnp.float32(shape)}, jnp)
    np.testing.assert_allclose(single, exact, atol=1e-3)


def test_a_target_of_zero_is_refused_by_row(rng):
    X, y, _ = table(rng, 30)
    y[7] = 0
    with pytest.raises(cr.DataError, match=r"above 0.*row 7"):
        cr.LinearRegressor(family="gamma").fit(X, y)


@pytest.mark.slow
def test_auto_keeps_its_family_through_clone(rng):
    X, y, _ = table(rng, 30)
    model = clone(cr.AutoRegressor(family="gamma", random_state=0)).fit(X, y)
    assert model.get_params()["family"] == "gamma"
    assert {member.family for member in model.models_.values()} == {"gamma"}
