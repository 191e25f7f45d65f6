"""A number that may stand for a missing value stops the read, and a real one does not."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, read, read_chunks, reader

RNG = np.random.default_rng(0)
HEIGHTS = RNG.normal(170, 10, 300).round(1).tolist()
COSTS = RNG.lognormal(4, 1, 300).round(2).tolist()
AGES = RNG.integers(18, 96, 300).tolist()
SCALE = RNG.integers(1, 6, 300).tolist()
DAYS = [str(day.date()) for day in pd.date_range("2015-01-01", periods=300)]


@pytest.mark.parametrize(
    ("values", "codes", "copies"),
    [
        (HEIGHTS, [-999], 1),
        (HEIGHTS, [-999, 999.9], 2),
        (HEIGHTS, [9.96921e36], 1),
        (COSTS, [99999], 5),
        (COSTS, [-1], 5),
        (AGES, [777, 999], 10),
        (AGES, [-9, -8], 10),
        (SCALE, [77, 88, 99], 2),
        (SCALE, [997, 998], 1),
        (SCALE, [9], 10),
        ([4.99, 9.99, 14.99] * 50, [9999], 10),
        ([1, 2] * 100, [7, 9], 4),
        (list(range(1950, 2020)), [999, 9999], 3),
        (DAYS, ["1900-01-01", "9999-12-31"], 2),
    ],
)
def test_codes_stop_the_read_until_they_are_settled(column, values, codes, copies):
    cells = values + codes * copies
    with pytest.raises(DataError, match=r"--na.*--not-na") as refusal:
        column(cells)
    assert all(str(code) in str(refusal.value) for code in codes)
    assert column(cells, na=codes)[0][len(values) :] == [None] * len(codes) * copies
    assert None not in column(cells, not_na=codes)[0]


@pytest.mark.parametrize(
    "cells",
    [
        [*COSTS, 999],
        [*AGES, 99, 99, 99],
        [-200, -150, 30, 180],
        [999, 850, 400, 120],
        [-1, 0, 1] * 50,
        [-1, 1] * 50,
        [-2, -1, 1, 2] * 50,
        [0, 1, 3, 9] * 50,
        [0, 11, 33, 99] * 50,
        [49, 99, 199, 499, 999] * 50,
        [1, 2, 3, 7] * 50,
        [9.99, 19.99, 49.99, 99.99] * 50,
        [0, 4.99, 9.99, 14.99, 99.99] * 50,
        [19, 49, 99, 999] * 50,
    ],
)
def test_real_values_pass(column, cells):
    values, table = column(cells)
    assert values == cells
    assert not table.warnings


def test_a_code_is_missing_in_any_spelling_and_precision(column, tmp_path):
    assert column(["1,5", "-200", "2,5", "-200,0"], na=["-200"])[0] == [1.5, None, 2.5, None]
    pd.DataFrame({"x": np.float32([*HEIGHTS, -99.9])}).to_parquet(path := tmp_path / "t")
    with pytest.raises(DataError, match=r"--na=.?-99\.9\b"):
        read(path)
    assert cr.read_table(path, na=[-99.9])["x"].isna().sum() == 1


@pytest.fixture
def survey(tmp_path):
    table = pd.DataFrame({"drinks": [*SCALE[:-1], 999], "cost": [*COSTS[:-1], 999], "age": AGES})
    table.to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "marks",
    [{"na": {"drinks": [999]}}, {"na": ["Drinks=999"]}, {"na": [999], "not_na": ["cost=999"]}],
)
def test_a_mark_can_be_for_one_column(survey, marks):
    assert cr.read_table(survey, **marks).isna().sum().tolist() == [1, 0, 0]


def test_a_column_that_is_not_wanted_stops_nothing(survey):
    assert list(cr.read_table(survey, columns=["age", "COST"])) == ["age", "cost"]
    assert list(cr.read_table(survey, drop=["drinks"])) == ["cost", "age"]


def test_the_choice_serves_later_files_and_can_be_changed(survey):
    kept, gone = (read(survey, ReadOptions(**{name: [999]})).format for name in ("not_na", "na"))
    assert read(survey, like=kept).frame["drinks"].max() == 999
    assert read(survey, like=gone).frame["drinks"].max() == 5
    assert read(survey, ReadOptions(na=[999]), like=kept).frame["drinks"].max() == 5
    assert read(survey, ReadOptions(not_na=[999]), like=gone).frame["drinks"].max() == 999


def test_a_later_chunk_is_judged_with_the_first(saved, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 4096)
    early = "x\n" + "".join(f"{cost}\n" for cost in COSTS * 5)
    with pytest.raises(DataError, match="-999"):
        list(read_chunks(saved(early + "-999\n" * 3000)))
    assert len(list(read_chunks(saved(early + "1\n2\n3\n" * 3000 + "99\n")))) > 2


def test_no_published_table_is_stopped_or_cut(reference_data):
    for path in sorted(reference_data.glob("*/*.csv")):
        if path.parent.name in ("classification", "mixed", "studies"):
            assert len(read(path).frame) == len(pd.read_csv(path, usecols=[0])), path
