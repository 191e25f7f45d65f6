"""Two-digit years, durations, times of day, periods and zones."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from credibly.errors import DataError
from credibly.tables.reading import read

BIRTHS = ["25/03/55", "14-Jul-68", "30/01/69"]


def test_two_digit_years_in_the_future_name_the_flag(column):
    with pytest.raises(DataError, match=r"1968 or in 2068.*--last-year"):
        column(BIRTHS)
    assert column(BIRTHS, last_year=2068)[0][1].year == 2068
    assert not column(["25/03/15", "30/01/69", "25/03/1955"])[1].warnings


def test_next_year_is_a_plan_unless_it_is_a_birth(load):
    year = pd.Timestamp.now().year + 1
    rows = f"\n25/03/{(year - 3) % 100},1\n25/03/{year % 100},2\n"
    assert load("due,y" + rows).frame["due"].dt.year.tolist() == [year - 3, year]
    with pytest.raises(DataError, match="--last-year"):
        load("dob,y" + rows)
    assert len(load("dob,y" + rows, dropped=["dob"]).frame) == 2


@pytest.mark.parametrize(
    ("cell", "utc"),
    [
        ("2024/05/03 2:07:09 PM GMT+2", "12:07:09"),
        ("2024/05/03 2:07:09\u202fp.m. GMT-5", "19:07:09"),
        ("2024/05/03 2:07:09 PM GMT+5:30", "08:37:09"),
        ("2024/05/03 2:07:09 PM GMT−3", "17:07:09"),
        ("2024/05/03 2:07:09 PM EDT", "18:07:09"),
        ("2024-05-03 14:07:09 UTC+10", "04:07:09"),
        ("Fri May 03 2024 14:07:09 GMT+0200 (Central European Summer Time)", "12:07:09"),
        ("2024-05-03T14:07:09+02:00", "12:07:09"),
        ("2024-05-03T14:07:09-03", "17:07:09"),
        ("3 May 2024 14:07:09 -0530", "19:37:09"),
        ("2024/05/03 2:07:09 PM IST", "14:07:09"),
    ],
)
def test_zones_as_forms_and_browsers_write_them(column, cell, utc):
    (moment,), _ = column([cell])
    assert pd.to_datetime(moment, utc=True) == pd.Timestamp(f"2024-05-03 {utc}Z")
    assert moment.hour == 14


@pytest.mark.parametrize("spelling", ["2024-{}T{}+0{}:00", "2024-{} {} GMT+{}"])
def test_each_time_keeps_its_offset_whatever_the_fit_had(column, spelling):
    parts = [("03-30", "23:30", 1), ("04-01", "00:30", 2), ("01-02", "23:30", 0)]
    cells = [spelling.format(*part) for part in parts]
    expected = [f"2024-{day}T{time}:00+0{hours}:00" for day, time, hours in parts]
    in_summer = column(cells[1:2])[1].format
    for like in (None, in_summer):
        moments = column([*cells, "NA"], like=like)[0]
        assert [moment.isoformat() for moment in moments[:3]] == expected
        assert pd.isna(moments[3])
    assert column(cells[:1], like=in_summer)[0][0].isoformat() == expected[0]
    assert column(["2024-04-01T23:00Z"], like=in_summer)[0][0].day == 2


def test_a_time_of_day_with_a_zone_is_by_its_own_clock(column):
    assert column(["6:00:00 PM GMT+2", "6:00:00 AM GMT+2"])[0] == [0.75, 0.25]


def test_the_last_year_is_used_and_saved(column):
    values, table = column(BIRTHS, last_year=2010)
    assert [value.year for value in values] == [1955, 1968, 1969]
    assert not table.warnings
    assert column(["25/03/11"], like=table.format)[0][0].year == 1911


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["1:30:00", "26:15:00", "-0:45:00"], [1.5, 26.25, -0.75]),
        (["1 days 02:00:00", "-1 days +23:00:00", "2 days, 0:00:01.8"], [26, -1, 48.0005]),
        (["12:30 AM", "1:30 pm"], [0.5, 13.5]),
        ([f"{hour}:30" for hour in range(24)], [hour + 0.5 for hour in range(24)]),
        (["37:30", "8:00"], [37.5, 8]),
    ],
)
def test_durations_and_times_of_day_are_days(column, cells, hours):
    assert column(cells)[0] == pytest.approx([hour / 24 for hour in hours])


def test_minutes_beside_hours_are_not_taken_for_hours(column):
    cells = ["58:10", "59:30", "1:02:10", "1:05:00", "1:07:00"]
    values, table = column(cells)
    assert values == cells
    assert "first in row 1" in table.warnings[0]


def test_times_with_and_without_a_zone(column):
    zoned, naive = "2024-03-01T06:00+01:00", "2024-03-01 06:00"
    assert "time zone" in column([zoned, naive])[1].warnings[0]
    for first, later in [(zoned, naive), (naive, zoned)]:
        like = column([first])[1].format
        assert "time zone" in column([later], like=like)[1].warnings[0]
        assert not column([first], like=like)[1].warnings


def test_far_dates_as_spark_writes_them(tmp_path):
    ends = [datetime.datetime(1, 1, 1), datetime.datetime(9999, 12, 31)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"end": ends}), tmp_path / "t", **options)
    assert read(tmp_path / "t").frame["end"].tolist() == ends


def test_a_quarter_is_its_first_day(column):
    assert column(["2024Q3", "2024-Q1"])[0] == list(pd.to_datetime(["2024-07-01", "2024-01-01"]))
