import pytest
from pandas import Timestamp

from credibly.errors import DataError


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-01-31", "2024-01-31"),
        ("2024/1/31", "2024-01-31"),
        ("31/01/2024", "2024-01-31"),
        ("1/31/24", "2024-01-31"),
        ("03.04.2020", "2020-04-03"),
        ("31-Jan-99", "1999-01-31"),
        ("31JAN2024", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("3. März 2024", "2024-03-03"),
        ("5 de enero de 2024", "2024-01-05"),
        ("2024年1月31日", "2024-01-31"),
        ("Mar 2024", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("1500-06-01", "1500-06-01"),
        ("2024-01-31T10:15:30.25", "2024-01-31 10:15:30.25"),
        ("2024-01-31T10:15:00Z", "2024-01-31 10:15"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("1/31/2024 1:05:09 pm", "2024-01-31 13:05:09"),
    ],
)
def test_spellings(column, cell, expected):
    values, table = column([cell, "NA"])
    assert values == [Timestamp(expected), None]
    assert table.frame["x"].dtype == "datetime64[us]"


@pytest.mark.parametrize("cell", ["18.00.00", "10:15", "March", "Jan-21", "31/31/2024", "3/4"])
def test_what_is_no_date_stays_text(column, cell):
    assert column([cell])[0] == [cell]


def test_the_column_settles_the_order(column):
    assert column(["03/04/2020", "13/04/2020"])[0][0] == Timestamp("2020-04-03")
    assert column(["03/04/2020", "04/13/2020"])[0][0] == Timestamp("2020-03-04")


def test_another_column_settles_the_order(load):
    assert load("a,b\n03/04/2020,25/04/2020\n").frame["a"][0] == Timestamp("2020-04-03")


@pytest.mark.parametrize("cells", [["03/04/2020"], ["03/04/2020", "13/04/2020", "04/13/2020"]])
def test_an_ambiguous_order_needs_the_flag(column, cells):
    with pytest.raises(DataError, match="--day-first or --month-first"):
        column(cells)
    assert column(cells, day_first=True)[0][0] == Timestamp("2020-04-03")
    assert column(cells, day_first=False)[0][0] == Timestamp("2020-03-04")


def test_an_impossible_date_is_pointed_out(column):
    values, table = column([f"2023-02-{day}" for day in range(20, 30)])
    assert values[-2:] == [Timestamp("2023-02-28"), None]
    assert "first in row 10" in table.warnings[0]


def test_numbers_are_dates_only_under_a_name_that_says_so(load):
    row = load("sale_date,Date,update,date count\n45322,20240131,45322,3\n").frame.iloc[0]
    assert row.tolist() == [Timestamp("2024-01-31"), Timestamp("2024-01-31"), 45322, 3]


def test_a_date_can_mark_missing_in_any_spelling(column):
    assert column(["1 Jan 1900", "2 Jan 2020"], na="1900-01-01")[0] == [
        None,
        Timestamp("2020-01-02"),
    ]
