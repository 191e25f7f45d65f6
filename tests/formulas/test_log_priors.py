"""What ArviZ's power-scaling is given."""

import arviz_stats
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.posterior.fit import fit_of


@pytest.fixture
def table(rng):
    table = pd.DataFrame({"g": np.arange(60) % 6, "x": rng.normal(5, 2, 60)})
    return table.assign(y=3 * table.x + table.g + rng.normal(0, 3, 60))


def assert_alike(found, expected):
    """But for a constant."""
    assert np.ptp(expected) > 0.1
    assert np.ptp(np.squeeze(found.to_numpy()) - np.squeeze(expected)) < 1e-6


@pytest.mark.parametrize(
    ("prior", "known"),
    [
        (cr.Normal(mean=1, scale=0.5), stats.norm(1, 0.5)),
        (cr.StudentT(df=3, mean=1, scale=0.5), stats.t(3, 1, 0.5)),
        ({"x": cr.HalfNormal(2)}, stats.halfnorm(0, 2)),
    ],
)
def test_each_part_has_its_stated_density(table, prior, known):
    priors = {"intercept_prior": cr.Normal(scale=4), "group_prior": cr.HalfCauchy(2)}
    model = cr.fit("y ~ x + (1 | g)", table, prior=prior, noise=cr.HalfNormal(2), **priors)
    tree = model.to_datatree()
    draws, found = tree["posterior"], tree["log_prior"]
    assert_alike(found["coef"], known.logpdf(draws["coef"]))
    assert_alike(found["intercept"], stats.norm.logpdf(draws["intercept"], 0, 4))
    assert_alike(found["group[g]"], stats.halfcauchy.logpdf(draws["group_scale"], 0, 2))
    assert_alike(found["noise_scale"], stats.halfnorm.logpdf(draws["noise_scale"], 0, 2))


def test_power_scaling_finds_a_prior_that_fights_the_rows(table):
    weak, strong = (
        arviz_stats.psense(cr.fit("y ~ x", table, prior=prior).to_datatree(table))["coef"].item()
        for prior in (None, cr.Normal(scale=0.3))
    )
    assert weak < 0.05 < strong


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_a_lone_trend_has_no_sd_of_first_levels(table):
    model = cr.fit(
        "y ~ trend(t)", table.assign(t=np.arange(60)), chains=2, draws=50, random_state=0
    )
    posterior = fit_of(model).posterior
    (trend,) = posterior.model.others
    walk, drift, memory = np.moveaxis(posterior.scales[trend.key], -1, 0)
    expected = (
        stats.halfnorm.logpdf(np.exp(walk), 0, trend.scale.scale)
        + stats.halfnorm.logpdf(np.exp(drift), 0, trend.drift.scale)
        + stats.norm.logpdf(memory, np.log(59 / 4))
    )
    assert_alike(model.to_datatree()["log_prior"]["trend[t]"], expected)
