import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import credibly as cr
from credibly.tables.columns import MAX_LEVELS
from credibly.tables.encode import encode
from credibly.tables.frames import as_inputs
from credibly.tables.survey import survey


def learnt(table):
    return survey(as_inputs(table)).without_identifiers(None).settled()


def encoded(table, like=None):
    return encode(learnt(table if like is None else like), as_inputs(table))


@pytest.mark.parametrize(
    ("cells", "names", "values"),
    [
        ([1, None, 3], ["a", "a[missing]"], [[1, 0], [2, 1], [3, 0]]),
        (pd.array([1, None, 3], "Int64"), ["a", "a[missing]"], [[1, 0], [2, 1], [3, 0]]),
        (pd.array([True, None, False]), ["a", "a[missing]"], [[1, 0], [0.5, 1], [0, 0]]),
        ([decimal.Decimal("1.5"), decimal.Decimal(2)], ["a"], [[1.5], [2]]),
        (["u", "", " u", "v"], ["a[u]", "a[v]", "a[missing]"], np.eye(3)[[0, 2, 0, 1]]),
        (pd.Categorical([10, 9, 10], [8, 9, 10]), ["a[9]", "a[10]"], np.eye(2)[[1, 0, 1]]),
        ([datetime.date(1970, 1, 3), datetime.date(1500, 1, 1)], ["a"], [[2], [-171664]]),
        (pd.to_datetime(["1970-01-02T13:00+01:00"]), ["a"], [[1.5]]),
        (pd.to_timedelta([12, 48], "h"), ["a"], [[0.5], [2]]),
        (pd.period_range("1970-01", periods=2, freq="M"), ["a"], [[0], [31]]),
    ],
)
def test_each_kind_of_column(cells, names, values):
    table = pd.DataFrame({"a": cells})
    assert [feature.name for feature in learnt(table).features] == names
    np.testing.assert_array_equal(encoded(table).values, values)


def test_new_rows_are_read_as_the_first_were():
    first = pd.DataFrame(
        {"n": [1.0, 3], "code": ["1", "Two"], "day": pd.to_datetime(["1970-01-01", "1970-01-09"])}
    )
    later = pd.DataFrame({"N ": ["2", None], "code": [1.0, "two"], "day": ["1970-01-03", None]})
    rows = encoded(later, like=first)
    np.testing.assert_array_equal(rows.values, [[2, 1, 0, 2], [2, 0, 1, 4]])
    assert rows.flag_table()["missing_input"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"n": ["many"], "day": ["1970-01-01"]}, "'n' should hold numbers, but row 0 holds 'many'"),
        ({"n": [1], "day": ["03/04/2020"]}, "'day' should hold dates"),
        ({"n": [1], "day": [20200403]}, "'day' held dates at fit, but now holds numbers"),
        ({"n": [np.inf], "day": ["1970-01-01"]}, "'n' holds an infinite value"),
    ],
)
def test_cells_of_another_kind_are_refused(later, message):
    first = pd.DataFrame({"n": [1.0], "day": pd.to_datetime(["1970-01-01"])})
    with pytest.raises(cr.DataError, match=message):
        encoded(pd.DataFrame(later), like=first)


def test_values_far_outside_the_range_are_flagged():
    rows = encoded([[-0.1], [1.1], [1.3], [-5]], like=[[0.0], [1.0]])
    assert rows.flag_table()["outside_range"].tolist() == [False, False, True, True]


def test_identifiers_are_left_out_and_not_needed_again():
    table = pd.DataFrame({"name": [f"n{i}" for i in range(20)], "x": range(20), "blank": None})
    assert "'name'" in learnt(table).notes()[0]
    np.testing.assert_array_equal(encoded(table[["x"]], like=table).values[:, 0], range(20))


def test_many_levels_are_pooled_and_sparse():
    codes = np.r_[np.arange(60_000) % 20_000, np.arange(3000) % 300]
    table = pd.DataFrame({"shop": codes.astype(str)})
    rows = encoded(table)
    assert sparse.issparse(rows.values)
    assert rows.values.shape == (63_000, MAX_LEVELS + 1)
    assert {f"shop[{i}]" for i in range(300)} <= {f.name for f in learnt(table).features}
    assert not rows.flags.any()


def test_a_float_array_is_neither_copied_nor_changed(rng):
    X = rng.normal(size=(10, 3))
    assert encoded(X).values is X
    X[0, 0] = np.nan
    assert np.isfinite(encoded(X).values).all()
    assert np.isnan(X[0, 0])


def test_rows_that_mix_numbers_and_text():
    assert [f.name for f in learnt([[1.5, "a"], [2.5, "b"]]).features] == ["x0", "x1[a]", "x1[b]"]


def test_a_spelling_that_could_be_either_of_two_levels_is_new():
    X = pd.DataFrame({"gene": ["AA", "Aa", "Oslo"] * 4})
    model = cr.LinearRegressor().fit(X, np.arange(12))
    flags = model.predict_dist(pd.DataFrame({"gene": ["aa", "Aa", "OSLO"]})).flags
    assert flags["new_category"].tolist() == [True, False, False]
