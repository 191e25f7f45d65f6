import pytest

from credibly.errors import DataError
from credibly.tables.reading import find_column


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Oslo", " OSLO ", "Oslo", "oslo.", "Ｏｓｌｏ"], ["Oslo"] * 5),
        (["São Paulo", "Sa\u0303o\xa0 Paulo"], ["São Paulo"] * 2),
        (["TRUE", "False"], ["true", "false"]),
        (["M", "m", "M", "F"], ["M", "M", "M", "F"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["aB3", "Ab3"], ["aB3", "Ab3"]),
        (["none", "unknown", "car", "?", "NA", ""], ["none", "unknown", "car", None, None, None]),
        (["none", "unknown"], ["none", "unknown"]),
        (["NO", "NA", "SE", "ZA", ""], ["NO", "NA", "SE", "ZA", None]),
        (["EMEA", "NA"], ["EMEA", "NA"]),
        (["Na", "Cl", "NA"], ["Na", "Cl", None]),
        (["+", "-"], ["+", "-"]),
        (["red", "-"], ["red", None]),
    ],
)
def test_categories(column, cells, expected):
    assert column(cells)[0] == expected


def test_namibia_can_be_declared_missing(column):
    assert "--na NA" in column(["NO", "NA", "SE", "ZA"])[1].notes[0]
    assert column(["NO", "NA", "SE", "ZA"], na="NA")[0] == ["NO", None, "SE", "ZA"]


def test_the_format_keeps_no_unique_texts(column):
    assert column(["Ada", "Bo", "Cy"])[1].format.columns[1].spellings == ()


def test_very_many_levels_are_only_trimmed(column):
    cells = [f"user {n}" for n in range(25_000)]
    assert column([f" {cell}" for cell in cells] + ["NA"])[0] == [*cells, None]


def test_find_column():
    names = ["Unit", "UNIT", "Life expectancy"]
    assert find_column("UNIT", names) == "UNIT"
    assert find_column(" life  Expectancy", names) == "Life expectancy"
    for name, message in [
        ("unit", "could mean 'Unit' and 'UNIT'"),
        ("life expectency", "Did you mean 'Life expectancy'"),
        ("zzz", "The columns are 'Unit'"),
    ]:
        with pytest.raises(DataError, match=message):
            find_column(name, names)
