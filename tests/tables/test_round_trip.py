"""One value means one thing, whichever file or library holds it."""

import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credibly as cr
from credibly.tables.encode import encode
from credibly.tables.survey import survey
from credibly.tables.training import Labelled

YEARS = datetime.datetime(1950, 1, 1), datetime.datetime(2060, 1, 1)
MOMENTS = st.datetimes(*YEARS).map(lambda moment: moment.replace(microsecond=0))
# Each kind of column: its cells, and its type in pandas.
KINDS = {
    "amount": (st.floats(-1e9, 1e9).map(lambda x: round(x, 4)), float),
    "count": (st.integers(-(10**9), 10**9), "Int64"),
    "word": (st.sampled_from(["Oslo", "São Paulo", 'a, "b"', "東京", "none"]), object),
    "padded": (st.integers(0, 99).map("{:04d}".format), object),
    "long": (st.integers(1, 9).map(lambda k: 1_200_000_000_000_000_000 + k), "Int64"),
    "dotted": (st.sampled_from(["1.1", "1.10", "1.2", "1.20"]), object),
    "lettered": (st.sampled_from(["1K", "2K", "2B"]), object),
    "ticked": (st.sampled_from(["1", "1,2", "2,3", "1,2,3"]), object),
    "grade": (st.sampled_from(["low", "high"]), "category"),
    "day": (st.dates(*(year.date() for year in YEARS)), object),
    "shift": (st.dates(*(year.date() for year in YEARS)), "datetime64[us]"),
    "moment": (MOMENTS, "datetime64[us]"),
    "zoned": (MOMENTS.map(lambda m: m.replace(tzinfo=datetime.UTC)), "datetime64[us, Asia/Tokyo]"),
    "month": (MOMENTS.map(lambda moment: pd.Period(moment, "M")), "period[M]"),
    "took": (st.integers(1, 10**6).map(lambda s: pd.Timedelta(seconds=s)), "timedelta64[us]"),
    "clock": (st.times().map(lambda time: time.replace(microsecond=0, fold=0)), object),
}
GROUPS = ["long", "dotted", "ticked", "shift"]


def grouped(inputs):
    return survey(inputs, roles={inputs.names.index(name): "group" for name in GROUPS})


ROW = st.tuples(*(cells for cells, _ in KINDS.values()))


@st.composite
def tables(draw):
    rows = draw(st.lists(ROW, min_size=3, max_size=8))
    columns = {}
    for (name, (_, dtype)), cells in zip(KINDS.items(), zip(*rows, strict=True), strict=True):
        gap = draw(st.none() | st.integers(0, len(rows) - 1))
        columns[name] = pd.Series(
            [None if at == gap else c for at, c in enumerate(cells)], None, dtype
        )
    return pd.DataFrame(columns)


def to_excel(table, path):
    """A workbook has no zones, periods or long integers, and pandas writes durations as days."""
    text = {
        name: table[name].astype(object).map(str, "ignore") for name in ("zoned", "month", "long")
    }
    table.assign(**text).to_excel(path, index=False, engine="openpyxl")


def to_folder(table, path):
    path.mkdir(exist_ok=True)
    table[:2].to_csv(path / "a.csv", index=False)
    table[2:].to_csv(path / "b.tsv", index=False, sep="\t")


def through_file(write):
    def through(table, folder):
        write(table, folder / "table")
        # Drawn values may look like codes for gaps, or add up.
        real = [*table["amount"].dropna(), *table["count"].dropna(), "1900-01-01", "1970-01-01"]
        options = {"categorical": ["dotted", "ticked"], "not_na": real, "totals": "keep"}
        back = cr.read_table(folder / "table", **options)
        return back.assign(**{name: pd.to_timedelta(back[name], "D") for name in ("took", "clock")})

    return through


def without_periods(table):
    return table.assign(month=table["month"].dt.start_time)


ROUTES = {
    "csv": through_file(lambda table, path: table.to_csv(path, index=False)),
    "european": through_file(
        lambda table, path: table.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-16")
    ),
    "folder": through_file(to_folder),
    "excel": through_file(to_excel),
    "parquet": through_file(lambda table, path: table.to_parquet(path)),
    "arrow": lambda table, _: pa.table(table).replace_schema_metadata(),
    "pandas on arrow": lambda table, _: pa.table(without_periods(table)).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "polars": lambda table, _: pl.from_pandas(without_periods(table)),
    "polars query": lambda table, _: pl.from_pandas(without_periods(table)).lazy(),
    "objects": lambda table, _: table.astype(object),
    "rows": lambda table, _: table.astype(object).to_dict("records"),
}


@pytest.mark.filterwarnings("ignore:.*(far from|no time zone|sums):credibly.FitWarning")
@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=10)
@given(table=tables())
def test_every_kind_of_column_comes_back_the_same(tmp_path, route, table):
    y = np.arange(len(table))
    given, back = (Labelled.of(X, y).inputs for X in (table, ROUTES[route](table, tmp_path)))
    encoding = grouped(given).settled()
    expected, found = encode(encoding, given), encode(encoding, back)
    np.testing.assert_allclose(found.dense(), expected.dense(), rtol=1e-13, atol=1e-9)
    np.testing.assert_array_equal(found.groups, expected.groups)
    for name, group in zip(GROUPS, encoding.groups, strict=True):
        assert len(group.levels) == table[name].nunique()
    # Learnt from the other side, the columns are of the same kinds and have as many levels.
    relearnt = grouped(back).settled()
    assert [f.role for f in relearnt.features] == [f.role for f in encoding.features]
    assert len(encoding.merged(survey(back, like=encoding)).features) == len(encoding.features)


@settings(max_examples=5)
@given(table=tables())
def test_a_shuffled_dask_frame_comes_back_the_same(table):
    lazy = dd.from_pandas(table.assign(row=range(len(table))), 2).shuffle("row")
    rows = Labelled.of(lazy[list(KINDS)], lazy["row"])
    given = Labelled.of(table.iloc[rows.y], rows.y).inputs
    encoding = grouped(given).settled()
    expected, found = encode(encoding, given), encode(encoding, rows.inputs)
    np.testing.assert_allclose(found.dense(), expected.dense())
    np.testing.assert_array_equal(found.groups, expected.groups)
