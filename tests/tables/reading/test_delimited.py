import csv
import gzip
import io
import sys

import pytest

from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, limits, read

WORDS = {
    "cp1252": ["Côte d'Azur", "Müller", "São João", "Señor"],
    "cp1251": ["Москва столица", "Новосибирск", "Екатеринбург", "Нижний Новгород"],
    "cp932": ["東京都の天気です", "大阪府のさくら", "北海道のラーメン", "これは日本語です"],
}


def with_words(words):
    return "name,n\n" + "".join(f"{word},{n}\n" for n, word in enumerate(words))


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", *WORDS]
)
def test_encodings(load, encoding):
    words = WORDS.get(encoding, WORDS["cp1252"])
    table = load(with_words(words).encode(encoding))
    assert table.frame["name"].tolist() == words
    assert any("--encoding" in note for note in table.notes) == (encoding in WORDS)


def test_rows_in_two_encodings(load):
    with pytest.raises(DataError, match=r"two encodings.*--encoding"):
        load("name,n\nMüller,1\nSøren,2\n".encode() + "José,3\n".encode("cp1252"))


@pytest.mark.parametrize("word", ["Bodø", "José", "Größe", "Zürich", "5 €", "m²", "Côte-Ste"])
@pytest.mark.parametrize("rows", [1, 3000])
def test_a_lone_accent_is_western(load, word, rows):
    words = [*["Oslo"] * (rows - 1), word, *["Oslo"] * rows]
    assert load(with_words(words).encode("cp1252")).frame["name"].tolist() == words


def test_a_given_encoding_is_used_or_refused(load):
    data = with_words(["Łódź", "Gdańsk"]).encode("cp1250")
    assert load(data, encoding="cp1250").frame["name"].tolist() == ["Łódź", "Gdańsk"]
    with pytest.raises(DataError, match="not valid utf-8"):
        load(data, encoding="utf-8")


def test_gzip_is_known_by_its_content(load):
    data = gzip.compress(b"a;b\n1,5;2\n")
    assert load(data).frame.to_dict("list") == {"a": [1.5], "b": [2]}
    with pytest.raises(DataError, match="cut short"):
        load(data[:-9])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\n1,2\n")))
    assert read("-").frame.to_dict("list") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n3\n", {"x": [1.5, 2.25, 3]}),
        ("full name\nAda King\nAl Bo\n", {"full name": ["Ada King", "Al Bo"]}),
        ("kg, net;cm, top\n1,5;2,5\n", {"kg, net": [1.5], "cm, top": [2.5]}),
        ("tags,n\na;b,1\nc;d,2\n", {"tags": ["a;b", "c;d"], "n": [1, 2]}),
        ('a,n\n5" pipe,1\n"Big" Joe,2\n', {"a": ['5" pipe', "Big Joe"], "n": [1, 2]}),
        ('a,n\n"x, ""y""\nz",1\n', {"a": ['x, "y" z'], "n": [1]}),
        ("room name\nRoom 1\n", {"room name": ["Room 1"]}),
        ("PAR1,PAR2\n1,2\n", {"PAR1": [1], "PAR2": [2]}),
    ],
)
def test_separators_and_quotes(load, text, expected):
    assert load(text).frame.to_dict("list") == expected


def test_another_separator_can_be_given(load):
    assert list(load("a:b\n1:2\n", separator=":").frame) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("\n ,\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields"),
        ("id,b\n1,2,5\n2,4,5\n3,1,5\n", "Line 2 has 3 fields"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 is never closed"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', "line 2 is never closed"),
        ('[{"a": 1}]', "JSON"),
        ('"a,b"\n"1,2"\n', "one quoted cell"),
        ("<html><table>", "HTML"),
        (bytes(range(256)) * 4, "not text"),
        (b"\xfd7zXZ\0abc", "Unpack"),
    ],
)
def test_what_is_not_a_table_is_refused(load, content, message):
    with pytest.raises(DataError, match=message):
        load(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"no file .*absent\.csv"):
        read(tmp_path / "absent.csv")


def test_a_row_cut_short_is_pointed_out(load):
    table = load("a,b,c\n1,2,3\n4,5,6\n7,8")
    assert table.frame["c"].isna().tolist() == [False, False, True]
    assert "line 4" in table.warnings[0]


def test_long_cells_are_read_without_changing_the_csv_module(load):
    before = csv.field_size_limit()
    assert len(load(f"a,b\n{'x' * 200_000},1\ny\n").frame["a"][0]) == 200_000
    assert csv.field_size_limit() == before


def test_limits(load, monkeypatch):
    with pytest.raises(DataError, match="limit is 100,000"):
        load("a," * limits.MAX_COLUMNS + "a\n")
    monkeypatch.setattr(limits, "MAX_CELL_LENGTH", 50)
    for rows_before in (0, 300):
        with pytest.raises(DataError, match="limit of 50 characters"):
            load("a,b\n" + "y,2\n" * rows_before + "x" * 51 + ",1\n")
    monkeypatch.setattr(limits, "memory_size", lambda: 10**9)
    with pytest.raises(DataError, match="memory"):
        limits.check_memory(6 * 10**8)


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"header_row": -1}, {"encoding": "hex"}]
)
def test_a_bad_option_names_its_flag(option):
    with pytest.raises(DataError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)
