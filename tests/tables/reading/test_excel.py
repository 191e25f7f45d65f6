import datetime

import openpyxl
import pandas as pd
import pytest

from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, read

ROWS = [
    ["code", "day", "size", "ok", "mixed"],
    ["007", datetime.date(2024, 1, 31), 1.234, True, 12],
    ["012", datetime.datetime(2024, 2, 1, 10, 30), "2,5", False, "n"],
    ["120", "13/02/2024", "#N/A", True, "p"],
]
SAME_AS_CSV = """\
code,day,size,ok,mixed
007,2024-01-31,1.234,true,12
012,2024-02-01 10:30,2.5,false,n
120,2024-02-13,,true,p
"""


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_a_sheet_reads_as_its_csv_does(workbook, load):
    offset = [[], [None, "Title"], [], *([None, *row] for row in ROWS), [], [None, "Source: us"]]
    path = workbook(Notes=[["Read me"]], Data=offset)
    for options in (ReadOptions(), ReadOptions(sheet="data", header_row=4), ReadOptions(sheet=2)):
        pd.testing.assert_frame_equal(read(path, options).frame, load(SAME_AS_CSV).frame)


def test_the_choice_of_sheet(workbook, load):
    path = workbook(First=[["a", "b"], [1, 2], [3, 4]], Second=ROWS)
    table = read(path)
    assert list(table.frame) == ["a", "b"]
    assert "--sheet" in table.warnings[0]
    assert "code" in read(path, like=load(SAME_AS_CSV).format).frame
    with pytest.raises(DataError, match="'First' and 'Second'"):
        read(path, ReadOptions(sheet="Third"))


def test_a_damaged_workbook_is_refused(workbook, load):
    with pytest.raises(DataError, match="cut short"):
        load(workbook(Data=ROWS).read_bytes()[:-200])


def test_a_far_cell_is_refused_before_it_takes_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(DataError, match="1,048,576 rows and 16,384 columns"):
        read(tmp_path / "far.xlsx")
