"""No column, cell, row or file is left out without a word, and row numbers are no column."""

import dask.dataframe as dd
import openpyxl
import pandas as pd
import pytest

from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, read, read_chunks

TABLE = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5]})
YEARS = pd.RangeIndex(1990, 1998, 2, name="year")


@pytest.mark.parametrize("index", [YEARS, pd.Index([1, 5, 6, 9], name="year")])
def test_a_named_index_is_a_column(tmp_path, index):
    TABLE.set_axis(index).to_parquet(tmp_path / "t", row_group_size=2)
    assert read(tmp_path / "t").frame["year"].tolist() == index.tolist()
    (second,) = read_chunks(tmp_path / "t", part=(1, 2))
    assert second.frame["year"].tolist() == index[2:].tolist()


def test_an_unnamed_index_is_a_column_unless_it_numbers_the_rows(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-05", "2024-01-09"])
    TABLE.set_axis(days).to_parquet(tmp_path / "days")
    assert read(tmp_path / "days").frame["column 1"].tolist() == days.tolist()
    TABLE.iloc[[2, 0, 1]].to_parquet(tmp_path / "shuffled")
    dd.from_pandas(TABLE, 2).to_parquet(tmp_path / "folder")
    assert list(read(tmp_path / "shuffled").frame) == list(read(tmp_path / "folder").frame) == ["x"]


def test_intervals_are_left_out_by_name(tmp_path):
    TABLE.assign(band=pd.cut(TABLE["x"], [0, 2, 4]).astype("interval")).to_parquet(tmp_path / "t")
    assert "Left out 'band'" in read(tmp_path / "t").warnings[0]


def test_other_files_of_a_folder_are_named(tmp_path):
    for name in ("a.csv", "b.txt", "_c.csv", "_SUCCESS", ".a.csv.crc"):
        TABLE.to_csv(tmp_path / name, index=False)
    table = read(tmp_path)
    assert len(table.frame) == 4
    assert table.warnings[0].startswith("Left out '_c.csv' and 'b.txt' ")


def test_formulas_that_were_never_computed_stop_a_column_that_is_needed(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b"], [1, 2], [3, "=A3*2"], [5, 10]]:
        book.active.append(row)
    other = book.create_sheet("other")
    for row in [["c", "d"], [1, 2], [3, 4], [5, 7]]:
        other.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(DataError, match=r"'b' has formulas with no saved result \(first in row 3"):
        read(path)
    assert read(path, ReadOptions(dropped=["b"])).frame["a"].tolist() == [1, 3, 5]
    assert read(path, ReadOptions(sheet="other")).frame["d"].tolist() == [2, 4, 7]


def test_a_table_of_text_without_a_header_keeps_its_first_row(load):
    text = "red,small,yes\nblue,large,no\nred,large,no\ngreen,small,yes\n"
    with pytest.raises(DataError, match="--header-row 0"):
        load(text)
    table = load(text, header_row=0)
    assert len(table.frame) == len(load(text, like=table.format).frame) == 4
    assert len(load("red,size,ok\n" + text).frame) == 4  # one name may be a category too
    assert len(load("colour,size,ok\n" + text).frame) == 4
