"""Levels keep their declared order, and owe nothing to the order of rows or to rounding."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import credibly as cr
from credibly.tables.cells import level_text, match_levels

ARMS = ["placebo", "low", "high"]


@pytest.fixture
def trial(rng):
    step = np.arange(90) // 30
    return pd.DataFrame({"arm": np.take(ARMS, step), "y": 5 * step + rng.normal(0, 0.1, 90)})


def declared(table):
    return table.astype({"arm": pd.CategoricalDtype(ARMS)})


def levels_of(table):
    """As a formula has them, which must be as a model without one has them."""
    names = cr.fit("y ~ 0 + arm", table).coef_names_
    X, y = (
        (table.select(["arm"]), table["y"])
        if hasattr(table, "select")
        else (table[["arm"]], table.y)
    )
    assert cr.LinearRegressor().fit(X, y).coef_names_ == names
    return [name[4:-1] for name in names]


@pytest.mark.parametrize(
    "hold",
    [
        declared,
        lambda table: pl.from_pandas(table).cast({"arm": pl.Enum(ARMS)}),
        lambda table: pa.table(declared(table)),
        lambda table: pa.table({"arm": pa.array(declared(table)["arm"]), "y": table["y"]}),
        lambda table: pa.table(declared(table)).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: dd.from_pandas(declared(table), 3),
    ],
)
def test_a_declared_order_is_kept(hold, trial):
    assert levels_of(hold(trial)) == ARMS


def encoded(table):
    return pa.table({"arm": pa.array(list(table["arm"])).dictionary_encode(), "y": table["y"]})


@pytest.mark.parametrize(
    "hold",
    [
        encoded,
        lambda table: encoded(table).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: pl.from_pandas(table).cast({"arm": pl.Categorical}).sort("y"),
        lambda table: dd.from_pandas(table, 3).astype({"arm": "category"}),
        lambda table: table.astype({"arm": pd.ArrowDtype(pa.string())}),
        lambda table: table.assign(
            arm=pd.arrays.ArrowExtensionArray(pa.array(list(table["arm"]), pa.string_view()))
        ),
    ],
)
def test_the_order_of_rows_declares_nothing(hold, trial):
    for table in (trial, trial[::-1].reset_index(drop=True)):
        assert levels_of(hold(table)) == sorted(ARMS)


def test_categories_of_numbers_stay_categories_on_dask(trial):
    lazy = dd.from_pandas(trial.assign(arm=30 - trial.index // 30), 3).astype({"arm": "category"})
    assert cr.fit("y ~ arm", lazy, family="student_t", method="map").coef_names_[0] == "arm[29]"
    assert cr.fit("y ~ 1", lazy).predict_dist(lazy).mean().shape == (90,)


def test_groups_and_updates_keep_it(trial):
    table = declared(trial)
    grouped = cr.fit("y ~ (1 | arm)", table, method="map")
    assert grouped.group_effects()["level"].tolist() == ARMS
    chunked = cr.LinearRegressor()
    for rows in (table[60:], table[:60]):
        chunked.partial_fit(rows[["arm"]], rows["y"])
    assert chunked.coef_names_ == [f"arm[{arm}]" for arm in ARMS]
    np.testing.assert_allclose(chunked.predict(table)[::30], [0, 5, 10], atol=0.1)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (3 * 0.1, "0.3"),
        (30 * 0.1 + 4e-16, "3"),
        (np.float32(0.3), "0.3"),
        (float(np.float32(-12345.1)), "-12345.1"),
        (np.float32(9) * np.float32(0.1), "0.9"),
        (1000000.125, "1000000.125"),
        (0.123456789012, "0.123456789012"),
    ],
)
def test_a_fraction_is_named_as_it_was_written(value, text):
    assert level_text(value) == text


def test_fractions_match_across_precisions_but_short_codes_do_not():
    known = (level_text(1 / 3), str(3 * 0.1), "1.1")
    texts = [level_text(np.float32(1 / 3)), "0.3", "1.10"]
    assert match_levels(texts, known).tolist() == [0, 1, -1]


def test_fractional_groups_survive_float32(trial):
    dose = (1 + trial.index // 30) * 0.1
    model = cr.LinearRegressor(group_by="dose", method="map")
    model.fit(pd.DataFrame({"dose": dose}), trial["y"])
    found = model.predict(pd.DataFrame({"dose": np.float32([0.1, 0.2, 0.3])}))
    np.testing.assert_allclose(found, [0, 5, 10], atol=0.1)
