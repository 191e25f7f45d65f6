import pandas as pd
import pytest

from credibly.errors import DataError

HEADER = "city,area,rooms,price\n"
ROWS = "Oslo,50.5,2,310\nBergen,,3,280\nOslo,71.25,4,455\nBodø,38,1,120\n"
CLEAN = HEADER + ROWS
EXPECTED = {
    "city": ["Oslo", "Bergen", "Oslo", "Bodø"],
    "area": [50.5, None, 71.25, 38],
    "rooms": [2, 3, 4, 1],
    "price": [310, 280, 455, 120],
}
SAME_TABLE = {
    "clean": CLEAN,
    "title": "House prices\n\n" + CLEAN,
    "padded title": "House prices,,,\n,,,\n" + CLEAN,
    "title with commas": "Prices, Norway, 2024\n" + CLEAN,
    "title over semicolons": "Prices, 2024\n" + CLEAN.replace(",", ";").replace(".", ","),
    "export details": "Source,Land registry\nExported,2024-05-01\n\n" + CLEAN,
    "comments": "# exported by hand, on Monday\n# version 2\n" + CLEAN,
    "group names": "Where,Size,Size,Money\n" + CLEAN,
    "small table above": "Name,Rate,Year\nTax,0.25,2024\n\n" + CLEAN,
    "units": HEADER + ",m2,-,kNOK\n" + ROWS,
    "dashes for units": HEADER + ",-,-,-\n" + ROWS,
    "source below": CLEAN + "Source: land registry\n",
    "footnotes": CLEAN + "\nNotes\n1,Excludes cabins\n",
    "footer with many commas": CLEAN + "\nStatistics Norway, Oslo, May, table A, part B\n",
    "row count": CLEAN + "(4 rows)\n",
    "total": CLEAN + "Total,159.75,10,1165\n",
    "total and source": CLEAN + "TOTAL:,,,1165\n\nSource: us\n",
    "empty rows": HEADER + "\n" + ROWS.replace("280\n", "280\n,,,\n  \n") + ",,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "separator after rows only": HEADER + ROWS.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("280\n", "280\n" + HEADER),
    "repeated header below a gap": CLEAN.replace("310\n", "310\n\n" + HEADER),
    "statistics below a gap": CLEAN + "\nMean,53.25,2.5,291.25\nSD,16.8,1.3,137.6\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "markdown": "".join(
        "| " + line.replace(",", " | ") + " |\n"
        for line in (HEADER + "---,---,---,---\n" + ROWS).splitlines()
    ),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "saved twice": CLEAN.replace(",", ";").replace("\n", ",,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("310", '"310"'),
    "spaces around names": " city , area,rooms ,price\n" + ROWS,
    "windows": CLEAN.replace("\n", "\r\n") + "\x1a",
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("fault", SAME_TABLE)
def test_the_table_is_found(load, fault):
    for like in (None, load(CLEAN).format):
        table = load(SAME_TABLE[fault], like=like)
        pd.testing.assert_frame_equal(table.frame, pd.DataFrame(EXPECTED))
        assert not table.warnings


def test_what_was_skipped_is_said(load):
    notes = " ".join(load("Prices\n\n" + CLEAN + "Total,,,1165\n\nSource: us\n").notes)
    assert "row 3" in notes
    assert "row of totals" in notes
    assert "1 row of notes" in notes


@pytest.mark.parametrize(
    "last", ["Tromsø,,,", "Average,1,1,1", ",,,5", "#12,,,", "A town far up in the north,?,?,?"]
)
def test_an_odd_last_row_is_still_data(load, last):
    assert len(load(CLEAN + last).frame) == 5


def test_a_first_row_of_missing_values_is_still_data(load):
    assert len(load(HEADER + "Tromsø,NA,?,n/a\n" + ROWS).frame) == 5


def test_total_as_a_category_is_data(load):
    assert len(load("sex,n\nMen,1\nTotal,3\nMen,2\nTotal,5\n").frame) == 4


@pytest.mark.parametrize(
    "text",
    [
        "Author,Bo\nPlace,Oslo\nx,y\n1,2\n3,4\n5,6\n",
        "Author,Bo\nPlace,Oslo\nx,y,z\n1,2,1\n3,4,1\n5,6,1\n",
        "Staff,May\nx,y,z\nAl,Oslo,a\nBo,Rome,b\nCy,Rome,b\n",
    ],
)
def test_details_above_a_narrow_table(load, text):
    frame = load(text).frame
    assert list(frame)[:2] == ["x", "y"]
    assert len(frame) == 3


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (CLEAN + "\nd,e,f,g\n" + ROWS * 2, "row 7"),
        (HEADER + "Oslo,big,many,5x\n" + ROWS, "read as text"),
        (HEADER + "Oslo,big,many,dear\n" + ROWS, "Skipped row 2"),
    ],
)
def test_a_doubtful_layout_is_warned_of(load, text, warning):
    assert warning in load(text).warnings[0]


@pytest.mark.parametrize(
    "below", ["\nname,tax,year,n\nA,0.25,2020,3\n", "city,price,area,rooms\nOslo,310,50.5,2\n"]
)
def test_a_second_table_does_not_join_the_first(load, below):
    with pytest.raises(DataError, match=r"Row 41 .* second table"):
        load(HEADER + ROWS * 10 + below)


def test_a_row_of_one_word_is_no_second_table(load):
    frame = load(HEADER + ROWS * 10 + "Oslo,lost,lost,lost\n" + ROWS).frame
    assert frame["price"].isna().sum() == 1


def test_a_table_of_text_keeps_every_row(load):
    frame = load("colour,name\n#ff0000,red\n\nNote this,green\n#abcdef,* pale blue\n").frame
    assert frame.shape == (3, 2)


@pytest.mark.parametrize("header", ["country,2014,2015", "0,1,2", ",0,1"])
def test_numbers_can_be_names(load, header):
    first = "7" if header != "country,2014,2015" else "Peru"
    frame = load(f"{header}\n{first},1.5,2.5\n{first},3.5,4.5\n").frame
    assert list(frame)[1:] == header.split(",")[1:]
    assert len(frame) == 2


def test_a_file_without_a_header_needs_the_flag(load):
    with pytest.raises(DataError, match="--header-row 0"):
        load(ROWS)
    table = load(ROWS, header_row=0)
    assert list(table.frame) == ["column 1", "column 2", "column 3", "column 4"]
    assert len(table.frame) == 4
    assert load("Oslo,1,2,3\n", like=table.format).frame["column 4"].tolist() == [3]


def test_the_header_row_can_be_given(load):
    assert list(load("a,b,c,d\n\n" + CLEAN, header_row=3).frame) == list(EXPECTED)
    with pytest.raises(DataError, match="Row 2 is empty"):
        load("a,b,c,d\n\n" + CLEAN, header_row=2)


def test_names_are_kept_apart(load):
    frame = load('Unit,UNIT,x,x,,"two\nlines"\n1,2,3,4,5,6\n').frame
    assert list(frame) == ["Unit", "UNIT", "x", "x (2)", "column 5", "two lines"]


def test_a_named_empty_column_stays(load):
    table = load("a,b\n1,\n2,\n")
    assert table.frame["b"].isna().all()
    assert table.format.columns[1].kind == "empty"


def test_row_names_from_r_do_not_shift_the_columns(load):
    frame = load('"a"\t"b"\n"r1"\t1\t2\n"r2"\t3\t4\n').frame
    assert frame.to_dict("list") == {"column 1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}
