"""Tables in memory: objects, long integers, zones, indexes and exposures."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import credibly as cr
from credibly.tables.encode import encode
from credibly.tables.frames import as_inputs
from credibly.tables.survey import survey

AREAS = np.arange(30) * 1.25


def learnt(table, grouped=False):
    roles = {0: "group"} if grouped else {}
    return survey(as_inputs(table), roles=roles).without_identifiers(None).settled()


@pytest.mark.parametrize(
    ("gap", "spell"),
    [(" ", float), ("n/a", float), (pd.NA, float), (pd.NaT, float), (" ", str), ("?", str)],
)
def test_numbers_in_a_column_of_objects(gap, spell):
    table = pd.DataFrame({"area": pd.Series([*map(spell, AREAS), gap], dtype=object)})
    values = encode(learnt(table), as_inputs(table)).values
    np.testing.assert_array_equal(values.T, [[*AREAS, AREAS.mean()], [0] * 30 + [1]])


def test_a_word_among_measurements_is_refused_but_a_scale_is_a_category():
    with pytest.raises(cr.DataError, match="row 30 holds 'large'"):
        learnt(pd.DataFrame({"area": [*AREAS, "large"]}))
    assert learnt(pd.DataFrame({"rooms": [1, 2, "3+"]})).columns[0].levels == ("1", "2", "3+")


def test_numbers_of_several_types_are_numbers_and_bytes_stay_apart():
    table = pd.DataFrame({"n": [1, 2.5, decimal.Decimal(4)], "key": [b"\xfe", b"\xff", b"\xff"]})
    values = encode(learnt(table), as_inputs(table)).values
    np.testing.assert_array_equal(values, [[1, 1, 0], [2.5, 0, 1], [4, 0, 1]])


def test_dates_beside_a_blank():
    table = pd.DataFrame({"day": [datetime.date(1970, 1, 3), ""]})
    np.testing.assert_array_equal(encode(learnt(table), as_inputs(table)).values, [[2, 0], [2, 1]])


@pytest.mark.parametrize("hold", [list, lambda rows: np.array(rows, np.int64)])
def test_long_integers_in_rows_stay_apart(hold):
    rows = [[2**60 + k, 1.0 if hold is list else 1] for k in range(3)]
    assert len(learnt(hold(rows), grouped=True).groups[0].levels) == 3


def test_long_codes_that_are_already_floats_are_warned_of():
    with pytest.warns(cr.FitWarning, match="too long for a float"):
        learnt(pd.DataFrame({"shop": [2.0**60, np.nan]}), grouped=True)


def test_times_that_gain_or_lose_a_zone_are_warned_of(recwarn):
    naive = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=5, freq="h")})
    berlin = naive.assign(time=naive["time"].dt.tz_localize("Europe/Berlin"))
    tokyo = berlin.assign(time=berlin["time"].dt.tz_convert("Asia/Tokyo"))
    same = [encode(learnt(berlin), as_inputs(rows)).values for rows in (berlin, tokyo)]
    np.testing.assert_array_equal(*same)
    assert not recwarn
    for first, later in [(berlin, naive), (naive, berlin), (berlin, naive.astype(str))]:
        with pytest.warns(cr.FitWarning, match="Europe/Berlin"):
            encode(learnt(first), as_inputs(later))
        with pytest.warns(cr.FitWarning, match="Europe/Berlin"):
            survey(as_inputs(later), like=learnt(first))


def test_a_day_is_one_group_in_an_update_too():
    days = pd.DataFrame({"day": pd.to_datetime(["2024-03-01", "2024-03-02"])})
    first = learnt(days, grouped=True)
    for later in (days["day"].dt.date, days["day"].dt.to_period("D"), days["day"].astype(str)):
        merged = first.merged(survey(as_inputs(later.to_frame()), like=first))
        assert merged.groups[0].counts.tolist() == [2, 2]


def test_a_named_index():
    table = pd.DataFrame({"x": [1.0, 2]}, pd.Index([5, 9], name="shop"))
    assert set(as_inputs(pa.table(table)).names) == {"shop", "x"}
    assert as_inputs(pa.table(table.rename_axis(None))).names == ("x",)
    with pytest.raises(cr.DataError, match="reset_index"):
        cr.LinearRegressor(group_by="shop").fit(table, [0, 1])


def test_a_bare_number_is_no_duration():
    first = learnt(pd.DataFrame({"took": pd.to_timedelta([1, 2], "D")}))
    with pytest.raises(cr.DataError, match="should hold durations, but row 1 holds '5'"):
        encode(first, as_inputs(pd.DataFrame({"took": ["12:00:00", "5"]})))


def test_python_objects_in_polars():
    table = pl.DataFrame({"n": pl.Series([1.5, 2.5], dtype=pl.Object)})
    assert learnt(table).columns[0].mean == 2


def test_a_masked_target_is_missing():
    with pytest.raises(cr.DataError, match="missing"):
        cr.LinearRegressor().fit(np.eye(3), np.ma.masked_equal([1.0, -999, 2], -999))


def test_no_exposure_and_no_event_says_nothing(rng):
    X = pd.DataFrame({"age": rng.normal(size=200), "years": np.r_[[0] * 4, rng.uniform(1, 3, 196)]})
    y = rng.poisson(X["years"] * np.exp(0.5 * X["age"]))
    model = cr.LinearRegressor(family="poisson", exposure="years", method="laplace")
    expected = model.fit(X[4:], y[4:]).coef_
    np.testing.assert_allclose(model.fit(X, y).coef_, expected, atol=1e-3)
    assert model.predict(X[:1])[0] == 0
    assert model.predict_dist(X[:1]).logpdf([0])[0] == pytest.approx(0)
    with pytest.raises(cr.DataError, match="count of 1 but an exposure of 0"):
        model.fit(X, y + 1)
