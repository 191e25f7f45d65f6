"""A column that the model does not use stops nothing, whatever it holds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import PredefinedSplit

import credibly as cr

ROWS = 40
PLAIN = dict(zip("xy", np.random.default_rng(0).normal(size=(2, ROWS)), strict=True))
OF_ARROW = {
    "lists": pa.array([[1], [2, 3]] * 20),
    "records": pa.array([{"a": 1}] * ROWS),
    "views": pa.array(["a", None] * 20, pa.string_view()),
    "spans": pa.array([pa.MonthDayNano([1, 2, 3])] * ROWS),
    "far": pa.array([2**30, 1] * 20, pa.date32()),
    "twice": pa.DictionaryArray.from_arrays([0, 1] * 20, ["a", "a"]),
}
OF_PANDAS = {"sets": [{1}] * ROWS, "arrays": [np.ones(2)] * ROWS, "complex": [1j] * ROWS}
OF_PANDAS["bytes"] = [b"\xff", b"a"] * 20
OF_POLARS = {
    "long": pl.Series([2**100] * ROWS, dtype=pl.Int128),
    "longs": pl.Series([[1]] * ROWS, dtype=pl.List(pl.Int128)),
    "objects": pl.Series([object()] * ROWS, dtype=pl.Object),
}
TABLES = {
    "pandas": lambda: pd.DataFrame(PLAIN | OF_PANDAS),
    "pandas on arrow": lambda: pa.table(PLAIN | OF_ARROW).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": lambda: pa.table(PLAIN | OF_ARROW),
    "arrow stream": lambda: pa.table(PLAIN | OF_ARROW).to_reader(max_chunksize=15),
    "polars": lambda: pl.DataFrame(PLAIN | OF_POLARS),
}


def answers(table):
    model = cr.fit("y ~ x", table(), random_state=0)
    return [
        *model.predict(table()),
        cr.loo(model, table(), cv=3).elpd,
        cr.compare({"line": model}, table())["elpd"].iloc[0],
        cr.check(model, table()).scores.iloc[0, 0],
        cr.effects(model, table())["mean"].iloc[0],
        cr.explain(model, table()).query("column == 'x'")["mean"].abs().sum(),
        float(model.to_datatree(table())["log_likelihood"]["y"].mean()),
        *cr.LinearRegressor(formula="y ~ x").partial_fit(table()).coef_,
    ]


@pytest.mark.parametrize("library", TABLES)
def test_the_answers_are_those_without_it(library):
    np.testing.assert_allclose(answers(TABLES[library]), answers(lambda: PLAIN))


def test_integers_of_128_bits_can_be_used():
    table = pl.DataFrame({"n": pl.Series(range(9), dtype=pl.Int128), "y": 2.0 * np.arange(9)})
    assert cr.fit("y ~ n", table, prior=cr.Flat(), noise=1).coef_ == pytest.approx([2])


def test_a_predefined_split_counts_the_rows_that_are_left_out():
    table = pd.DataFrame(PLAIN).assign(y=lambda rows: rows["y"].mask(rows.index < 10))
    split = PredefinedSplit(np.where(table.index >= 30, 0, -1))
    scores = cr.loo(cr.fit("y ~ x", table), table, cv=split).pointwise
    assert np.isfinite(scores).tolist() == [False] * 20 + [True] * 10
