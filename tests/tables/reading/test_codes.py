"""Codes stay text, and a number is read only where that loses nothing."""

import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from credibly.tables.reading import delimited, read, reader

LONG = [1_200_000_000_000_000_001, 1_200_000_000_000_000_002, 48213377]


@pytest.mark.parametrize(
    "cells",
    [
        list(map(str, LONG)),
        [f"{code}.0" for code in LONG],
        ["007", "012", "120", "130", "A12"],
        ["+4712345678", "+4787654321"],
        ["1.1", "1.2", "1.10", "2.1"] * 2,
        ["1K", "2K", "1B", "3"],
        ["1E1", "10", "2E3"],
        ["1,2", "3", "1,2,4", *"123412341234"],
        ["1,2", "3", "2,4", "1,3"] * 2,
        ["1;2", "1;2;3", *"12341234" * 10],
        ["08:00", "16:00"] * 5,
    ],
)
def test_codes_stay_as_written(column, cells):
    values, table = column([*cells, ""])
    assert values == [*cells, None]
    assert "'x'" in " ".join(table.notes + table.warnings)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["19588445600000000", "250"], [1.95884456e16, 250]),
        (["1.5", "1.50", "2.05"] * 2, [1.5, 1.5, 2.05] * 2),
        (["1,5", "2", "2,5"] * 2, [1.5, 2, 2.5] * 2),
        (["1.5K", "2M"], [1500, 2e6]),
        (["1e3", "5"], [1000, 5]),
    ],
)
def test_amounts_stay_numbers(column, cells, expected):
    assert column(cells)[0] == expected


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [(["1.1", "1.10"], "point", [1.1, 1.1]), (["1,2", "2,4", "3"], "comma", [1.2, 2.4, 3])],
)
def test_a_doubt_names_the_flag_that_settles_it(column, cells, decimal, expected):
    assert f"--decimal {decimal}" in column(cells * 2)[1].warnings[0]
    assert column(cells * 2, decimal=decimal)[0] == expected * 2


def test_thousands_that_could_be_codes_are_warned_of(column):
    values, table = column(["14K", "18K"])
    assert values == [14_000, 18_000]
    assert "--categorical" in table.warnings[0]


@pytest.mark.parametrize("cells", [["1.10", "1.2"], [*map(str, range(40)), "12A"]])
def test_a_group_is_never_changed_by_being_read(column, cells):
    assert column(cells, groups=["X"])[0] == cells


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(20)])
def test_long_integers_beside_a_null_in_parquet(tmp_path, kind):
    cells = list(map(decimal.Decimal, LONG)) if pa.types.is_decimal(kind) else LONG
    pq.write_table(pa.table({"id": pa.array([*cells, None], kind)}), tmp_path / "t")
    assert read(tmp_path / "t").frame["id"][:3].tolist() == list(map(str, LONG))


@pytest.mark.parametrize("late", ["00701", str(LONG[0])])
def test_a_code_far_down_a_large_file(saved, monkeypatch, late):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "_TYPED_BYTES", 1024)
    early = "".join(f"{99_000 - n},0.5\n" for n in range(2000))
    codes = read(saved(f"zip,x\n{early}{late},0.5\n")).frame["zip"]
    assert codes.iloc[[0, -1]].tolist() == ["99000", late]


@pytest.mark.parametrize("cells", [["aB3x", "Ab3x", "ab3x"] * 3, ["AaBb", "AABb", "aabb"] * 3])
def test_codes_that_differ_by_case_alone_stay_apart(column, cells):
    assert column(cells)[0] == cells


def test_a_category_of_long_codes_in_a_workbook(tmp_path):
    pd.DataFrame({"id": list(map(str, LONG)), "x": 1.234}).to_excel(
        tmp_path / "t.xlsx", index=False
    )
    assert read(tmp_path / "t.xlsx").frame.to_dict("list") == {
        "id": list(map(str, LONG)),
        "x": [1.234] * 3,
    }
