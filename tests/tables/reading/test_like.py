"""A later file is read as the fitted one was."""

import json

import pandas as pd
import pytest
from pandas import Timestamp

from credibly.errors import DataError
from credibly.storage.state import from_state, to_state

FITTED = """\
zip;city;country;sold;area;share;garden;price
00701;Oslo;NO;25/03/2020;1.234,5;25%;true;$10
01234;Oslo;NA;03/04/2020;-999;40%;false;$20
00701;Bergen;SE;04/04/2020;80;35%;true;$30
99501;Bergen;ZA;05/04/2020;90;10%;true;$40
"""


@pytest.fixture
def later(load):
    like = load(FITTED, na=["-999"]).format
    return lambda text, **options: load(text, like=like, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ZIP ;City\n99501;OSLO\n", {"zip": "99501", "city": "Oslo"}),
        ("zip,country\n701,NA\n", {"zip": "00701", "country": "NA"}),
        ("city,garden\n12,1\n", {"city": "12", "garden": "true"}),
        ("sold;area\n03/04/2020;1.234\n", {"sold": Timestamp("2020-04-03"), "area": 1234}),
        ("sold,area\n04/13/2020,1.5\n", {"sold": Timestamp("2020-04-13"), "area": 1.5}),
        ("sold,area\n45322,007\n", {"sold": Timestamp("2024-01-31"), "area": 7}),
        ("share,price\n0.3,15\n", {"share": 30, "price": 15}),
        ("share,price\n30,$15\n", {"share": 30, "price": 15}),
        ("area,seen\n5,03/04/2020\n", {"area": 5, "seen": "03/04/2020"}),
        ("area\n12,5\n", {"area": 12.5}),
    ],
)
def test_one_row(later, text, expected):
    assert later(text).frame.to_dict("records") == [expected]


def test_missing_cells_keep_their_kind(later):
    frame = later("zip;city;sold;area;price\n1;;;-999;\n").frame
    assert frame.iloc[0].isna().tolist() == [False, True, True, True, True]
    assert [frame[name].dtype.kind for name in ("city", "sold", "area")] == ["O", "M", "f"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sold,area\n03/04/2020,5\n", "--day-first"),
        ("sold;area\n03/04/2020;5.5\n", "--day-first"),
        ('zip,area\n1,"1,234"\n', "--decimal"),
        ("area\n1.234\n", "--decimal"),
        ("zip;area\n1;large\n", "'area' held numbers at fit.*'large'"),
        ("zip;sold\n1;2020\n", "'sold' held dates at fit"),
        ("zip;share\n1;2\n", "lost percent signs"),
        ("zip;price\n1;€5\n", "was in '\\$'.*'€'"),
    ],
)
def test_what_the_fit_cannot_settle_is_refused(later, text, message):
    with pytest.raises(DataError, match=message):
        later(text)


def test_percent_signs_on_what_were_fractions(load):
    table = load("a,b\n25%,1\n", like=load("a,b\n0.2,1\n0.4,2\n").format)
    assert table.frame["a"].tolist() == [0.25]
    assert "divided by 100" in table.warnings[0]


def test_names_that_differ_in_case_stay_apart(load):
    like = load("Unit,UNIT\n1,a\n").format
    assert load("UNIT,Unit\n2,3\n", like=like).frame.to_dict("list") == {"UNIT": ["2"], "Unit": [3]}


def test_verbatim_columns_are_untouched(later):
    table = later("ZIP,city,note\n701, OSLO ,NA\n\n7.0,x,\n", verbatim=["zip", "CITY", "note"])
    expected = {"zip": ["701", "7.0"], "city": [" OSLO ", "x"], "note": ["NA", ""]}
    pd.testing.assert_frame_equal(table.verbatim, pd.DataFrame(expected))


def test_the_format_survives_saving(load):
    fitted = load(FITTED, na=["-999"]).format
    assert from_state(json.loads(json.dumps(to_state(fitted, []))), []) == fitted
