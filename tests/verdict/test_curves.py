"""A confounder that curves does not bias an effect, though the model takes it as straight."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import credibly as cr
from benchmarks import designs

NOTE = "The effects allow for a curve in 'z'."


def assert_right(model, table):
    effects = cr.effects(model, table, "t")
    assert abs(effects["mean"][0] - 0.5) < 3.5 * effects["sd"][0] < 0.5
    assert NOTE in effects.attrs["notes"]
    assert not effects.attrs["cautions"]
    assert cr.effects(model, table, "t", corrected=False)["lower"][0] > 0.9


@pytest.fixture
def table(rng):
    table = designs.straight_model(rng, 1200).table
    return table.assign(g=np.arange(1200) % 30, w=rng.uniform(1, 3, 1200))


@pytest.mark.parametrize(
    ("terms", "arguments"),
    [
        ("", {}),
        (" + (1 | g)", {"method": "laplace"}),
        ("", {"cluster": "g", "sample_weight": "w"}),
    ],
)
def test_the_effect_is_right_and_saved(terms, arguments, table, tmp_path):
    table.loc[:50, "u"] = np.nan
    cr.fit(f"y ~ t + u + z{terms}", table, random_state=0, **arguments).save(tmp_path / "m")
    assert_right(model := cr.load(tmp_path / "m"), table)
    assert "read effects" in repr(model.summary())


def test_so_is_that_of_the_curve_itself(table):
    step = cr.effects(cr.fit("y ~ t + u + z", table), table, "z", between=(0, 2)).iloc[0]
    assert abs(step["mean"] - 0.5 * 2**2) < 3.5 * step["sd"] < 1


def test_an_update_with_a_new_level_keeps_the_curve(table):
    X = table[["t", "u", "z"]].copy()
    X.insert(0, "town", pd.Series(np.where(table.index < 600, "Bern", "Oslo")))
    X.loc[::2, "town"] = "Rome"
    model = cr.LinearRegressor().fit(X[:600], table["y"][:600])
    assert_right(model.partial_fit(X[600:], table["y"][600:]), X)


def test_a_stream_allows_for_it(table):
    parts = dd.from_pandas(table[["t", "u", "z", "y"]], npartitions=3)
    assert_right(
        cr.LinearRegressor().fit(parts[["t", "u", "z"]], parts["y"]), table[["t", "u", "z"]]
    )
