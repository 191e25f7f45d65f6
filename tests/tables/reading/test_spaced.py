"""Tables as R and Stata print and save them."""

import pytest

from credibly.errors import DataError

CARS = {"make": ["Mazda RX4", "Valiant", "Fiat 128 S"], "mpg": [21, 18.1, 32.4], "cyl": [6, 6, 4]}
PRINTED = {
    "R": """\
            mpg cyl
Mazda RX4  21.0   6
Valiant    18.1   6
Fiat 128 S 32.4   4
""",
    "R, with row numbers": """\
        make  mpg cyl
1  Mazda RX4 21.0   6
2    Valiant 18.1   6
3 Fiat 128 S 32.4   4
""",
    "R, under a title": """\
Road tests of the year

      make  mpg cyl
 Mazda RX4 21.0   6
   Valiant 18.1   6
Fiat 128 S 32.4   4
""",
    "tibble": """\
# A tibble: 3 x 3
  make         mpg   cyl
  <chr>      <dbl> <dbl>
1 Mazda RX4   21       6
2 Valiant     18.1     6
3 Fiat 128 S  32.4     4
""",
    "write.table": """\
"make" "mpg" "cyl"
"1" "Mazda RX4" 21 6
"2" "Valiant" 18.1 6
"3" "Fiat 128 S" 32.4 4
""",
    "Stata": """\
     +-------------------------+
     | make          mpg   cyl |
     |-------------------------|
  1. | Mazda RX4      21     6 |
  2. | Valiant      18.1     6 |
     |-------------------------|
  3. | Fiat 128 S   32.4     4 |
     +-------------------------+
""",
    "Stata, clean": """\
       make          mpg   cyl
  1.   Mazda RX4      21     6
  2.   Valiant      18.1     6
  3.   Fiat 128 S   32.4     4
""",
}


@pytest.mark.parametrize("program", PRINTED)
def test_printed_tables(load, program):
    table = load(PRINTED[program])
    assert table.frame.iloc[:, -3:].to_numpy().T.tolist() == list(CARS.values())
    assert list(table.frame)[-2:] == ["mpg", "cyl"]
    assert not table.warnings


def test_one_column_of_words_and_numbers_is_not_split(load):
    assert load("address\n12 High St\n14 Low St\n15 Mid St\n").frame.shape == (3, 1)


def test_a_blank_cell_does_not_shift_its_row(load):
    frame = load("  a    b   c\n1.5    2   3\n2.5        4\n3.5    6   5\n").frame
    assert frame.fillna(0).to_dict("list") == {"a": [1.5, 2.5, 3.5], "b": [2, 0, 6], "c": [3, 4, 5]}


def test_a_blank_cell_that_has_no_place_is_refused(load):
    with pytest.raises(DataError, match=r"Line 12 has 2 fields.*Write NA"):
        load("a b c\n" + "1.5 2 3\n2.5 4 1\n" * 5 + "7.5 9\n3 4 5\n")


@pytest.mark.parametrize("title", ["", "Throws at the club in 2021\n\n", "Throws\nd(m), n, k\n"])
def test_titles_above(load, title):
    rows = "".join(f"{d} {40 - d} {30 - d}\n" for d in range(2, 12))
    frame = load(f"{title}d tried scored\nNA NA NA\n{rows}").frame
    assert list(frame) == ["d", "tried", "scored"]
    assert frame["scored"][1:].tolist() == list(range(28, 18, -1))
