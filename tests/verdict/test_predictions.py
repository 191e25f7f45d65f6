"""What `check` finds on held-out rows, beyond their average coverage."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from benchmarks import designs


def checked(X, y, model=None):
    half = len(y) // 2
    return cr.check((model or cr.LinearRegressor()).fit(X[:half], y[:half]), X[half:], y[half:])


@pytest.fixture
def X(rng):
    towns = rng.choice(["Bern", "Oslo", "Rome"], 2000, p=[0.45, 0.1, 0.45])
    return pd.DataFrame({"x": rng.normal(size=2000), "town": towns})


def test_a_level_whose_intervals_are_too_narrow(X, rng):
    y = X["x"] + rng.normal(size=2000) * np.where(X["town"] == "Oslo", 4, 1)
    (problem,) = checked(X, y).problems
    assert problem.startswith("Where 'town' is 'Oslo', the 90% intervals hold only")
    assert checked(X, y, cr.LinearRegressor(formula="y ~ .; noise ~ town", random_state=0)).ok


def test_a_range_that_is_biased(X, rng):
    y = 2 * X["x"].abs() + 3 * (X["town"] == "Rome") + rng.normal(size=2000)
    problem = checked(X, y).problems[0]
    assert problem.startswith("Where 'x' is")
    assert "predictions are too" in problem
    assert checked(X, y, cr.LinearRegressor(formula="y ~ s(x) + town", random_state=0)).ok


def test_probabilities_that_are_off_in_a_range(X, rng):
    y = 2 * X["x"] ** 2 - 2 + rng.logistic(size=2000) > 0
    (problem,) = checked(X, y, cr.LinearClassifier(random_state=0)).problems
    assert problem.startswith("Where 'x' is")
    assert "probabilities are off" in problem


def test_one_wild_prediction_is_seen_though_the_log_score_forgives_it(rng):
    X = rng.normal(size=(400, 1))
    y = X[:, 0] + rng.normal(size=400)
    X[-1] = 1000
    found = checked(X, y)
    assert found.gain > 0
    assert "its RMSE is" in found.problems[0]
    assert "mistyped" in found.problems[0]


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("gamma", lambda x, rng: rng.gamma(2, np.exp(x / 2))),
        ("beta", lambda x, rng: rng.beta(np.exp(x / 3), np.exp(-x / 3))),
    ],
)
def test_bounds_outside_the_support(family, draw, X, rng):
    y = pd.Series(draw(X["x"], rng))
    assert f'family="{family}"' in checked(X, y).problems[0]
    assert checked(X, y, cr.LinearRegressor(family=family, random_state=0)).ok


def test_the_share_of_zeros(X, rng):
    y = rng.poisson(3, 2000) * (rng.random(2000) < 0.6)
    options = {"family": "negative_binomial", "method": "laplace"}
    assert "of these targets are 0" in checked(X, y).problems[0]
    assert 'zeros="hurdle"' in " ".join(
        checked(X, y, cr.LinearRegressor(family="poisson")).problems
    )
    assert checked(X, y, cr.LinearRegressor(zeros="hurdle", **options)).ok


def test_too_few_rows_are_said_to_be(X, rng):
    y = X["x"] + rng.normal(size=2000)
    assert "too few rows" in repr(checked(X[:60], y[:60]))
    assert not checked(X, y).unchecked


def test_many_looks_raise_few_alarms():
    tables = (rng.normal(size=(600, 21)) for rng in designs.generators(40))
    alarms = sum(not checked(own[:, 1:], own.sum(axis=1)).ok for own in tables)
    assert alarms <= 3  # of 40, at about 1% each; one test a segment would raise dozens


def test_rows_that_have_all_drifted_are_not_blamed_on_a_curve(X, rng):
    y = X["x"] + rng.normal(size=2000) + 0.45 * (np.arange(2000) >= 1000)
    model = cr.LinearRegressor().fit(X[:1000], y[:1000])
    (problem,) = cr.check(model, X[1000:1200], y[1000:1200]).problems
    assert problem.startswith("Predictions are too low by 0.")
    assert "curve" not in problem
