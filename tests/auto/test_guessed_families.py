"""Auto's choice of a family, from targets whose family is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr
from credibly.auto import candidates
from credibly.auto.families import (
    FamilyChoice,
    FamilyTrial,
    TargetKind,
    chosen_likelihood,
    kind_of_target,
)

ROWS = 600
TARGETS = {
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "lognormal": lambda rng, eta: rng.lognormal(eta, 1.2),
    "beta": lambda rng, eta: rng.beta(3 * expit(2 * eta), 3 * expit(-2 * eta)).clip(1e-9, 1 - 1e-9),
    "gamma with a hurdle at 0": lambda rng, eta: (
        rng.gamma(1, np.exp(eta)) * (rng.random(len(eta)) < expit(1 + 2 * eta))
    ),
    "gaussian": lambda rng, eta: 10 + 3 * eta + rng.normal(size=len(eta)),
}


@pytest.fixture(autouse=True)
def _without_networks(monkeypatch):
    monkeypatch.setattr(candidates, "FEWEST_NETWORK_ROWS", 10**6)


def simulated(rng, family):
    X = pd.DataFrame({"x": rng.uniform(-1, 1, 2 * ROWS)})
    y = TARGETS[family](rng, 0.8 * X["x"].to_numpy())
    return cr.AutoRegressor(random_state=0).fit(X[:ROWS], y[:ROWS]), X[ROWS:], y[ROWS:]


@pytest.mark.parametrize(
    ("values", "holds"),
    [
        ([0, 1, 1, 2, 7], "counts"),
        ([0.1, 0.4, 0.9], "shares"),
        ([1.5, 20, 300], "amounts"),
        ([0, 1.5, 20, 300], "amounts, 25% of them 0"),
        ([150, 700, 4000], "amounts"),
        ([-1, 2, 3], None),
        ([170.5, 168, 181], None),
        ([0, 1], None),
    ],
)
def test_what_a_target_holds(values, holds):
    kind = kind_of_target(np.array(values, float), np.full(len(values), 10.0))
    assert (kind and kind.holds) == holds


@pytest.mark.parametrize(
    "family", [pytest.param(name, marks=[pytest.mark.slow] * (name == "beta")) for name in TARGETS]
)
def test_the_true_family_is_chosen_and_covers(rng, family):
    model, X, y = simulated(rng, family)
    assert f"the family is {family}." in " ".join(model.notes_)
    predicted = model.predict_dist(X)
    assert model.predict_interval(X[:20]).min() >= 0
    # Spread over each atom, a calibrated model's quantiles are uniform.
    below = predicted.cdf(y - 1e-12)
    quantiles = below + rng.random(len(y)) * (predicted.cdf(y) - below)
    error = np.sqrt(0.09 / ROWS + 0.09 / len(y))
    assert np.mean(abs(quantiles - 0.5) < 0.45) == pytest.approx(0.9, abs=3 * error)
    assert predicted.mean().mean() == pytest.approx(y.mean(), abs=3 * y.std() * np.sqrt(2 / ROWS))


def test_a_better_score_does_not_excuse_a_wrong_total(rng):
    y, weights = rng.gamma(5, size=400), np.ones(400)
    plain, logged = FamilyChoice(), FamilyChoice("lognormal")
    for excess, winner in [(1.02, logged), (1.5, plain)]:
        trials = {plain: FamilyTrial(0 * y, y), logged: FamilyTrial(0 * y + 0.1, excess * y)}
        kind = TargetKind("amounts", (plain, logged))
        found, (note,) = chosen_likelihood(kind, trials.get, y, weights)
        assert (found, "whose mean is off" in note) == (winner, winner is plain)


def test_a_total_that_all_families_miss_counts_against_none(rng):
    y, weights = rng.poisson(5, 400), np.ones(400)
    counts, plain = FamilyChoice("negative_binomial"), FamilyChoice()
    trials = {counts: FamilyTrial(0.5 + 0 * y, 0.86 * y), plain: FamilyTrial(0.0 * y, 0.91 * y)}
    assert (
        chosen_likelihood(TargetKind("counts", (counts, plain)), trials.get, y, weights)[0]
        == counts
    )


@pytest.mark.parametrize(
    ("family", "odd"),
    [pytest.param("negative_binomial", 2.5, marks=pytest.mark.slow), ("lognormal", 0.0)],
)
def test_a_target_that_the_guess_rules_out_scores_low_with_a_remark(rng, tmp_path, family, odd):
    model, X, y = simulated(rng, family)
    model.save(tmp_path / "auto.credibly")
    model, y = cr.load(tmp_path / "auto.credibly"), np.append(odd, y[1:100])
    scores = model.predict_dist(X[:100]).logpdf(y)
    assert -20 < scores[0] < np.quantile(scores[1:], 0.02)
    assert f"rules out 1 target here, such as {odd:g}" in str(cr.check(model, X[:100], y))


def test_a_family_that_was_given_is_no_guess(rng):
    X, y = rng.normal(size=(60, 1)), rng.poisson(3, 60)
    model = cr.AutoRegressor(family="poisson", random_state=0).fit(X, y)
    assert "The target holds" not in " ".join(model.notes_)
    with pytest.raises(cr.DataError, match=r"2\.5"):
        cr.check(model, X[:2], [1, 2.5])


def test_a_far_row_does_not_explode_the_mean(rng):
    """A straight line on the log scale would give exp(80)."""
    model, _, y = simulated(rng, "lognormal")
    near, far = model.predict(pd.DataFrame({"x": [1.0, 100.0]}))
    assert near < far < 100 * y.max()
