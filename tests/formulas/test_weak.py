"""The default prior of a formula is weak, and never wild."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.special import expit

import credibly as cr


def prior_sds(formula, table, **options):
    fixed = cr.fit(formula, table, method="map", **options)._posterior.fixed
    return pd.Series(fixed.prior.root, fixed.labels)


def test_no_event_in_five_rows_is_no_sure_effect():
    """With the base rate all but known, the posterior is one integral."""
    table = pd.DataFrame({"rare": np.arange(2005) < 5, "y": np.arange(2005) % 10 == 9})
    row = cr.fit("y ~ rare", table, random_state=0).summary().loc["rare"]
    grid = np.linspace(-15, 15, 3001)
    density = stats.norm.pdf(grid, scale=2.5) * expit(np.log(9) - grid) ** 5
    error = row["sd"] / row["ess_bulk"] ** 0.5
    assert abs(row["mean"] - np.average(grid, weights=density)) < 4 * error
    assert row["lower"] < 0 < row["upper"]


def test_rare_levels_references_and_cells_move_by_one(rng):
    g = np.array(["a"] * 4 + ["b", "c"] * 198)
    table = pd.DataFrame({"g": g, "u": np.arange(400) % 4 < 2, "y": rng.poisson(2, 400)})
    table["v"] = table["u"] ^ (np.arange(400) > 396)  # it nearly agrees with u
    np.testing.assert_allclose(prior_sds("y ~ g * u + v", table, family="poisson"), 2.5)
    table["x"] = rng.normal(size=400)
    sds = prior_sds("y ~ x * rare", table.assign(rare=g == "a"), family="poisson")
    assert sds["x:rare"] == pytest.approx(sds["x"], rel=0.1)


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize("kind", ["long tail", "close", "close, classes"])
def test_it_leaves_an_effect_to_the_rows(kind, rng):
    a = rng.lognormal(0, 2.5, 400) if kind == "long tail" else rng.normal(170, 10, 400)
    b = rng.normal(size=400) if kind == "long tail" else a + rng.normal(0, 0.3, 400)
    eta = a - 1.5 if kind == "long tail" else 2 * (a - b)
    y = eta + rng.normal(size=400) if kind == "close" else eta + rng.logistic(size=400) > 0
    table = pd.DataFrame({"a": a, "b": b, "y": y})
    weak, flat = (
        cr.fit("y ~ a + b", table, prior=prior, method="laplace", random_state=0).summary().loc["a"]
        for prior in (None, cr.Flat())
    )
    # A shift of half an sd would take a 90% interval's coverage down to 86%.
    assert abs(weak["mean"] - flat["mean"]) < 0.5 * flat["sd"]


def test_it_ignores_units_origins_order_and_copies(rng):
    table = pd.DataFrame({"x": rng.lognormal(size=300), "z": rng.normal(size=300)})
    table["y"], formula = rng.random(300) < 0.4, "y ~ x * z + I(z^2)"
    usual = prior_sds(formula, table)
    moved = table.assign(x=1e6 * table["x"], z=table["z"] + 1000)[::-1]
    np.testing.assert_allclose(prior_sds(formula, moved), usual / [1e6, 1, 1, 1e6], rtol=1e-5)
    weights = 1 + np.arange(300) % 3
    np.testing.assert_allclose(
        prior_sds(formula, table, sample_weight=weights),
        prior_sds(formula, table.loc[table.index.repeat(weights)]),
    )


def test_sparse_rows_and_later_levels_get_the_same_steps(rng):
    X, y = rng.lognormal(size=(200, 1)) * (rng.random((200, 1)) < 0.2), rng.random(200) < 0.5
    model = cr.LinearClassifier(prior=cr.Weak(), method="map")
    dense, thin = (model.fit(own, y).coef_ for own in (X, sparse.csr_array(X)))
    np.testing.assert_allclose(thin, dense)
    table = pd.DataFrame({"g": ["a", "b"] * 98 + ["c"] * 4, "x": X[:, 0]})
    first = model.fit(table[:100], y[:100])._posterior.fixed.prior.root
    later = model.partial_fit(table[100:], y[100:])._posterior.fixed.prior.root
    np.testing.assert_allclose(later, [0, 2.5, 2.5, first[-1]])


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_laplace_does_not_take_the_noise_of_a_rare_level_for_zero(rng):
    g = np.append(np.arange(16) // 2, 8 + np.arange(200) % 2)  # the mean can fit such pairs
    table = pd.DataFrame({"g": g, "x": rng.normal(size=216)})
    table["y"] = table["x"] + rng.normal(size=216)
    formula = "y ~ x + factor(g, ref=9); noise ~ factor(g, ref=9)"
    row = cr.fit(formula, table, method="laplace", random_state=0).summary().loc["x"]
    assert row["sd"] > 0.5 / 216**0.5
    assert abs(row["mean"] - 1) < 3.5 * row["sd"]
