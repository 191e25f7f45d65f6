"""Any table in any locale comes back as it was, and any bytes give a table or a DataError."""

import csv
import datetime
import gzip
import io
import os
import random
import time
import warnings
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from credibly.errors import DataError
from credibly.tables.reading import ReadOptions, delimited, read, read_chunks, reader

ROW = st.tuples(
    st.sampled_from(["Oslo", "São Paulo", "a, b", 'say "hi"', "x;y", "none"]),
    st.none() | st.integers(-(10**9), 10**9).map(lambda thousandths: thousandths / 1000),
    st.integers(-(10**7), 10**7),
    st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
)
LOCALE = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "marks": st.sampled_from([".", ",", ".,", ",.", ",\xa0", ".'"]),
        "dates": st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]),
        "missing": st.sampled_from(["", "NA", "?", "#N/A"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
        "line_end": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "title": st.booleans(),
    }
)
NAMES = ["city", "amount", "count", "day"]


def spelled(rows, *, separator, marks, dates, missing, encoding, line_end, quoting, title):
    def number(value):
        if value is None:
            return missing
        return f"{value:,}".translate({ord("."): marks[0], ord(","): marks[1:]})

    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerows([["Sales report"], []] * title + [NAMES])
    writer.writerows([c, number(a), number(n), day.strftime(dates)] for c, a, n, day in rows)
    return text.getvalue().encode(encoding)


def assert_holds(frame, rows):
    expected = pd.DataFrame(rows, columns=NAMES).astype({"amount": float, "day": "datetime64[us]"})
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_exact=True)


def all_real(rows):
    """Drawn values may look like codes for gaps, or add up."""
    return {"not_na": [cell for row in rows for cell in row[1:] if cell], "totals": "keep"}


def options_for(locale):
    return {"decimal": locale["marks"][0], "day_first": not locale["dates"].startswith("%m")}


@given(st.lists(ROW, min_size=1, max_size=12), LOCALE)
def test_with_the_flags_any_locale_is_read_exactly(load, rows, locale):
    table = load(spelled(rows, **locale), **options_for(locale), **all_real(rows))
    assert_holds(table.frame, rows)


@given(st.lists(ROW, max_size=12), LOCALE)
def test_one_telling_row_makes_the_flags_needless(load, rows, locale):
    rows = [*rows, ("Oslo", 0.5, 1, datetime.date(2020, 1, 31))]
    assert_holds(load(spelled(rows, **locale), **all_real(rows)).frame, rows)


@given(st.lists(ROW, min_size=1, max_size=8), LOCALE)
def test_each_row_alone_reads_as_it_did_at_fit(load, rows, locale):
    fitted = [*rows, ("Oslo", 0.5, 1, datetime.date(2020, 1, 31))]
    like = load(spelled(fitted, **locale), **all_real(fitted)).format
    needs_flag = locale["separator"] == "," and locale["marks"] == ",."
    for row in rows:
        table = load(spelled([row], **locale), like=like, decimal="," if needs_flag else None)
        assert_holds(table.frame, [row])


def read_every_way(path, options, like):
    """Fails on anything but a consistent table or a DataError, warnings included."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for fitted in (None, like):
            try:
                table = read(path, options, like=fitted)
                assert len(table.frame) == len(table.verbatim) > 0
                assert table.frame.columns.is_unique
                read(path, options, like=table.format, verbatim=table.frame.columns[:1])
                list(read_chunks(path, options, like=fitted))
            except DataError:
                pass


PIECES = [*',;\t|"\n\r .-+%$()e019:/#\0', "NA", "1,234", "1e999", "inf", "03/04/2020", "Total", "é"]
PIECES += [
    "\n\n",
    "sep=",
    "2020-01-01T00:00Z",
    "9" * 25,
    "−",
    "٣",
    "²",
    " kg",
    "k",
    "\ufeff",
    "-999",
    "1:30:00",
    "1,2,3",
    "+--+",
]


@given(st.binary(max_size=200) | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_content_gives_a_table_or_a_clean_error(saved, load, content):
    read_every_way(saved(content), ReadOptions(), load("e,k\n1.5,2020-01-01\n").format)


def seed_files():
    rows = [
        (city, n * 1234.5 if n % 5 else None, n**3, datetime.date(2020, 1 + n % 12, 1 + n % 28))
        for n, city in enumerate(["Oslo", "São Paulo", 'a, "b"', "none"] * 6)
    ]
    usual = {"missing": "", "line_end": "\n", "quoting": csv.QUOTE_MINIMAL}
    files = [
        spelled(rows, separator=s, marks=m, dates=d, encoding=e, title=s == ";", **usual)
        for s, m, d, e in [
            (",", ".", "%Y-%m-%d", "utf-8"),
            (",", ".,", "%m/%d/%Y", "utf-8-sig"),
            (";", ",.", "%d.%m.%Y", "cp1252"),
            ("\t", ".", "%d %b %Y", "utf-16"),
        ]
    ]
    frame, workbook = pd.DataFrame(rows, columns=NAMES), io.BytesIO()
    frame.to_excel(workbook, index=False)
    binary = [
        gzip.compress(files[0], mtime=0),
        frame.to_parquet(compression=None),
        workbook.getvalue(),
    ]
    printed = frame.to_string().encode()
    indexed = frame.rename_axis("row").assign(month=pd.Period("2020-01")).to_parquet()
    return [*files * 2, *binary, printed, indexed]


def mutated(data, chance):
    if data.startswith(b"PK") and chance.random() < 0.8:  # get past the archive's checksums
        packed = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(packed, "w") as new:
            victim = chance.choice([name for name in old.namelist() if name.startswith("xl/")])
            for name in old.namelist():
                new.writestr(
                    name, mutated(old.read(name), chance) if name == victim else old.read(name)
                )
        return packed.getvalue()
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5, 20])):
        at = chance.randrange(len(data) + 1)
        piece = chance.choice(PIECES).encode()
        match chance.randrange(6):
            case 0:
                data[at : at + 1] = chance.randbytes(1)
            case 1:
                del data[at : at + chance.choice([1, 10, 200, len(data)])]
            case 2:
                data[at:at] = data[chance.randrange(at + 1) :][:80]
            case 3:
                data = data.replace(chance.choice(PIECES).encode(), piece)
            case _:
                data[at:at] = piece
    return bytes(data)


@pytest.mark.slow
def test_fuzz(tmp_path, load, monkeypatch):
    """Damages good files for CREDIBLY_FUZZ_SECONDS; a failing file stays in pytest's folder."""
    files, chance = seed_files(), random.Random(int(os.environ.get("CREDIBLY_FUZZ_SEED", "0")))
    like = load(files[0]).format
    options = [ReadOptions()] * 6 + [
        ReadOptions(decimal=",", day_first=True, na=["0", "Oslo"]),
        ReadOptions(header_row=0, separator=";"),
        ReadOptions(header_row=2, encoding="utf-8"),
    ]
    monkeypatch.setattr(delimited, "_TYPED_BYTES", 100)
    end, count = time.monotonic() + float(os.environ.get("CREDIBLY_FUZZ_SECONDS", "30")), 0
    while time.monotonic() < end:
        monkeypatch.setattr(reader, "BLOCK_BYTES", chance.choice([400, 2**16, 2**16]))
        data = mutated(chance.choice(files), chance)
        if chance.random() < 0.2:
            data = "".join(chance.choices(PIECES, k=chance.randrange(40))).encode()
        (tmp_path / "fuzzed").write_bytes(data)
        read_every_way(tmp_path / "fuzzed", chance.choice(options), like)
        count += 1
    print(f"{count:,} damaged files")
