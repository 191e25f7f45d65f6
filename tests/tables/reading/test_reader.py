import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from credibly.errors import DataError
from credibly.tables.reading import (
    ReadOptions,
    delimited,
    interpreter,
    read,
    read_chunks,
    reader,
    size_in_memory,
)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """Make files of a few kB take the paths that large ones do."""
    monkeypatch.setattr(reader, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "_TYPED_BYTES", 1024)
    monkeypatch.setattr(interpreter, "_ROWS_FOR_THREADS", 500)


@pytest.fixture
def frame(rng):
    rows = 1200
    return pd.DataFrame(
        {
            "code": [f"{n:05d}" for n in range(rows)],
            "x": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "count": rng.integers(0, 5000, rows),
            "city": rng.choice(["Tromsø", "東京", 'The "Big", Apple'], rows),
            "day": pd.date_range("2020-01-01", periods=rows, unit="us"),
        }
    )


def joined(chunks, part="frame"):
    return pd.concat([getattr(chunk, part) for chunk in chunks], ignore_index=True)


@pytest.mark.parametrize("kind", ["csv", "gz", "european", "utf-16", "parquet", "folder"])
def test_chunks_and_the_whole_give_the_table(frame, tmp_path, kind):
    path = tmp_path / "table"
    if kind == "parquet":
        frame.to_parquet(path, row_group_size=500)
    elif kind == "folder":
        path.mkdir()
        frame[:3].to_csv(path / "a.csv", index=False)
        frame[3:700].iloc[:, ::-1].to_parquet(path / "b.parquet")
        frame[700:].rename(columns=str.upper).to_csv(path / "c.csv.gz", index=False)
        (path / "_SUCCESS").touch()
    elif kind == "european":
        text = frame.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
        path.write_bytes(f"Title\n\n{text}\nSource: us\n".encode())
    else:
        data = frame.to_csv(index=False).encode("utf-16" if kind == "utf-16" else "utf-8")
        path.write_bytes(gzip.compress(data) if kind == "gz" else data)

    chunks = list(read_chunks(path, verbatim=["code"]))
    assert len(chunks) > 5
    pd.testing.assert_frame_equal(joined(chunks), frame, check_exact=True)
    pd.testing.assert_frame_equal(read(path).frame, frame, check_exact=True)
    pd.testing.assert_frame_equal(joined(chunks, "verbatim"), frame[["code"]])
    assert len({chunk.format for chunk in chunks}) == 1
    fractions = [chunk.fraction for chunk in chunks]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1
    notes = [note for chunk in chunks for note in chunk.notes]
    assert len(notes) == len(set(notes))
    assert 1 / 3 < size_in_memory(path) / pa.table(frame).nbytes < 3


def test_line_breaks_in_cells_do_not_split_a_row(saved):
    path = saved("n,text\n" + "".join(f'{n},"a\nb,c\nd"\n' for n in range(2000)))
    frame = joined(read_chunks(path))
    assert frame["n"].tolist() == list(range(2000))
    assert set(frame["text"]) == {"a b,c d"}


def test_late_surprises_that_need_no_new_decision(saved):
    early = b"n,x,city\n" + b"1,2,Oslo\n" * 2000
    path = saved(early + "1.5,?,OSLO\n2,oops,Bodø\n".encode("cp1252") + b"1,2,Oslo\n" * 50)
    for frame in (joined(read_chunks(path)), read(path).frame):
        assert frame["n"][2000] == 1.5
        assert frame["x"].isna().sum() == 2
        assert frame["city"][2000:2002].tolist() == ["Oslo", "Bodø"]


@pytest.mark.parametrize(
    ("early", "late", "message", "remedy"),
    [
        ("5", "word", "--categorical x", {"categorical": ["x"]}),
        ("", "word", "--categorical x", {"categorical": ["x"]}),
        ("1,5", "1.5", "--decimal", {"decimal": ","}),
        ("13/01/2020", "01/13/2020", "--day-first", {"day_first": True}),
    ],
)
def test_a_later_chunk_that_contradicts_the_first(saved, early, late, message, remedy):
    path = saved("n;x\n" + f"1;{early}\n" * 3000 + f"2;{late}\n" * 3000)
    with pytest.raises(DataError, match=message):
        list(read_chunks(path))
    assert len(joined(read_chunks(path, ReadOptions(**remedy)))) == 6000


def test_a_row_of_missing_values_is_kept_in_a_large_file(saved):
    assert len(read(saved("a,b\n" + "1,2\n" * 2000 + "NA,NA\n" + "1,2\n" * 2000)).frame) == 4001


def test_errors_give_the_line_in_the_whole_file(saved):
    with pytest.raises(DataError, match="Line 3,002 has 3 fields"):
        read(saved("a,b\n" + "1,2\n" * 3000 + "1,2,3\n1,2\n"))


def test_a_partitioned_folder_keeps_its_partition_column(tmp_path):
    pd.DataFrame({"x": [1, 2], "year": [2023, 2024]}).to_parquet(tmp_path, partition_cols=["year"])
    assert read(tmp_path).frame.to_dict("list") == {"x": [1, 2], "year": [2023, 2024]}


def test_a_folder_of_different_tables_is_refused(saved, tmp_path):
    with pytest.raises(DataError, match="holds no CSV"):
        read(tmp_path)
    saved("a,b\n1,2\n")
    saved("a,c\n1,2\n")
    with pytest.raises(DataError, match=r"table1\.csv.*'b' and 'c'"):
        read(tmp_path)


def test_no_size_without_a_file(tmp_path):
    assert size_in_memory("-") is None
    assert size_in_memory(tmp_path / "absent.csv") is None


@pytest.mark.parametrize(
    ("name", "shape", "target"),
    [
        ("air_quality.csv", (9357, 15), "C6H6(GT)"),
        ("montreal_bikes.csv", (310, 10), "Berri 1"),
        ("imf_gdp_per_capita.csv", (189, 7), "2015"),
        ("oecd_better_life.csv", (3292, 17), "Value"),
        ("world_data_2023.csv", (195, 35), "Life expectancy"),
        ("world_bank_gdp.csv", (264, 60), "2015"),
        ("auto_mpg.csv", (397, 9), "mpg"),
        ("primate_milk.csv", (29, 8), "kcal.per.g"),
        ("un_energy_indicators.xls", (227, 5), "Energy Supply per capita"),
        ("gdp_2022.xlsx", (177, 8), "GDP per capita"),
    ],
)
def test_files_as_people_saved_them(reference_data, monkeypatch, name, shape, target):
    monkeypatch.undo()
    table = read(reference_data / "messy" / name, ReadOptions(na=["-200"]))
    assert table.frame.shape == shape
    assert table.frame[target].dtype.kind in "if"
    again = read(reference_data / "messy" / name, like=table.format)
    pd.testing.assert_frame_equal(again.frame, table.frame)
