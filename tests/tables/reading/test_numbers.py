import math

import pytest

import credibly as cr
from credibly.errors import DataError
from credibly.tables.reading import read_table

MANY = [str(n * 7 + 0.5) for n in range(40)]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["950", "820", "1,234"], [950, 820, 1234]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["3,80,41,754", "6,52,230"], [38041754, 652230]),
        (["1 234,5", "2\xa0000", "3\u202f000"], [1234.5, 2000, 3000]),
        (["1'234.5", "2’000"], [1234.5, 2000]),
        (["$1,200.50 ", "-$3", "$-4", "($5)", "$(6)"], [1200.5, -3, -4, -5, -6]),
        (["12,50 €", "EUR 3", "4€"], [12.5, 3, 4]),
        (["58.1%", "-2 %"], [58.1, -2]),
        (["−3", "4-", "(5.5)", "+6"], [-3, -4, -5.5, 6]),
        (["1.108 trillion", "962 million"], [1.108e12, 962e6]),
        (["$1.5M", "$20K"], [1.5e6, 2e4]),
        (["5 kg", "6.5kg"], [5, 6.5]),
        (["1,5E+03", "2e-2"], [1500, 0.02]),
        (["１２.５", ".5", "5."], [12.5, 0.5, 5]),
        (["inf", "-Infinity", "1,5"], [math.inf, -math.inf, 1.5]),
        (["1", "?", "n/a", "#DIV/0!", "None", "...", ""], [1] + [None] * 6),
    ],
)
def test_spellings(column, cells, expected):
    assert column(cells)[0] == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "012", "120"],
        ["1234567890123456789", "1234567890123456788"],
        ["12A", "14A"],
        ["3B", "4B"],
        ["18-24", "25-34"],
        ["0x1F", "0x20"],
        ["10²", "10³"],
        ["5 kg", "11 lb"],
        ["1.2.3", "1.2.10"],
        ["0", "1", "2"] * 20 + ["3+"] * 2,
    ],
)
def test_what_only_looks_like_a_number_stays_text(column, cells):
    assert column(cells)[0] == cells


@pytest.mark.parametrize(("separator", "cell"), [(",", "1,234"), (";", "1,234"), (";", "1.234")])
def test_an_ambiguous_mark_needs_the_flag(column, separator, cell):
    with pytest.raises(DataError, match=f"'x', '{cell}' \\(row 1\\).*--decimal"):
        column([cell, "5"], separator)
    other = "." if cell[1] == "," else ","
    assert column([cell, "5"], separator, decimal=cell[1])[0] == [1.234, 5]
    assert column([cell, "5"], separator, decimal=other)[0] == [1234, 5]


def test_other_columns_settle_the_mark(load):
    assert load("a;b\n1.234;0,5\n").frame["a"].tolist() == [1234]
    assert load("a;b\n1.234;0.5\n").frame["a"].tolist() == [1.234]


def test_both_marks_in_a_column(column):
    values, table = column(["1.5", "2,5"])
    assert values == [1.5, 2.5]
    assert "decimal comma" in table.warnings[0]
    with pytest.raises(DataError, match="--decimal"):
        column(["1.5", "2,5", "1,234"])


def test_a_few_words_are_missing_with_a_warning(column):
    values, table = column([*MANY, "broken"])
    assert values == [*map(float, MANY), None]
    assert "(first in row 41)" in table.warnings[0]
    assert not column([*MANY, "broken"], na=["broken"])[1].warnings


def test_many_words_among_amounts_are_missing_or_text_as_the_user_says(column):
    cells = MANY + ["broken"] * 10
    with pytest.raises(DataError, match=r"--na broken.*--categorical x"):
        column(cells)
    assert column(cells, na=["broken"])[0] == [*map(float, MANY)] + [None] * 10
    assert column(cells, categorical=["x"])[0] == cells


def test_codes_of_which_most_are_numbers_stay_text(column):
    cells = [str(n) for n in range(100, 140)] + [f"V{n}" for n in range(10)]
    values, table = column(cells)
    assert values == cells
    assert "first in row 41" in table.warnings[0]


@pytest.mark.parametrize("count", [1, 10, 200, 2000])
@pytest.mark.parametrize("limit", ["<0.5", "ND<0.5", "≥ 300", "90+", "ND", "BDL", "<LOD", "trace"])
def test_a_limit_is_never_a_gap(column, limit, count):
    cells = MANY + [limit] * count
    with pytest.raises(DataError, match=r"also limits.*--censored"):
        column(cells)
    assert column(cells, na=[limit])[0][39:41] == [273.5, None]
    assert column(cells, categorical=["x"])[0] == cells


@pytest.mark.parametrize(("unit", "odd"), [(" kg", "300 g"), ("%", "0.25")])
def test_a_value_on_another_scale_is_refused(column, unit, odd):
    with pytest.raises(DataError, match=odd):
        column([*(cell + unit for cell in MANY), odd])


def test_a_mark_that_might_mean_zero_is_noted(column):
    assert "Read '-' as missing in 'x'." in column(["1", "-"])[1].notes


def test_the_frame_owns_its_memory(saved):
    frame = read_table(saved("a,b\n1,1\n2,2\n3,3\n"))
    frame.loc[0, "a"] = 5
    assert frame["a"].tolist() == [5, 2, 3]


def test_categorical_keeps_numbers_as_written(column):
    assert column(["1.10", "1.1"], categorical=["X"])[0] == ["1.10", "1.1"]


def test_a_rare_repeated_word_among_few_numbers_is_a_stray(tmp_path):
    cells = ["oops" if row in (7, 9) else str(row % 5 / 2) for row in range(1000)]
    (tmp_path / "t.csv").write_text("k,y\n" + "".join(f"{cell},1\n" for cell in cells))
    with pytest.warns(cr.FitWarning, match="2 cells"):
        assert cr.read_table(tmp_path / "t.csv")["k"].isna().sum() == 2
