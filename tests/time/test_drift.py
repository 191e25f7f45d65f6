"""Dated rows whose level drifts, under the defaults."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import credibly as cr
from credibly.model.timeline import Clock

PAST = 300


def sales(rng, walk=2.0, persistence=0.0, days=PAST + 60):
    X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=days), "x": rng.normal(size=days)})
    errors = lfilter([1], [1, -persistence], rng.normal(0, 4, days))
    return X, 500 + 10 * X.x + 0.1 * np.arange(days) + rng.normal(0, walk, days).cumsum() + errors


def width(model, rows):
    return np.diff(model.predict_interval(rows))[:, 0]


@pytest.fixture(scope="module", params=[cr.LinearRegressor, cr.NetworkRegressor])
def drifting(request):
    X, y = sales(np.random.default_rng(0))
    return request.param(random_state=0).fit(X[:PAST], y[:PAST]), X, y


def test_intervals_widen_and_totals_have_the_spread_of_a_walk(drifting):
    model, X, _ = drifting
    assert any("drifts along 'day'" in note for note in model.notes_)
    assert not model.diagnostics_.cautions
    near, far = width(model, X.iloc[[PAST, -1]].assign(x=0))
    assert far > 1.5 * near
    # Independent rows would give about 75.
    known = np.sqrt(4 * (np.arange(1, 61) ** 2).sum() + 16 * 60)
    assert 0.7 * known < model.sample(X[PAST:], 1000).sum(axis=1).std() < 2 * known


def test_it_is_saved_and_its_effects_are_right(drifting, tmp_path):
    model, X, _ = drifting
    model.save(tmp_path / "m")
    assert np.allclose(width(cr.load(tmp_path / "m"), X[-3:]), width(model, X[-3:]))
    effect = cr.effects(model, X[:PAST], "x").iloc[0]
    assert abs(effect["mean"] - 10) < 3 * effect["sd"] < 1.5


def test_a_row_without_its_date_may_have_any_level(drifting):
    model, X, y = drifting
    lower, upper = model.predict_interval(X[:PAST].assign(day=pd.NaT)).T
    assert np.mean((lower < y[:PAST]) & (y[:PAST] < upper)) > 0.8


def test_a_steady_line_and_a_given_model_stay_exact():
    steady = [sales(rng, walk=0) for rng in map(np.random.default_rng, range(40))]
    assert sum(cr.LinearRegressor().fit(*own).method_ != "exact" for own in steady) <= 1
    X, y = sales(np.random.default_rng(0))
    for model in (cr.LinearRegressor(method="exact"), cr.LinearRegressor(prior=cr.Flat())):
        assert model.fit(X, y).method_ == "exact"
        assert "Add trend(day) to a formula" in model.diagnostics_.cautions[0]


@pytest.mark.parametrize(("walk", "persistence", "term"), [(2, 0, "trend"), (0, 0.6, "ar1")])
def test_a_formula_is_told_the_term_that_cures_it(walk, persistence, term, recwarn):
    X, y = sales(np.random.default_rng(0), walk, persistence)
    table = X.assign(y=y)
    model = cr.fit("y ~ x + day", table)
    (caution,) = model.diagnostics_.cautions
    assert caution.endswith(f"Add {term}(day) to the formula.")
    assert not cr.effects(model, table, "x").attrs["cautions"]
    assert not recwarn
    cured = cr.fit(f"y ~ x + day + {term}(day)", table, random_state=0)
    assert not cured.diagnostics_.cautions


def test_an_update_follows_the_level_on(rng):
    X, y = sales(rng)
    model = cr.LinearRegressor(random_state=0).fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    whole = cr.LinearRegressor(random_state=0).fit(X, y)
    assert np.std(y[200:] - model.predict(X[200:])) < 1.2 * np.std(y[200:] - whole.predict(X[200:]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "count"), [(cr.LinearRegressor, 40), (cr.NetworkRegressor, 25), (cr.AutoRegressor, 12)]
)
def test_totals_cover(kind, count):
    held = []
    for X, y in map(sales, map(np.random.default_rng, range(count))):
        totals = kind(random_state=0).fit(X[:PAST], y[:PAST]).sample(X[PAST:], 500).sum(axis=1)
        held.append(np.quantile(totals, 0.05) < y[PAST:].sum() < np.quantile(totals, 0.95))
    assert np.mean(held) > 0.9 - 3 * (0.09 / count) ** 0.5


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        (cr.LinearRegressor, 12),
        pytest.param(cr.LinearRegressor, 100, marks=pytest.mark.slow),
        pytest.param(cr.NetworkRegressor, 20, marks=pytest.mark.slow),
    ],
)
@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_a_walk_with_little_noise_is_covered_near_and_far(kind, count):
    """As prices are. The chance of each interval is exact, given the last level."""
    ahead, chances = np.array([5, 20, 60]), []
    effort = {"chains": 2, "warmup": 100, "draws": 100} if kind is cr.LinearRegressor else {}
    for rng in map(np.random.default_rng, range(count)):
        past = rng.integers(300, 900)
        X = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=past + 60)})
        level = rng.normal(size=past).cumsum()
        model = kind(**effort, random_state=0).fit(X[:past], rng.normal(level, 0.3))
        ends = model.predict_interval(X.iloc[past - 1 + ahead]).T
        chances.append(np.diff(norm.cdf(ends, level[-1], np.hypot(ahead**0.5, 0.3)), axis=0)[0])
    error = np.std(chances, axis=0, ddof=1) / count**0.5
    assert (np.mean(chances, axis=0) > 0.9 - 3 * error).all()
    assert (np.mean(chances, axis=0) < 0.96).all()


def test_the_level_runs_straight_between_its_steps():
    X, y = sales(np.random.default_rng(0))
    model = cr.LinearRegressor(random_state=0).fit(X[:PAST], y[:PAST])
    bends = np.abs(np.diff(model.predict(X[:PAST].assign(x=0)), 2)) > 1e-8
    assert set(np.diff(np.flatnonzero(bends))) == {7}


def test_the_last_step_ends_just_after_the_last_date_and_does_not_tell_it():
    ends = [Clock.coarse(np.arange(18_000.0, last + 1)).origin for last in range(18_600, 18_630)]
    assert set(ends - np.arange(18_600, 18_630)) == {0, 1, 2}
    crowd = np.arange(18_000.0, 18_600).repeat(10)
    assert Clock.coarse(crowd).origin == 18_599
    assert len({Clock.coarse(np.append(crowd, lone)).origin for lone in range(18_700, 18_714)}) <= 2


def test_blocks_of_rows_share_one_path(drifting, monkeypatch):
    model, X, _ = drifting
    kept = model.sample(X[PAST:], 50, random_state=0)
    monkeypatch.setattr("credibly.model.terms.markov.MOST_KEPT_CELLS", 0)
    assert np.array_equal(model.sample(X[PAST:], 50, random_state=0), kept)


def test_the_level_to_come_adds_no_doubt_to_another_columns_contribution():
    X, y = sales(np.random.default_rng(0))
    model, later = cr.LinearRegressor(random_state=0).fit(X[:PAST], y[:PAST]), X[-5:]
    found = cr.explain(model, later).query("column == 'x'")
    slope = model.summary().eval("upper - lower")["x"]
    assert np.allclose(found.upper - found.lower, slope * abs(later.x - later.x.mean()), rtol=0.05)
