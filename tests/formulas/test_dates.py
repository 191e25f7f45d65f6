from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from scipy.signal import lfilter

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

WEEK = np.array([0.0, 1, 1, 1, 0.5, -3, -4])


def daily(rng, days=900, weekly=1.0, yearly=2.0, zone=None):
    day = pd.Series(pd.date_range("2020-01-01", periods=days, tz=zone))
    season = np.sin(2 * np.pi * day.dt.day_of_year / 365.25)
    truth = 10 + 0.002 * day.index + weekly * WEEK[day.dt.day_of_week] + yearly * season
    return pd.DataFrame({"day": day, "truth": truth, "y": truth + rng.normal(size=days)})


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland", "America/Chicago"])
def test_weekdays_and_months_are_the_categories_of_the_local_clock(zone, rng):
    table = daily(rng, 500, zone=zone)
    table["day"] += pd.to_timedelta(rng.choice([0, 22], 500), "h")
    by_hand = table.assign(w=table.day.dt.day_of_week, m=table.day.dt.month)
    found = cr.fit("y ~ day + weekday(day) + month(day)", table, prior=cr.Flat())
    expected = cr.fit("y ~ day + factor(w) + factor(m)", by_hand, prior=cr.Flat())

    np.testing.assert_allclose(found.summary(), expected.summary(), rtol=1e-6)
    assert found.coef_names_[1] == "weekday(day)[Tue]"
    assert found.coef_names_[-1] == "month(day)[Dec]"


@pytest.mark.parametrize(
    "zone",
    [
        tz.tzutc(),
        tz.gettz("Europe/Paris"),
        tz.tzoffset("CEST", 7200),
        timezone(timedelta(hours=-3.5), "NST"),
    ],
    ids=repr,
)
def test_a_zone_of_any_class_tells_weekdays_and_is_saved(zone, rng, tmp_path):
    table = daily(rng, 200, weekly=20, yearly=0, zone=zone)
    plain = cr.LinearRegressor().fit(table[["day"]], table.y)
    for model in (plain, cr.fit("y ~ weekday(day)", table)):
        model.save(tmp_path / "m")
        for rows in (table, table.assign(day=table.day.dt.tz_convert("UTC"))):
            np.testing.assert_allclose(cr.load(tmp_path / "m").predict(rows), table.truth, atol=1)
    assert model.summary().loc["weekday(day)[Sun]", "mean"] == pytest.approx(-80, abs=1)


@pytest.mark.parametrize("formula", [None, "y ~ weekday(day)"])
@pytest.mark.parametrize(
    "zones",
    [[timezone(timedelta(hours=h)) for h in (9, -8, 0)], [tz.tzstr("CET-1CEST,M3.5.0,M10.5.0/3")]],
    ids=["mixed offsets", "no name"],
)
def test_each_time_follows_its_own_clock(zones, formula, rng, tmp_path):
    table = daily(rng, 200, weekly=20, yearly=0)
    naive = table.day + pd.to_timedelta(rng.choice([0.5, 23.5], 200), "h")
    days = [day.to_pydatetime().replace(tzinfo=zones[k % len(zones)]) for k, day in naive.items()]
    X = pd.DataFrame({"day": pd.Series(days, dtype=object)})
    cr.LinearRegressor(formula=formula).fit(X, table.y).save(tmp_path / "m")
    in_tokyo = naive.dt.tz_localize("Asia/Tokyo")
    in_arrow = in_tokyo.convert_dtypes(dtype_backend="pyarrow")
    for later in (X["day"], [day.isoformat() for day in days], in_tokyo, in_arrow):
        found = cr.load(tmp_path / "m").predict(X.assign(day=later))
        np.testing.assert_allclose(found, table.truth, atol=1)


def test_a_trend_alone_counts_the_time_that_has_passed(rng):
    table = daily(rng, 30, weekly=0, yearly=0, zone="UTC")
    mixed = [day.tz_convert(["Asia/Tokyo", "America/Lima"][k % 2]) for k, day in table.day.items()]
    slopes = [cr.fit("y ~ day", rows).coef_ for rows in (table, table.assign(day=mixed))]
    np.testing.assert_allclose(*slopes)


def test_a_month_that_was_never_seen_is_predicted_with_its_prior(rng):
    table = daily(rng, 366)
    model = cr.fit('y ~ month(day, ref="Mar")', table[40:200])
    assert "No row has 'month(day)[Jan]', 'month(day)[Aug]'" in " ".join(model.notes_)
    seen, unseen = model.predict_dist(table.iloc[[100, 300]]).model_std()
    assert unseen > 10 * seen


