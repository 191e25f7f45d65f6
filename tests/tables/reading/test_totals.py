"""Rows that add up other rows are no data."""

import numpy as np
import pandas as pd
import pytest

from credibly.errors import DataError
from credibly.tables.reading import read, read_chunks, reader


def shops(rows=60, groups=5):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "region": [f"R{n}" for n in np.sort(rng.integers(0, groups, rows))],
            "shop": rng.choice(["mall", "street"], rows),
            "staff": rng.integers(2, 30, rows),
            "sales": rng.lognormal(5, 0.5, rows).round(2),
        }
    )


def total(rows, **labels):
    return pd.DataFrame([rows.select_dtypes("number").sum().to_dict() | labels])


def subtotalled(table, labels, above=False):
    runs = [[rows, total(rows, **labels(name))] for name, rows in table.groupby("region")]
    return pd.concat([part for run in runs for part in (run[::-1] if above else run)])


SHOPS = shops()
NUMBERS = SHOPS[["staff", "sales"]]
WITH_TOTALS = {
    "unlabelled": pd.concat([SHOPS, total(SHOPS)]),
    "labelled": pd.concat([SHOPS, total(SHOPS, region="Total")]),
    "any label": pd.concat([SHOPS, total(SHOPS, region="Norway", shop="mall")]),
    "one sum": pd.concat([SHOPS, total(SHOPS[["sales"]])]),
    "rounded": pd.concat([SHOPS, total(SHOPS[["sales"]]).round()]),
    "beside a mean": pd.concat([SHOPS, total(SHOPS, staff=SHOPS.staff.mean())]),
    "first": pd.concat([total(SHOPS, region="World", shop="mall"), SHOPS]),
    "sorted in": pd.concat([SHOPS[:20], total(SHOPS, region="EU", shop="mall"), SHOPS[20:]]),
    "subtotals": subtotalled(SHOPS, lambda name: {"region": f"{name} Total"}),
    "subtotals above": subtotalled(SHOPS, lambda name: {"region": name}, above=True),
    "blank subtotals": pd.concat([subtotalled(SHOPS, lambda name: {"region": name}), total(SHOPS)]),
    "unmarked subtotals": subtotalled(SHOPS, lambda name: {"region": name, "shop": "both"}),
}


@pytest.mark.parametrize("kind", WITH_TOTALS)
def test_totals_are_dropped_unless_they_are_asked_for(load, kind):
    text = WITH_TOTALS[kind][list(SHOPS)].to_csv(index=False)
    table = load(text, verbatim=["shop"])
    pd.testing.assert_frame_equal(table.frame, SHOPS)
    assert len(table.verbatim) == len(SHOPS)
    assert "--totals keep" in table.notes[0]
    kept = load(text, totals="keep")
    assert len(kept.frame) == len(load(text, like=kept.format).frame) == len(WITH_TOTALS[kind])
    assert len(load(text, like=kept.format, totals="drop").frame) == len(SHOPS)


def test_sums_in_other_kinds_of_file(tmp_path, load):
    table = pd.concat([NUMBERS, total(NUMBERS)])
    for name in ("a", "b"):
        table.to_parquet(tmp_path / f"{name}.parquet", index=False)
    assert len(read(tmp_path / "a.parquet").frame) == 60
    assert len(read(tmp_path).frame) == 120
    assert len(load(table.to_csv(index=False, sep=";", decimal=",")).frame) == 60


def test_labels_among_numbers_leave_them_numbers(load):
    text = "year,n\n2020,31\n2020,45\n2020 Total,76\n2021,52\n2021 Total,52\n2022,8\n2022,19\n"
    frame = load(text + "2022 Total,27\nGrand Total,155\n").frame
    assert frame.to_dict("list") == {
        "year": [2020, 2020, 2021, 2022, 2022],
        "n": [31, 45, 52, 8, 19],
    }


@pytest.mark.parametrize("groups", [0, 7, 100])
def test_totals_in_a_file_that_is_read_in_chunks(saved, monkeypatch, groups):
    monkeypatch.setattr(reader, "BLOCK_BYTES", 4096)
    table = shops(1500, groups or 1).sort_values("region", ignore_index=True)
    body = subtotalled(table, lambda name: {"region": f"{name} total"}) if groups else table
    chunks = list(read_chunks(saved(pd.concat([body, total(table)]).to_csv(index=False))))
    assert len(chunks) > 3
    pd.testing.assert_frame_equal(pd.concat([c.frame for c in chunks], ignore_index=True), table)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"n": 2 ** np.arange(16), "bytes": 2 ** np.arange(3, 19)}),
        pd.DataFrame({"a": [1, 2, 3], "b": [0.125, 0.25, 0.375], "c": [11, 22, 33]}),
        pd.DataFrame({"a": [0, 0, 5, 0, 0, 5], "b": [0, 1, 0, 0, 0, 1]}),
        SHOPS.assign(shop=["Shell"] * 30 + ["Total"] + ["BP"] * 29),
        SHOPS.assign(shop=["Total", "Men", "Women"] * 20),
        pd.concat([SHOPS, SHOPS.assign(shop=None)]).sort_index(kind="stable"),
        pd.DataFrame(np.random.default_rng(0).choice([1, 2, 3, 4, np.nan], (500, 3)))
        .add_prefix("q")
        .assign(a=1),
    ],
)
def test_coincidences_are_data(load, table):
    assert len(load(table.to_csv(index=False)).frame) == len(table)


def test_subtotal_may_be_a_kind_of_operation(load):
    operations = np.random.default_rng(0).choice(["subtotal", "total"], 60)
    table = load(SHOPS.assign(shop=operations).to_csv(index=False))
    assert table.frame["shop"].tolist() == operations.tolist()
    later = SHOPS[:3].assign(shop=["total", "subtotal", "total"]).to_csv(index=False)
    assert len(load(later, like=table.format).frame) == 3


def test_subtotals_that_do_not_add_up_need_another_sign(load):
    rows = SHOPS.assign(shop=SHOPS["shop"].mask(SHOPS.index % 20 == 19, "Subtotal"))
    text = rows.to_csv(index=False)
    with pytest.raises(DataError, match=r"Row 20 .*--totals keep.*--totals drop"):
        load(text)
    assert [len(load(text, totals=word).frame) for word in ("keep", "drop")] == [60, 57]
    blanked = rows.assign(region=rows["region"].mask(rows["shop"] == "Subtotal"))
    assert len(load(blanked.to_csv(index=False)).frame) == 57
