import datetime
import decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, read, read_chunks, reader


@pytest.fixture
def path(tmp_path):
    columns = {
        "id": [2**60 + 1, None],
        "small": pa.array([1, 2], pa.uint8()),
        "price": [decimal.Decimal("1.234"), None],
        "day": [datetime.date(2024, 1, 31), None],
        "when": pa.array([0, 3600 * 10**9], pa.timestamp("ns", "Europe/Oslo")),
        "took": [datetime.timedelta(hours=36), None],
        "ok": [True, None],
        "grade": pa.array(["1", "2"]).dictionary_encode(),
        "nothing": [None, None],
        "tags": [["a"], []],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_types(path):
    table = read(path, verbatim=["id"])
    assert table.frame.iloc[0].tolist()[1:-1] == [
        *(1, 1.234, pd.Timestamp("2024-01-31"), pd.Timestamp("1970-01-01T00Z"), 1.5, "true", "1")
    ]
    assert str(table.frame["when"].dt.tz) == "Europe/Oslo"
    gaps = table.frame.columns[table.frame.iloc[1].isna()]
    assert list(gaps) == ["id", "price", "day", "took", "ok", "nothing"]
    assert "'tags'" in table.warnings[0]
    assert table.verbatim["id"][0] == 2**60 + 1


def test_columns_follow_the_fitted_csv(path, load):
    like = load("small,grade,day\n01,5,2020-01-01\n02,6,2020-01-02\n").format
    frame = read(path, like=like).frame
    assert frame[["small", "grade"]].to_dict("list") == {"small": ["01", "02"], "grade": [1, 2]}


def test_a_cut_file_is_refused(path, load):
    with pytest.raises(DataError, match="cut short"):
        load(path.read_bytes()[:-20])


LEVELS = ["none", "NA", "mild", "Mild", "unused", "bad"]
CELLS = ["bad", "mild", None, "none", "Mild", "NA"] * 200


@pytest.mark.parametrize("writer", ["pandas", "unordered", "polars", "arrow", "folder"])
def test_a_category_keeps_its_levels(tmp_path, monkeypatch, writer):
    path, expected = tmp_path / "t", pd.Categorical(CELLS, LEVELS, ordered=writer != "unordered")
    if writer == "polars":
        pl.DataFrame({"x": CELLS}, {"x": pl.Enum(LEVELS)}).write_parquet(path, row_group_size=500)
    elif writer == "arrow":
        pq.write_table(pa.table({"x": pa.array(expected)}), path, row_group_size=500)
    elif writer == "folder":
        path.mkdir()
        pd.DataFrame({"x": expected[:2].remove_unused_categories()}).to_parquet(path / "a.parquet")
        pd.DataFrame({"x": expected[2:]}).to_parquet(path / "b.parquet")
    else:
        pd.DataFrame({"x": expected}).to_parquet(path)
    pd.testing.assert_extension_array_equal(read(path).frame["x"].array, expected)
    monkeypatch.setattr(reader, "BLOCK_BYTES", 2048)
    for like in (None, read(path).format):
        chunks = [chunk.frame["x"] for chunk in read_chunks(path, like=like)]
        assert len(chunks) > 1
        pd.testing.assert_extension_array_equal(pd.concat(chunks).array, expected)


@pytest.mark.parametrize("cells", [["b", "a", "c"], ["c", "b", "a"]])
def test_an_order_of_appearance_declares_nothing(tmp_path, cells):
    pq.write_table(pa.table({"x": pa.array(cells).dictionary_encode()}), tmp_path / "arrow")
    pl.DataFrame({"x": cells}, {"x": pl.Categorical}).write_parquet(tmp_path / "polars")
    for name in ("arrow", "polars"):
        pd.testing.assert_series_equal(read(tmp_path / name).frame["x"], pd.Series(cells, name="x"))


def test_a_category_of_numbers_is_in_their_order(tmp_path):
    pd.DataFrame({"x": pd.Categorical([10, 2, 1], ordered=True)}).to_parquet(tmp_path / "t")
    expected = pd.Categorical(["10", "2", "1"], ["1", "2", "10"], ordered=True)
    pd.testing.assert_extension_array_equal(read(tmp_path / "t").frame["x"].array, expected)


def test_files_that_order_levels_differently_are_refused(tmp_path):
    for name, levels in [("a", ["lo", "hi"]), ("b", ["hi", "lo"])]:
        table = pd.DataFrame({"x": pd.Categorical(levels, levels, ordered=True)})
        table.to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(DataError, match="--categorical x"):
        read(tmp_path)
    assert read(tmp_path, ReadOptions(categorical=["x"])).frame["x"].dtype != "category"