def test_a_season_is_found_saved_and_carried_into_the_future(rng, tmp_path):
    table = daily(rng, 1100)
    formula = "y ~ day + season(day) + (1 | weekday(day))"
    cr.fit(formula, table[:900], random_state=0).save(tmp_path / "m")
    model, later = cr.load(tmp_path / "m"), table[900:]
    predicted = model.predict_dist(later)

    assert (np.abs(predicted.mean() - later.truth) < 4 * predicted.model_std()).all()
    assert predicted.model_std().max() < 0.3
    week = cr.effects(model, later, "day", step=3, corrected=False)["mean"][0]
    moved = later.assign(day=later.day + pd.Timedelta(days=3))
    assert week == pytest.approx((model.predict(moved) - model.predict(later)).mean())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ weekday(truth)", "Dates are needed"),
        ("y ~ season(truth)", "Dates are needed"),
        ("y ~ month(log(day))", "column of dates"),
        ("y ~ season(day):truth", "can only be added"),
        ("y ~ s(month(day))", "takes a number"),
        ('y ~ weekday(day, ref="Montag")', "no such level"),
    ],
)
def test_mistakes_are_named(formula, message, rng):
    with pytest.raises(cr.DataError, match=message):
        cr.fit(formula, daily(rng, 30))


@pytest.mark.parametrize(
    ("arguments", "columns"),
    [
        ({}, 1 + 6 + 8),
        ({"yearly": 0}, 1 + 6),
        ({"weekly": 0}, 1 + 8),
        ({"weekly": 0, "yearly": 0}, 1),
        ({"days": 400}, 1 + 6),
    ],
)
def test_without_a_formula_a_date_gets_the_cycles_that_the_rows_show(arguments, columns, rng):
    table = daily(rng, **arguments)
    assert len(cr.LinearRegressor().fit(table[["day"]], table.y).coef_) == columns


@pytest.mark.parametrize(("persistence", "most_false"), [(0.8, 3), (1, 10)])
def test_errors_that_persist_neither_pass_for_a_season_nor_hide_one(persistence, most_false):
    X = pd.DataFrame({"day": pd.date_range("2015-01-01", periods=1100)})
    season = np.sin(2 * np.pi * np.arange(1100) / 365.25) * (20 if persistence == 1 else 3)

    def has_season(y):
        return "season(day)[sin1]" in cr.LinearRegressor(method="exact").fit(X, y).summary().index

    errors = lfilter([1], [1, -persistence], np.random.default_rng(0).normal(size=(30, 1100)))
    assert sum(map(has_season, errors)) <= most_false
    assert sum(map(has_season, errors + season)) >= 27


def test_many_rows_of_a_day_are_no_evidence_of_a_cycle(rng):
    table = pd.concat([daily(rng, weekly=0, yearly=0)[::9]] * 20)
    assert len(cr.LinearRegressor().fit(table[["day"]], table.y).coef_) == 1


def test_encoded_cycles_serve_later_rows_gaps_updates_and_effects(rng, tmp_path):
    table = daily(rng, 1100)
    X = table[["day"]].mask(rng.random((1100, 1)) < 0.03)
    cr.LinearRegressor().fit(X[:900], table.y[:900]).save(tmp_path / "m")
    model, later = cr.load(tmp_path / "m"), table[900:]
    assert np.sqrt(np.mean((model.predict(later) - later.truth) ** 2)) < 0.3
    assert "weekly cycle" in " ".join(model.notes_)

    moved = later[:1].assign(day=later.day + pd.Timedelta(days=4))
    change = model.predict(moved) - model.predict(later[:1])
    assert cr.effects(model, later[:1], step=4, corrected=False)["mean"][0] == pytest.approx(
        change[0]
    )
    ends = (later.day.iloc[0], moved.day.iloc[0])
    assert cr.effects(model, later, between=ends, corrected=False)["mean"][0] == pytest.approx(
        change[0]
    )
    whole = cr.LinearRegressor().fit(X, table.y)
    model.partial_fit(X[900:], table.y[900:])
    np.testing.assert_allclose(model.predict(later), whole.predict(later))


def test_classes_and_networks_get_them_too(rng):
    table = daily(rng, 300, yearly=0)
    X = table[["day"]]
    classifier = cr.LinearClassifier(method="laplace", random_state=0).fit(X, table.y > 8.7)
    assert classifier.score(X, table.truth > 8.7) > 0.97
    network = cr.NetworkRegressor(method="laplace", random_state=0).fit(X, table.y)
    assert np.sqrt(np.mean((network.predict(X) - table.truth) ** 2)) < 0.5
