import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credibly.errors import DataError
from credibly.tables.writing import table_writer


def write(path, *frames):
    with table_writer(path) as writer:
        for frame in frames:
            writer.write(frame)


def rows_of(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))


def test_standard_output_has_one_header_and_no_needless_quotes(capsys):
    frame = pd.DataFrame(
        {
            "id": ["007", None],
            "mean": [-1.5, np.nan],
            "class": pd.Categorical(["a,b", "c"]),
            "new": [True, False],
            "day": pd.to_datetime(["2024-01-31", None]),
        }
    )
    write(None, frame, frame[:0], frame[1:])
    assert capsys.readouterr().out == (
        'id,mean,class,new,day\n007,-1.5,"a,b",true,2024-01-31\n,,c,false,\n,,c,false,\n'
    )


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.parquet"])
def test_files_come_back_exactly(tmp_path, rng, name):
    frame = pd.DataFrame({"x": rng.normal(size=70_000), "label": ['a "b"', "c\td"] * 35_000})
    write(tmp_path / name, frame[:3], frame[3:])
    if name.endswith("parquet"):
        back = pd.read_parquet(tmp_path / name)
    else:
        separator = "\t" if name.endswith("TSV") else ","
        back = pd.read_csv(tmp_path / name, sep=separator, converters={"x": float})
    pd.testing.assert_frame_equal(back, frame, check_exact=True)


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t1", "-A1", "＝1"])
def test_a_formula_stays_text(tmp_path, text):
    frame = pd.DataFrame({text: [text], "category": pd.Categorical([text])})
    write(tmp_path / "out.csv", frame)
    assert rows_of(tmp_path / "out.csv") == [["'" + text, "category"], ["'" + text] * 2]
    write(tmp_path / "out.parquet", frame)
    assert pd.read_parquet(tmp_path / "out.parquet")[text][0] == text


@pytest.mark.parametrize("text", ["-5", "-1.5e-3", "+4712345678", "-1,5", "-", "A-1", "a@b.no", ""])
def test_numbers_and_identifiers_are_unchanged(tmp_path, text):
    write(tmp_path / "out.csv", pd.DataFrame({"id": [text]}))
    assert rows_of(tmp_path / "out.csv") == [["id"], [text]]


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_text_survives(tmp_path, texts):
    write(tmp_path / "out.csv", pd.DataFrame({"text": texts, "n": 1}))
    cells = [row[0] for row in rows_of(tmp_path / "out.csv")[1:]]
    for cell, text in zip(cells, texts, strict=True):
        assert cell in (text, "'" + text)
        assert not cell.startswith(("=", "@"))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file(tmp_path, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match="Expected the columns"):
        write(tmp_path / name, pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]}))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_parquet_takes_text_after_a_frame_without_any(tmp_path):
    write(tmp_path / "out.parquet", pd.DataFrame({"a": [None]}), pd.DataFrame({"a": ["x"]}))
    assert pd.read_parquet(tmp_path / "out.parquet")["a"][1] == "x"


def test_a_format_that_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"\.csv, \.tsv or \.parquet"):
        write(tmp_path / "out.xlsx")
    assert not list(tmp_path.iterdir())
