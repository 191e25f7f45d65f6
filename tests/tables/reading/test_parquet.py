import datetime
import decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from credibly.errors import DataError
from credibly.tables.reading import read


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
        *(1, 1.234, pd.Timestamp("2024-01-31"), pd.Timestamp("1970-01-01"), 1.5, "true", "1")
    ]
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
