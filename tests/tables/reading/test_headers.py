"""Headers of several rows."""

import openpyxl
import pandas as pd
import pytest

from credibly.tables.reading import read

NUMBERS = "".join(
    f"{n},{70 + n % 7}.5,{60 + n % 5},{68 + n % 3}.5,{58 + n % 4}\n" for n in range(30)
)
JOINED = ["id", "Before weight", "Before pulse", "After weight", "After pulse"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,Before,,After,\n,weight,pulse,weight,pulse\n", JOINED),
        (",Before,,After,\nid,weight,pulse,weight,pulse\n", JOINED),
        ("id,Before,Before,After,After\nid,weight,pulse,weight,pulse\n", JOINED),
        ("Trial 7,,,,\nid,Before,,After,\n,weight,pulse,weight,pulse\n,kg,bpm,kg,bpm\n", JOINED),
        (",Before,Before,After,After\n,weight,pulse,weight,pulse\nid,,,,\n", JOINED),
        (",2019,,2020,\nid,a,b,a,b\n", ["id", "2019 a", "2019 b", "2020 a", "2020 b"]),
        ("id,a,,b,\n,2019,2020,2019,2020\n", ["id", "a 2019", "a 2020", "b 2019", "b 2020"]),
        (",Left,,Right,\nid,a,b,a,c\n", ["id", "Left a", "b", "Right a", "c"]),
        ("id,a,,b,\n,1,2,1,2\n", ["id", "a 1", "a 2", "b 1", "b 2"]),
        (",Size,,Pace,\nid,a,b,c,d\n", ["id", "a", "b", "c", "d"]),
        ("Exported,2024-05-01,,,\n,a,b,c,d\n", ["column 1", "a", "b", "c", "d"]),
        ("id,a,b,c,d\nRow,1. Why?,2. How?,3. Who?,4. When?\n", ["id", "a", "b", "c", "d"]),
        (
            "id,1_a,2_a,3_a,4_a\nRow,Q,Q,Q,Q\n{r},{q1},{q2},{q3},{q4}\n",
            ["id", "1_a", "2_a", "3_a", "4_a"],
        ),
    ],
)
def test_names(load, header, names):
    table = load(header + NUMBERS)
    assert list(table.frame) == names
    assert table.frame.iloc[:, 0].tolist() == list(range(30))
    assert not table.warnings
    first = header + NUMBERS.splitlines(keepends=True)[7]
    assert load(first, like=table.format).frame.to_dict("list") == table.frame[7:8].to_dict("list")


def test_options_under_their_question(load):
    header = "Respondent,Happy?,Which fruit?,,Why?\n,Response,Apple,Pear,Open-Ended Response\n"
    rows = [
        f"{100 + n},{'Yes' if n % 3 else 'No'},{'Apple' * (n % 2)},Pear,w{n}\n" for n in range(20)
    ]
    frame = load(header + "".join(rows)).frame
    assert frame["Respondent"].tolist() == list(range(100, 120))
    assert frame[["Which fruit? Apple", "Which fruit? Pear"]].count().tolist() == [10, 20]


def test_a_repeated_name_does_not_make_the_questions_the_names(load):
    questions, ids = (",".join(form.format(n) for n in "abcdef") for form in ("Why {}?", "{{{}}}"))
    frame = load(f"id,Q1,Q1,Q2,Q3,Q4\n{questions}\n{ids}\n" + "1,2,3,4,5,6\n" * 9).frame
    assert list(frame) == ["id", "Q1", "Q1 (2)", "Q2", "Q3", "Q4"]
    assert len(frame) == 9


def test_questions_above_answers_in_words(load):
    rows = "Agree,Yes,Often\nDisagree,No,Never\n" * 15
    frame = load("q1,q2,q3\nIs it good?,Do you own one?,How often?\n" + rows).frame
    assert frame.shape == (30, 3)
    assert len(load("q1,q2,q3\nNeutral,Maybe,Seldom\n" + rows).frame) == 31
    assert len(load("q1,q2,q3\nView,Owner,Use\n{id:1},{id:2},{id:3}\n" + rows).frame) == 30


def test_merged_cells_of_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    rows = [[], ["site", "Before", None, "After"], [None, "kg", "bpm", "kg", "bpm"]]
    rows += [
        [site, 70.5 + n, 60 - n, 68.5 + n, 59] for n, site in enumerate(["A", None, "B", None])
    ]
    for row in rows:
        book.active.append([None, *row])
    for cells in ("B2:B3", "C2:D2", "E2:F2", "B4:B5", "B6:B7"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    frame = read(tmp_path / "t.xlsx").frame
    assert list(frame) == ["site", "Before kg", "Before bpm", "After kg", "After bpm"]
    assert frame["site"].tolist() == ["A", "A", "B", "B"]


@pytest.mark.parametrize("values", [[1, 1, 2, 3, 3, 3], ["a b", "c", "c", "d", "c", "d"]])
@pytest.mark.parametrize("separator", " ,\t;")
@pytest.mark.parametrize("corner", [False, True])
def test_one_column_with_row_names(load, values, separator, corner):
    cells = [f'"{value}"' if isinstance(value, str) else value for value in values]
    rows = "".join(f'"{n}"{separator}{cell}\n' for n, cell in enumerate(cells, start=1))
    header = f'""{separator}"x"' if corner else '"x"'
    assert load(f"{header}\n{rows}").frame["x"].tolist() == values


def test_one_column_as_pandas_and_unquoted_r_write_it(load):
    assert load(pd.Series([1, 5, 2], name="x").to_csv()).frame["x"].tolist() == [1, 5, 2]
    assert load("x\n1 4\n2 4\n3 5\n4 7\n5 1\n").frame["x"].tolist() == [4, 4, 5, 7, 1]


def test_no_remark_quotes_a_cell(load):
    rows = "".join(
        f"{n % 2 * 'Zq' or 'zq'}wick,{n}.5,{n if n % 5 else f'Zq{n}'}\n" for n in range(40)
    )
    table = load(f"Zq's table\n\na,b,c\n,Zqm,Zqs\n{rows}Zqwick,Zqoops,1\n\nSource: Zq\n")
    assert len(table.notes + table.warnings) == 6
    assert "zq" not in " ".join(table.notes + table.warnings).lower()


def test_a_row_of_categories_that_equal_the_names_is_no_repeated_header(load):
    rows = "smoker,case\nnonsmoker,case\nsmoker,control\nnonsmoker,control\n"
    assert len(load("smoker,case\n" + 3 * rows, header_row=1).frame) == 12
