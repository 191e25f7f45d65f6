"""Files of Stata, SPSS and SAS."""

import datetime
import gzip
import lzma

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import credibly as cr
from credibly.errors import DataError
from credibly.tables.reading import read

TABLE = pd.DataFrame(
    {
        "pain": [3.0, 1, 2, 1, np.nan, 3],
        "trust": [1.0, 2, 3, 4, 5, 6],
        "hours": [10.0, 99, 35, 40, 38.5, 20],
        "town": ["Bodø", "Oslo", "", "Oslo", "Oslo", "Oslo"],
        "seen": [datetime.date(2024, 1, day) for day in range(1, 7)],
    }
)
LABELS = {
    "pain": {1: "none", 2: "mild", 3: "bad"},
    "trust": {1: "not at all", 6: "fully"},
    "hours": {99: "Refused"},
}


@pytest.fixture(params=["dta", "sav"])
def written(request, tmp_path):
    def write(table=TABLE, **labels):
        path, save = tmp_path / "table", getattr(pyreadstat, f"write_{request.param}")
        save(table, path, variable_value_labels=LABELS | labels)
        return path

    return write


def test_labels_make_categories_in_the_order_of_their_codes(written):
    frame = cr.read_table(written())
    assert frame["pain"].cat.categories.tolist() == ["none", "mild", "bad"]
    assert frame["pain"].cat.codes.tolist() == [2, 0, 1, 0, -1, 2]
    assert frame["trust"].tolist() == [1, 2, 3, 4, 5, 6]
    assert frame["hours"].fillna(0).tolist() == [10, 0, 35, 40, 38.5, 20]
    assert frame["town"].fillna("").tolist() == TABLE["town"].tolist()
    assert frame["seen"].dt.date.tolist() == TABLE["seen"].tolist()


def test_a_level_can_be_missing_by_its_code_or_its_label(written):
    for mark in ("pain=3", "bad"):
        assert cr.read_table(written(), na=[mark])["pain"].cat.categories.tolist() == [
            "none",
            "mild",
        ]


def test_a_labelled_code_among_amounts_must_be_settled(written):
    path = written(hours={99: "It varies"})
    with pytest.raises(DataError, match=r"It varies.*--na 99"):
        read(path)
    assert cr.read_table(path, na=[99])["hours"].max() == 40
    assert cr.read_table(path, not_na=[99])["hours"].max() == 99
    assert cr.read_table(path, drop=["hours"]).shape == (6, 4)


def test_a_later_file_keeps_the_kinds_of_the_fit(written):
    like = read(written()).format
    row = read(written(TABLE[:1]), like=like).frame.iloc[0]
    assert row[["pain", "trust"]].tolist() == ["bad", 1]


def test_values_that_spss_declares_missing(tmp_path):
    ranges = {"trust": [{"lo": 5, "hi": 9}], "pain": [2]}
    pyreadstat.write_sav(TABLE, tmp_path / "t", variable_value_labels=LABELS, missing_ranges=ranges)
    frame = cr.read_table(tmp_path / "t")
    assert frame["trust"].max() == 4
    assert frame["pain"].cat.categories.tolist() == ["none", "bad"]


@pytest.mark.parametrize("kind", ["xport", 114, 117, 119])
def test_other_versions(tmp_path, kind):
    table, path = TABLE[["pain", "trust"]], tmp_path / "t"
    if kind == "xport":
        pyreadstat.write_xport(table, path)
    else:
        table.to_stata(path, version=kind, write_index=False)
    pd.testing.assert_frame_equal(cr.read_table(path), table, check_dtype=False)


def test_a_cut_file_is_refused_as_what_it_is(written, load):
    with pytest.raises(DataError, match=r"(Stata|SPSS) file can't be read"):
        load(written().read_bytes()[:300])


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (gzip.compress(b"X\n\0\0\0\3\0\4\3\1"), ""),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), ""),
        (lzma.compress(b"RDX3\nX\n\0\0\0\3"), ".RData"),
    ],
    ids=["rds", "rdata", "rdata-xz"],  # A gzip header holds the time, and ids must not vary.
)
def test_r_objects_are_refused_as_what_they_are(saved, content, suffix):
    with pytest.raises(DataError, match="R objects"):
        read(saved(content, suffix))
